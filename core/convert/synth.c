/* A preset's file, with random weights that load a machine as trained ones do. */
#include "base/random.h"
#include "convert/presets.h"
#include "convert/stock.h"
#include "convert/synth_vocab.h"
#include "sluice_internal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH_BYTES = 1 << 18 }; /* more than any row */

/* The size of a matrix's outputs for inputs of size 1; of the values themselves, for tables and vectors.
 * Layers add little to the embedding, so that the stream stays particular to its token. Attention adds least:
 * it passes on what all tokens share, which would otherwise grow until all chose the same experts. */
static const float gains[ROLES] = {[ROLE_EMBEDDING] = 1,
                                   [ROLE_OUTPUT] = 2,
                                   [ROLE_NORM] = 0.1f,
                                   [ROLE_LINEAR_NORM] = 0.1f,
                                   [ROLE_BIAS] = 0.02f,
                                   [ROLE_PROJECTION] = 1,
                                   [ROLE_VALUE] = 1,
                                   [ROLE_LINEAR_QKV] = 1,
                                   [ROLE_CONVOLUTION] = 1,
                                   [ROLE_DECAY] = 0.03f,
                                   [ROLE_ATTENTION_OUTPUT] = 0.15f,
                                   [ROLE_FFN_OUTPUT] = 0.4f,
                                   [ROLE_ROUTER] = 1,
                                   [ROLE_SHARED_GATE] = 1};
/* Further from 0 than the stock ever strays, since a positive decay would make the state grow. */
#define MEAN_DECAY (-0.2f)

typedef struct {
    gguf_writer *writer;
    stock_room room;
    float *batch;
    sluice_error *err;
} generator;

static bool write_matrix(generator *g, const planned_tensor *tensor, float deviation) {
    size_t row_bytes = format_row_bytes(tensor->format, tensor->shape[0]);
    for (size_t left = (size_t)tensor->shape[1] * tensor->shape[2], rows; left; left -= rows) {
        rows = MIN(left, BATCH_BYTES / row_bytes);
        if (!stock_draw(&g->room, tensor->format, deviation, tensor->shape[0], rows, g->batch, g->err) ||
            !gguf_write_data(g->writer, g->batch, rows * row_bytes, g->err))
            return false;
    }
    return true;
}

static bool write_floats(generator *g, uint32_t count, float mean, float deviation) {
    if (!stock_draw(&g->room, format_find(FORMAT_F32), 1, count, 1, g->batch, g->err))
        return false;
    for (uint32_t i = 0; i < count; i++)
        g->batch[i] = mean + deviation * g->batch[i];
    return gguf_write_data(g->writer, g->batch, count * sizeof(float), g->err);
}

/* An expert with a longer row is among the top scores more often, whatever the layer's input has become. The
 * fewer are chosen, the less the rows need differ for the busiest to get about five times the mean load and
 * the idlest about a twentieth of it. */
static bool write_router(generator *g, const blueprint *model, const planned_tensor *tensor,
                         float deviation) {
    uint32_t experts = model->experts;
    float slope = 1.1f * (16.0f * (float)model->experts_used / (float)experts);
    uint32_t *ranks = arena_alloc(&g->room.memory, experts, sizeof *ranks, g->err);
    if (!ranks)
        return false;
    for (uint32_t i = 0; i < experts; i++) {
        uint64_t other = random_bits(&g->room.random) % (i + 1);
        ranks[i] = ranks[other];
        ranks[other] = i;
    }
    for (uint32_t i = 0; i < experts; i++) {
        float place = (float)ranks[i] / (float)experts;
        float hurdle = 0.5f + slope * (place + sqrtf(place)); /* deviations that its score must reach */
        if (!write_floats(g, tensor->shape[0], 0, deviation / hurdle))
            return false;
    }
    return true;
}

