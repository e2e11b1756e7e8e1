/* Random weights that load a machine as trained ones do.
 *
 * Quantising billions of floats would take minutes. Instead a small stock of normally distributed pieces is
 * quantised for each format and size of weight, and tensors are random draws from it, at the speed of a copy.
 * The stock holds each piece with its negation, so weights have no mean. */
#include "base/arena.h"
#include "base/random.h"
#include "convert/encode.h"
#include "convert/presets.h"
#include "convert/synth_vocab.h"
#include "sluice_internal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PIECE = 256 /* weights: whole blocks of any format */, STOCK_PIECES = 4096, BATCH_PIECES = 1024 };

/* The size of a matrix's outputs for inputs of size 1; of the values themselves, for tables and vectors.
 * Layers add little to the embedding, so that the stream stays particular to its token. Attention adds least:
 * it passes on what all tokens share, which would otherwise grow until all chose the same experts. */
static const float gains[ROLES] = {
    [ROLE_EMBEDDING] = 1,     [ROLE_OUTPUT] = 2, [ROLE_NORM] = 0.1f,   [ROLE_BIAS] = 0.1f,
    [ROLE_QUERY_KEY] = 1,     [ROLE_VALUE] = 1,  [ROLE_FFN_INPUT] = 1, [ROLE_ATTENTION_OUTPUT] = 0.15f,
    [ROLE_FFN_OUTPUT] = 0.4f, [ROLE_ROUTER] = 1};

typedef struct stock {
    struct stock *next;
    const format_info *format;
    float deviation;
    uint8_t pieces[];
} stock;

typedef struct {
    gguf_writer *writer;
    uint64_t random;
    arena memory;
    float *normals; /* STOCK_PIECES pieces, of deviation 1 */
    float *batch;   /* room for BATCH_PIECES pieces, or for any row */
    stock *stocks;
    sluice_error *err;
} generator;

/* The sum of twelve uniform numbers is close to normal and, unlike libm's results, the same everywhere. */
static float random_normal(uint64_t *state) {
    double sum = -6;
    for (int i = 0; i < 12; i++)
        sum += random_unit(state);
    return (float)sum;
}

static bool prepare(generator *g) {
    const size_t half = STOCK_PIECES / 2 * PIECE;
    g->normals = arena_alloc(&g->memory, 2 * half, sizeof(float), g->err);
    g->batch = arena_alloc(&g->memory, BATCH_PIECES * PIECE, sizeof(float), g->err);
    if (!g->normals || !g->batch)
        return false;
    for (size_t i = 0; i < half; i++) {
        g->normals[i] = random_normal(&g->random);
        g->normals[half + i] = -g->normals[i];
    }
    return true;
}

static const stock *find_stock(generator *g, const format_info *format, float deviation) {
    for (const stock *known = g->stocks; known; known = known->next)
        if (known->format == format && known->deviation == deviation)
            return known;
    size_t piece_bytes = format_row_bytes(format, PIECE);
    stock *made = arena_alloc(&g->memory, 1, sizeof *made + STOCK_PIECES * piece_bytes, g->err);
    if (!made)
        return NULL;
    *made = (stock){g->stocks, format, deviation};
    for (size_t piece = 0; piece < STOCK_PIECES; piece++) {
        float weights[PIECE];
        for (size_t i = 0; i < PIECE; i++)
            weights[i] = deviation * g->normals[piece * PIECE + i];
        encoder_find(format->id)->encode(weights, made->pieces + piece * piece_bytes, PIECE);
    }
    return g->stocks = made;
}

/* Fills the batch with at least `bytes` of random pieces. */
static void draw(generator *g, const void *pieces, size_t piece_bytes, size_t bytes) {
    for (size_t at = 0; at < bytes; at += piece_bytes)
        memcpy((uint8_t *)g->batch + at,
               (const uint8_t *)pieces + random_bits(&g->random) % STOCK_PIECES * piece_bytes, piece_bytes);
}

