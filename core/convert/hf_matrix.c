/* Floats, FP8 with a scale for each block of weights, and MXFP4 with its scales in a tensor of their own. */
#include "convert/hf_matrix.h"

#include <fcntl.h>

enum { MXFP4_BYTES = MXFP4_BLOCK / 2, MXFP4_NAN = 255 };

static uint32_t span_of(row_run run) {
    return (run.count - 1) * run.step + 1;
}

/* The run's rows, and those between them. */
static bool read_span(const hf_matrix *m, const safetensor *tensor, row_run run, size_t row_bytes,
                      uint8_t *out, sluice_error *err) {
    return safetensor_read(tensor, ((uint64_t)m->index * m->rows + run.first) * row_bytes, out,
                           span_of(run) * row_bytes, err);
}

static bool read_rows(const hf_matrix *m, row_run run, buffer *scratch, float *out, sluice_error *err) {
    const format_info *format = m->values->format;
    size_t row_bytes = (size_t)m->columns * format->bytes;
    uint8_t *raw = buffer_reuse(scratch, span_of(run) * row_bytes, err);
    if (!raw || !read_span(m, m->values, run, row_bytes, raw, err))
        return false;
    for (size_t row = 0; row < run.count; row++)
        format->decode(raw + row * run.step * row_bytes, out + row * m->columns, m->columns);
    return true;
}

/* A few columns at a time, so that each line of `out` is filled while it is in the cache. */
static bool read_transposed(const hf_matrix *m, row_run run, buffer *scratch, float *out, sluice_error *err) {
    enum { TILE = 16 };
    const format_info *format = m->values->format;
    size_t span = span_of(run);
    float *tile = buffer_reuse(scratch, span * (TILE * sizeof *tile + format->bytes), err);
    if (!tile)
        return false;
    uint8_t *raw = (uint8_t *)(tile + TILE * span);
    for (size_t column = 0; column < m->columns; column += TILE) {
        size_t width = MIN(TILE, m->columns - column);
        for (size_t i = 0; i < width; i++) {
            uint64_t first = ((uint64_t)m->index * m->columns + column + i) * m->rows + run.first;
            if (!safetensor_read(m->values, first * format->bytes, raw, span * format->bytes, err))
                return false;
            format->decode(raw, tile + i * span, span);
        }
        for (size_t row = 0; row < run.count; row++)
            for (size_t i = 0; i < width; i++)
                out[row * m->columns + column + i] = tile[i * span + row * run.step];
    }
    return true;
}

static bool apply_scales(const hf_matrix *m, row_run run, buffer *scratch, float *weights,
                         sluice_error *err) {
    const format_info *format = m->scales->format;
    uint32_t width = m->scale_block[0], height = m->scale_block[1], across = howmany(m->columns, width);
    uint32_t top = run.first / height, bottom = (run.first + span_of(run) - 1) / height;
    size_t count = (size_t)(bottom - top + 1) * across;
    float *scales = buffer_reuse(scratch, count * (sizeof *scales + format->bytes), err);
    uint64_t first = ((uint64_t)m->index * howmany(m->rows, height) + top) * across;
    if (!scales ||
        !safetensor_read(m->scales, first * format->bytes, scales + count, count * format->bytes, err))
        return false;
    format->decode((const uint8_t *)(scales + count), scales, count);
    for (size_t row = 0; row < run.count; row++, weights += m->columns)
        for (size_t block = 0; block < across; block++) {
            float scale = scales[((run.first + row * run.step) / height - top) * across + block];
            for (size_t i = block * width, end = MIN(i + width, m->columns); i < end; i++)
                weights[i] *= scale;
        }
    return true;
}

bool hf_matrix_read(const hf_matrix *m, row_run run, buffer *scratch, float *out, sluice_error *err) {
    if (m->transposed)
        return read_transposed(m, run, scratch, out, err);
    return read_rows(m, run, scratch, out, err) && (!m->scales || apply_scales(m, run, scratch, out, err));
}

/* A checkpoint's byte holds two neighbours; GGUF's holds weights half a block apart. */
static void repack_codes(const uint8_t *restrict pairs, uint8_t *restrict out) {
    for (size_t i = 0; i < MXFP4_BYTES / 2; i++) {
        uint8_t early = pairs[i], late = pairs[MXFP4_BYTES / 2 + i];
        out[2 * i] = (uint8_t)((early & 15) | late << 4);
        out[2 * i + 1] = (uint8_t)(early >> 4 | (late & 0xf0));
    }
}

bool hf_matrix_repack(const hf_matrix *m, row_run run, buffer *scratch, uint8_t *out, sluice_error *err) {
    size_t across = m->columns / MXFP4_BLOCK, blocks = span_of(run) * across;
    uint8_t *scales = buffer_reuse(scratch, blocks * (1 + MXFP4_BYTES), err);
    if (!scales || !read_span(m, m->scales, run, across, scales, err) ||
        !read_span(m, m->values, run, across * MXFP4_BYTES, scales + blocks, err))
        return false;
    if (memchr(scales, MXFP4_NAN, blocks))
        return FAIL(err, "%s: tensor %s holds a scale that is not finite, so the checkpoint is damaged",
                    m->scales->path, m->scales->name);
    for (size_t first = 0; first < blocks; first += run.step * across)
        for (size_t block = first; block < first + across; block++, out += 1 + MXFP4_BYTES) {
            out[0] = scales[block];
            repack_codes(scales + blocks + block * MXFP4_BYTES, out + 1);
        }
    return true;
}

void hf_matrix_request(const hf_matrix *m, row_run run) {
    const safetensor *values = m->values;
    uint64_t row_bytes =
        values->format == &safetensor_u8 ? m->columns / 2 : m->columns * values->format->bytes;
    /* A transposed matrix is read all through for any of its rows. */
    if (m->transposed && run.first > 1)
        return;
    uint64_t first = (uint64_t)m->index * m->rows + (m->transposed ? 0 : run.first);
    posix_fadvise(values->fd, (off_t)(values->offset + first * row_bytes),
                  (off_t)((m->transposed ? m->rows : span_of(run)) * row_bytes), POSIX_FADV_WILLNEED);
}
