/* What a config.json says about a model. */
#ifndef SLUICE_CONVERT_HF_CONFIG_H
#define SLUICE_CONVERT_HF_CONFIG_H

#include "convert/families.h"

typedef struct {
    const hf_family *family;
    blueprint model;
    uint32_t scale_block[2]; /* the columns and rows of FP8 weights that share a scale, if blocks do */
} hf_config;

/* Refuses settings that a GGUF file would not reproduce. Errors name the file. */
bool hf_config_read(const char *path, hf_config *out, sluice_error *err);

#endif
