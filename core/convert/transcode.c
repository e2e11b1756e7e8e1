/* A tensor is cut into slices of a few rows. The threads read, check and encode a batch of slices, which is
 * then written as one piece. */
#include "convert/transcode.h"

#include "base/pool.h"
#include "convert/encode.h"

#include <math.h>
#include <stdlib.h>

/* A slice of a transposed matrix takes a read for each column, so it has to be taller. */
enum { SLICE_WEIGHTS = 1 << 16, TRANSPOSED_SLICE_WEIGHTS = 1 << 20, BATCH_SLICES = 256 };

typedef struct {
    buffer raw, floats;
    bool failed;
    sluice_error failure;
} workspace;

typedef struct {
    const hf_matrix *matrix;
    uint32_t first, rows; /* in GGUF's order */
    size_t at;            /* in the batch's bytes */
} slice;

struct transcoder {
    pool *threads;
    buffer encoded;
    slice slices[BATCH_SLICES];
    const hf_config *config;
    const planned_tensor *tensor; /* in hand */
    const hf_place *place;
    int thread_count;
    workspace workspaces[];
};

transcoder *transcoder_new(const hf_config *config, int threads, sluice_error *err) {
    transcoder *t = allocate(1, sizeof *t + (size_t)threads * sizeof(workspace), err);
    if (!t)
        return NULL;
    t->config = config;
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

static uint32_t source_row(const transcoder *t, uint32_t row) {
    return t->place->rows ? t->place->rows(&t->config->model, row) : row;
}

/* The rows from `done` on that one read can fetch: neighbours in the checkpoint, or every other one. */
static row_run next_run(const transcoder *t, const slice *s, uint32_t done) {
    uint32_t row = s->first + done, left = s->rows - done;
    row_run run = {source_row(t, row), 1, 1};
    if (left > 1 && source_row(t, row + 1) == run.first + 2)
        run.step = 2;
    while (run.count < left && source_row(t, row + run.count) == run.first + run.count * run.step)
        run.count++;
    return run;
}

static void reorder_columns(const transcoder *t, float *row, float *spare) {
    memcpy(spare, row, t->tensor->columns * sizeof *row);
    for (uint32_t i = 0; i < t->tensor->columns; i++)
        row[i] = spare[t->place->columns(&t->config->model, i)];
}

/* GGUF holds what the model multiplies by, where checkpoints hold what was trained. */
static void derive(const transcoder *t, float *weights, size_t count) {
    if (t->tensor->role == ROLE_NORM && t->config->family->centred_norms)
        for (size_t i = 0; i < count; i++)
            weights[i] += 1;
    if (t->tensor->role == ROLE_DECAY)
        for (size_t i = 0; i < count; i++)
            weights[i] = -expf(weights[i]);
}

static bool encode_run(const transcoder *t, const hf_matrix *matrix, row_run run, workspace *w,
                       uint8_t *out) {
    size_t columns = t->tensor->columns, count = run.count * columns;
    float *weights = buffer_reuse(&w->floats, (count + columns) * sizeof *weights, &w->failure);
    if (!weights || !hf_matrix_read(matrix, run, &w->raw, weights, &w->failure))
        return false;
    for (size_t at = 0; t->place->columns && at < count; at += columns)
        reorder_columns(t, weights + at, weights + count);
    derive(t, weights, count);
    if (!check_range(weights, count, matrix->values, t->tensor->format, &w->failure))
        return false;
    encoder_find(t->tensor->format->id)->encode(weights, out, count);
    return true;
}

static bool encode_slice(const transcoder *t, const slice *s, workspace *w) {
    size_t row_bytes = format_row_bytes(t->tensor->format, t->tensor->columns);
    for (uint32_t done = 0; done < s->rows;) {
        row_run run = next_run(t, s, done);
        uint8_t *out = (uint8_t *)t->encoded.data + s->at + done * row_bytes;
        if (s->matrix->values->format == &safetensor_u8
                ? !hf_matrix_repack(s->matrix, run, &w->raw, out, &w->failure)
                : !encode_run(t, s->matrix, run, w, out))
            return false;
        done += run.count;
    }
    return true;
}

static void run_slice(void *argument, size_t index, uint32_t thread) {
    transcoder *t = argument;
    workspace *w = &t->workspaces[thread];
    w->failed = w->failed || !encode_slice(t, &t->slices[index], w);
}

static bool write_batch(transcoder *t, size_t slices, size_t bytes, gguf_writer *writer, sluice_error *err) {
    if (!buffer_reuse(&t->encoded, bytes, err))
        return false;
    pool_for(t->threads, slices, run_slice, t);
    for (int i = 0; i < t->thread_count; i++)
        if (t->workspaces[i].failed)
            return FAIL(err, "%s", t->workspaces[i].failure.message);
    return gguf_write_data(writer, t->encoded.data, bytes, err);
}

static void request(const transcoder *t, const slice *s) {
    for (uint32_t done = 0; done < s->rows;) {
        row_run run = next_run(t, s, done);
        hf_matrix_request(s->matrix, run);
        done += run.count;
    }
}

bool transcode(transcoder *t, const planned_tensor *tensor, const hf_source *source, gguf_writer *writer,
               sluice_error *err) {
    t->tensor = tensor;
    t->place = source->place;
    uint32_t step =
        howmany(source->matrices->transposed ? TRANSPOSED_SLICE_WEIGHTS : SLICE_WEIGHTS, tensor->columns);
    size_t slices = 0, bytes = 0;
    for (uint32_t matrix = 0; matrix < tensor->matrices; matrix++)
        for (uint32_t row = 0; row < tensor->rows; row += step) {
            if (slices == BATCH_SLICES || bytes >= BATCH_SLICES * SLICE_WEIGHTS) {
                if (!write_batch(t, slices, bytes, writer, err))
                    return false;
                slices = bytes = 0;
            }
            slice *s = &t->slices[slices++];
            *s = (slice){&source->matrices[matrix], row, MIN(step, tensor->rows - row), bytes};
            bytes += s->rows * format_row_bytes(tensor->format, tensor->columns);
            request(t, s);
        }
    return write_batch(t, slices, bytes, writer, err);
}
