/* The formats at run time: sizes and row decoders. For the core; backends include list.h. */
#ifndef SLUICE_FORMATS_FORMAT_H
#define SLUICE_FORMATS_FORMAT_H

#include "list.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name; /* "Q4_K" */
    uint32_t id;
    uint32_t block;  /* weights */
    uint32_t bytes;  /* per block */
    uint32_t header; /* bytes before the first block of each row */
    /* The first `count` weights of one row. */
    void (*decode)(const uint8_t *row, float *out, size_t count);
} format_info;

/* NULL for a format that sluice does not read. */
const format_info *format_find(uint32_t id);
/* The formats in turn, and NULL after the last. */
const format_info *format_at(size_t index);
/* GGUF's name for a tensor type, supported or not; NULL if it has none. */
const char *format_gguf_name(uint32_t id);
/* As sluice_host's decode_row. */
bool format_decode_row(uint32_t id, const void *row, float *out, size_t count);

static inline uint64_t format_row_bytes(const format_info *format, uint64_t count) {
    return format->header + count / format->block * format->bytes;
}

#endif
