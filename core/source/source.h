/* From what users write after -m to a GGUF file on disk. */
#ifndef SLUICE_SOURCE_SOURCE_H
#define SLUICE_SOURCE_SOURCE_H

#include "base/error.h"

/* `source` is a GGUF file, FOLDER[:QUANT] or hf:OWNER/REPO[:QUANT], or NULL, which is an error.
 * Downloads and converts what is not cached yet. The caller frees the path. */
char *source_resolve(const char *source, sluice_error *err);

/* A local folder with the safetensors of `source`, which is a folder or hf:OWNER/REPO. The caller frees it.
 */
char *source_folder(const char *source, sluice_error *err);

#endif
