/* A Hugging Face config.json as a blueprint. */
#ifndef SLUICE_CONVERT_HF_CONFIG_H
#define SLUICE_CONVERT_HF_CONFIG_H

#include "convert/blueprint.h"

/* Refuses, by name, any setting under which the converted model would compute something else. */
bool hf_config_read(const char *path, blueprint *model, sluice_error *err);

#endif