static bool write_tensor(generator *g, const blueprint *model, const planned_tensor *tensor) {
    float gain = gains[tensor->role], deviation = gain / sqrtf((float)tensor->shape[0]);
    /* A tied embedding is the output matrix too. */
    bool is_table =
        tensor->role == ROLE_BIAS || (tensor->role == ROLE_EMBEDDING && model->features & HAS_OUTPUT);
    switch (tensor->role) {
    case ROLE_ROPE_DIVISORS:
        return blueprint_write_divisors(g->writer, model, g->err);
    case ROLE_NORM:
    case ROLE_LINEAR_NORM:
        /* Under a tied output, mixed signs keep each token from predicting itself. */
        if (tensor->layer < 0 && !(model->features & HAS_OUTPUT))
            return write_floats(g, tensor->shape[0], 0, gains[ROLE_OUTPUT]);
        return write_floats(g, tensor->shape[0], 1, gain);
    case ROLE_DECAY:
        return write_floats(g, tensor->shape[0], MEAN_DECAY, gain);
    case ROLE_ROUTER:
        return write_router(g, model, tensor, deviation);
    default:
        return write_matrix(g, tensor, is_table ? gain : deviation);
    }
}

static bool write_weights(generator *g, const blueprint *model, const planned_tensor *tensors, size_t count,
                          const char *path) {
    g->batch = arena_alloc(&g->room.memory, 1, BATCH_BYTES, g->err);
    bool ok = g->batch && gguf_write_header(g->writer, path, g->err);
    for (size_t i = 0; ok && i < count; i++)
        ok = write_tensor(g, model, &tensors[i]);
    return ok && gguf_write_end(g->writer, g->err);
}

static bool write_model(generator *g, const char *preset_name, const blueprint *model, const mix *type,
                        const char *path, bool headers_only) {
    size_t count;
    planned_tensor *tensors = blueprint_tensors(model, type, &count, g->err);
    if (!tensors)
        return false;
    char name[96];
    snprintf(name, sizeof name, "%s (%s)", preset_name, headers_only ? "headers only" : "random weights");
    blueprint_put(g->writer, model, type, tensors, count);
    gguf_put_string(g->writer, "general.name", name);
    if (headers_only)
        gguf_put_bool(g->writer, KEY_HEADERS_ONLY, true);
    bool ok = synth_vocab_write(g->writer, model->vocabulary, g->err) &&
              (headers_only ? gguf_write_hollow(g->writer, path, g->err)
                            : write_weights(g, model, tensors, count, path));
    free(tensors);
    return ok;
}

/* A model with two kinds of attention keeps a layer of each: llama.cpp cannot run it otherwise. */
static bool shorten(blueprint *model, const char *name, int32_t layers, sluice_error *err) {
    int32_t least = model->period ? 2 : 1;
    if (layers < least || (uint32_t)layers > model->layers)
        return FAIL(err, "%s has %u layers; ask for %d to %u", name, model->layers, least, model->layers);
    model->layers = (uint32_t)layers;
    model->period = MIN(model->period, model->layers);
    return true;
}

bool sluice_synth(const char *preset_name, const char *out_path, const sluice_synth_options *options,
                  sluice_error *err) {
    const preset *chosen = preset_find(preset_name, err);
    mix type;
    if (!chosen || !mix_find(options->type ? options->type : chosen->type, MIX_ANY, &type, err))
        return false;
    blueprint model = preset_model(chosen);
    if (options->layers && !shorten(&model, chosen->name, options->layers, err))
        return false;
    /* Divisors are read with the keys, and zeros would be refused. They change no plan. */
    if (options->headers_only)
        model.features &= ~HAS_ROPE_DIVISORS;
    generator g = {.writer = gguf_writer_new(err), .room = {.random = options->seed}, .err = err};
    bool ok = g.writer && write_model(&g, chosen->name, &model, &type, out_path, options->headers_only);
    gguf_writer_free(g.writer);
    arena_free(&g.room.memory);
    return ok;
}