static bool write_matrix(generator *g, const planned_tensor *tensor, float deviation) {
    const stock *source = find_stock(g, tensor->format, deviation);
    if (!source)
        return false;
    size_t piece_bytes = format_row_bytes(tensor->format, PIECE);
    uint64_t left = format_row_bytes(tensor->format, tensor->shape[0]) * tensor->shape[1] * tensor->shape[2];
    for (size_t bytes; left; left -= bytes) {
        bytes = MIN(left, BATCH_PIECES * piece_bytes);
        draw(g, source->pieces, piece_bytes, bytes);
        if (!gguf_write_data(g->writer, g->batch, bytes, g->err))
            return false;
    }
    return true;
}

static bool write_floats(generator *g, uint32_t count, float mean, float deviation) {
    draw(g, g->normals, PIECE * sizeof(float), count * sizeof(float));
    for (uint32_t i = 0; i < count; i++)
        g->batch[i] = mean + deviation * g->batch[i];
    return gguf_write_data(g->writer, g->batch, count * sizeof(float), g->err);
}

/* An expert with a longer row is among the top scores more often, whatever the layer's input has become. With
 * 8 of 128, the busiest gets about five times the mean load and the idlest about a fifteenth of it. */
static bool write_router(generator *g, const planned_tensor *tensor, float deviation) {
    uint32_t experts = tensor->shape[1];
    uint32_t *ranks = arena_alloc(&g->memory, experts, sizeof *ranks, g->err);
    if (!ranks)
        return false;
    for (uint32_t i = 0; i < experts; i++) {
        uint64_t other = random_bits(&g->random) % (i + 1);
        ranks[i] = ranks[other];
        ranks[other] = i;
    }
    for (uint32_t i = 0; i < experts; i++) {
        float place = (float)ranks[i] / (float)experts;
        float hurdle = 0.5f + 1.1f * (place + sqrtf(place)); /* deviations that its score must reach */
        if (!write_floats(g, tensor->shape[0], 0, deviation / hurdle))
            return false;
    }
    return true;
}

static bool write_tensor(generator *g, const blueprint *model, const planned_tensor *tensor) {
    float gain = gains[tensor->role], deviation = gain / sqrtf((float)tensor->shape[0]);
    switch (tensor->role) {
    case ROLE_ROPE_DIVISORS:
        return blueprint_write_divisors(g->writer, model, g->err);
    case ROLE_NORM:
    case ROLE_BIAS:
        return write_floats(g, tensor->shape[0], tensor->role == ROLE_NORM ? 1 : 0, gain);
    case ROLE_ROUTER:
        return write_router(g, tensor, deviation);
    default:
        return write_matrix(g, tensor, tensor->role == ROLE_EMBEDDING ? gain : deviation);
    }
}

static bool write_model(generator *g, const char *preset_name, const blueprint *model, const mix *type,
                        const char *path) {
    size_t count;
    planned_tensor *tensors = blueprint_tensors(model, type, &count, g->err);
    if (!tensors)
        return false;
    char name[96];
    snprintf(name, sizeof name, "%s (random weights)", preset_name);
    blueprint_put(g->writer, model, type, tensors, count);
    gguf_put_string(g->writer, "general.name", name);
    bool ok = synth_vocab_write(g->writer, model->vocabulary, g->err) &&
              gguf_write_header(g->writer, path, g->err) && prepare(g);
    for (size_t i = 0; ok && i < count; i++)
        ok = write_tensor(g, model, &tensors[i]);
    free(tensors);
    return ok && gguf_write_end(g->writer, g->err);
}

bool sluice_synth(const char *preset_name, const char *out_path, const char *type_name, int32_t layers,
                  uint64_t seed, sluice_error *err) {
    const preset *chosen = preset_find(preset_name, err);
    const mix *type = chosen ? mix_find(type_name ? type_name : chosen->type, err) : NULL;
    if (!type)
        return false;
    blueprint model = chosen->model;
    if (layers < 0 || (uint32_t)layers > model.layers)
        return FAIL(err, "%s has %u layers; ask for 1 to %u", chosen->name, model.layers, model.layers);
    if (layers)
        model.layers = (uint32_t)layers;
    generator g = {.writer = gguf_writer_new(err), .random = seed, .err = err};
    bool ok = g.writer && write_model(&g, chosen->name, &model, type, out_path);
    gguf_writer_free(g.writer);
    arena_free(&g.memory);
    return ok;
}
