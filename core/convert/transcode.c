/* A tensor is cut into slices of a few rows. The threads read, check and encode a batch of slices, which is
 * then written as one piece. */
#include "convert/transcode.h"

#include "base/pool.h"
#include "convert/encode.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>

enum { SLICE_WEIGHTS = 1 << 16, BATCH_SLICES = 256 };

typedef struct {
    buffer raw, floats;
    bool failed;
    sluice_error failure;
} workspace;

typedef struct {
    const safetensor *tensor;
    uint64_t first; /* weight */
    uint32_t rows;
    size_t at; /* in the batch's bytes */
} slice;

struct transcoder {
    pool *threads;
    buffer encoded;
    slice slices[BATCH_SLICES];
    /* Of the tensor in hand: */
    const format_info *format;
    uint32_t row_length;
    uint32_t head_rows; /* 0 if rows keep their order */
    int thread_count;
    workspace workspaces[];
};

transcoder *transcoder_new(int threads, sluice_error *err) {
    transcoder *t = allocate(1, sizeof *t + (size_t)threads * sizeof(workspace), err);
    if (!t)
        return NULL;
    t->thread_count = threads;
    t->threads = pool_new(threads, err);
    if (t->threads)
        return t;
    free(t);
    return NULL;
}

void transcoder_free(transcoder *t) {
    if (!t)
        return;
    pool_free(t->threads);
    for (int i = 0; i < t->thread_count; i++) {
        buffer_free(&t->workspaces[i].raw);
        buffer_free(&t->workspaces[i].floats);
    }
    buffer_free(&t->encoded);
    free(t);
}

static bool check_range(const float *weights, size_t count, const safetensor *tensor,
                        const format_info *format, sluice_error *err) {
    float largest = encode_largest(weights, count);
    if (!isfinite(largest))
        return FAIL(err, "%s: tensor %s holds a value that is not finite (%g), so the checkpoint is damaged",
                    tensor->path, tensor->name, largest);
    return largest <= encoder_find(format->id)->limit ||
           FAIL(err, "%s: tensor %s holds a value of size %g, too large for %s; convert to %s", tensor->path,
                tensor->name, largest, format->name, format->id == FORMAT_BF16 ? "F32" : "BF16 or F32");
}

static void *resize(buffer *b, size_t size, sluice_error *err) {
    b->size = 0;
    return buffer_extend(b, size, err);
}

static bool encode_slice(const transcoder *t, const slice *s, workspace *w, sluice_error *err) {
    const format_info *from = s->tensor->format;
    size_t count = (size_t)s->rows * t->row_length, row_bytes = format_row_bytes(t->format, t->row_length);
    uint8_t *raw = resize(&w->raw, count * from->bytes, err), *out = (uint8_t *)t->encoded.data + s->at;
    float *weights = resize(&w->floats, count * sizeof *weights, err);
    if (!raw || !weights ||
        !safetensor_read(s->tensor, s->first * from->bytes, raw, count * from->bytes, err))
        return false;
    from->decode(raw, weights, count);
    if (!check_range(weights, count, s->tensor, t->format, err))
        return false;
    const encoder *to = encoder_find(t->format->id);
    if (!t->head_rows) {
        to->encode(weights, out, count);
        return true;
    }
    for (size_t row = 0; row < s->rows; row++) {
        size_t within = row % t->head_rows,
               source = row - within + within / 2 + within % 2 * (t->head_rows / 2);
        to->encode(weights + source * t->row_length, out + row * row_bytes, t->row_length);
    }
    return true;
}

static void run_slice(void *argument, size_t index, uint32_t thread) {
    transcoder *t = argument;
    workspace *w = &t->workspaces[thread];
    w->failed = w->failed || !encode_slice(t, &t->slices[index], w, &w->failure);
}

static bool write_batch(transcoder *t, size_t slices, size_t bytes, gguf_writer *writer, sluice_error *err) {
    if (!resize(&t->encoded, bytes, err))
        return false;
    pool_for(t->threads, slices, run_slice, t);
    for (int i = 0; i < t->thread_count; i++)
        if (t->workspaces[i].failed)
            return FAIL(err, "%s", t->workspaces[i].failure.message);
    return gguf_write_data(writer, t->encoded.data, bytes, err);
}

/* Threads read out of order, which the kernel's own read-ahead would not follow. */
static void request(const slice *s, uint32_t row_length) {
    uint64_t size = s->tensor->format->bytes;
    posix_fadvise(s->tensor->fd, (off_t)(s->tensor->offset + s->first * size),
                  (off_t)(size * s->rows * row_length), POSIX_FADV_WILLNEED);
}

bool transcode(transcoder *t, const planned_tensor *tensor, const matrix_source *sources, uint32_t head_width,
               gguf_writer *writer, sluice_error *err) {
    /* A vector is a column, so that a bias is reordered as its matrix is. */
    uint32_t rows = tensor->shape[tensor->dimensions > 1];
    t->row_length = tensor->dimensions > 1 ? tensor->shape[0] : 1;
    t->format = tensor->format;
    t->head_rows = tensor->interleave ? head_width : 0;
    uint32_t step = roundup(howmany(SLICE_WEIGHTS, t->row_length), MAX(t->head_rows, 1));
    size_t slices = 0, bytes = 0;
    for (uint32_t matrix = 0; matrix < tensor->shape[2]; matrix++)
        for (uint32_t row = 0; row < rows; row += step) {
            if (slices == BATCH_SLICES || bytes >= BATCH_SLICES * SLICE_WEIGHTS) {
                if (!write_batch(t, slices, bytes, writer, err))
                    return false;
                slices = bytes = 0;
            }
            slice *s = &t->slices[slices++];
            *s = (slice){sources[matrix].tensor, sources[matrix].first + (uint64_t)row * t->row_length,
                         MIN(step, rows - row), bytes};
            bytes += s->rows * format_row_bytes(t->format, t->row_length);
            request(s, t->row_length);
        }
    return write_batch(t, slices, bytes, writer, err);
}
