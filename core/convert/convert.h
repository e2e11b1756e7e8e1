/* Hugging Face safetensors to GGUF. */
#ifndef SLUICE_CONVERT_CONVERT_H
#define SLUICE_CONVERT_CONVERT_H

#include "base/error.h"

/* `type` is as for convert_type_name; `threads` is 0 for the machine's default. `out_path` appears whole or
 * not at all. */
bool convert_folder(const char *folder, const char *out_path, const char *type, int threads,
                    sluice_error *err);
/* The canonical spelling of a type given in any letter case, or of the default for NULL. */
const char *convert_type_name(const char *type, sluice_error *err);
/* Fails unless this config.json describes a model that can be converted. Ask before a large download. */
bool convert_check_config(const char *config_json_path, sluice_error *err);

#endif
