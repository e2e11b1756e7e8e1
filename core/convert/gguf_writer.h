/* Writing a GGUF file: keys and the tensor table first, then each tensor's data in the same order. */
#ifndef SLUICE_CONVERT_GGUF_WRITER_H
#define SLUICE_CONVERT_GGUF_WRITER_H

#include "weights/gguf.h"

typedef struct gguf_writer gguf_writer;

gguf_writer *gguf_writer_new(sluice_error *err);
/* Discards a file that was not finished. Accepts NULL. */
void gguf_writer_free(gguf_writer *writer);

/* These copy their arguments. A failure is remembered, and reported when the header is written. */
void gguf_put_u32(gguf_writer *writer, const char *key, uint32_t value);
void gguf_put_f32(gguf_writer *writer, const char *key, float value);
void gguf_put_bool(gguf_writer *writer, const char *key, bool value);
void gguf_put_string(gguf_writer *writer, const char *key, const char *value);
void gguf_put_strings(gguf_writer *writer, const char *key, const gguf_string *values, size_t count);
void gguf_put_numbers(gguf_writer *writer, const char *key, gguf_type type, const void *values, size_t count);
/* `shape` has the contiguous dimension first, a whole number of blocks. */
void gguf_put_tensor(gguf_writer *writer, const char *name, const format_info *format, const uint32_t *shape,
                     uint32_t dimensions);

/* Fails if no GGUF file of any size could be written there. Leaves nothing behind. */
bool gguf_check_path(const char *path, sluice_error *err);
/* Reserves the whole file and writes its header. It may replace a GGUF file, but no other. */
bool gguf_write_header(gguf_writer *writer, const char *path, sluice_error *err);
/* The next bytes of the current tensor, up to its end at most. Reports progress. */
bool gguf_write_data(gguf_writer *writer, const void *bytes, size_t size, sluice_error *err);
/* After the last tensor: gives the file its name. */
bool gguf_write_end(gguf_writer *writer, sluice_error *err);
/* Instead of those three: the whole file, with a hole that reads as zeros in place of the data. */
bool gguf_write_hollow(gguf_writer *writer, const char *path, sluice_error *err);

#endif
