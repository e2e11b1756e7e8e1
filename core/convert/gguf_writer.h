/* Writing a GGUF file: keys and the tensor table first, then each tensor's data in the same order. */
#ifndef SLUICE_CONVERT_GGUF_WRITER_H
#define SLUICE_CONVERT_GGUF_WRITER_H

#include "weights/gguf.h"

typedef struct gguf_writer gguf_writer;

/* These copy their arguments. A failure is remembered, and reported when the header is written. */
void gguf_put_u32(gguf_writer *writer, const char *key, uint32_t value);
void gguf_put_f32(gguf_writer *writer, const char *key, float value);
void gguf_put_bool(gguf_writer *writer, const char *key, bool value);
void gguf_put_string(gguf_writer *writer, const char *key, const char *value);
void gguf_put_strings(gguf_writer *writer, const char *key, const gguf_string *values, size_t count);
void gguf_put_numbers(gguf_writer *writer, const char *key, gguf_type type, const void *values, size_t count);

#endif
