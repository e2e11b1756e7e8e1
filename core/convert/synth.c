/* Random weights that load a machine as trained ones do.
 *
 * Quantising billions of floats would take minutes. Instead a small stock of normally distributed pieces is
 * quantised for each format and size of weight, and tensors are random draws from it, at the speed of a copy.
 * The stock holds each piece with its negation, so weights have no mean. A format that we cannot encode gets
 * a stock of random blocks, scaled to the same size. */
#include "base/arena.h"
#include "convert/encode.h"
#include "convert/presets.h"
#include "convert/synth_vocab.h"
#include "ops/fill.h"
#include "sluice_internal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PIECE = 256 /* weights: whole blocks of any format */, STOCK_PIECES = 4096, BATCH_BYTES = 1 << 18 };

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
/* Further from 0 than random_normal ever strays, since a positive decay would make the state grow. */
#define MEAN_DECAY (-0.2f)

typedef struct stock {
    struct stock *next;
    const format_info *format;
    float deviation;
    uint8_t row[]; /* of all the pieces */
} stock;

typedef struct {
    gguf_writer *writer;
    uint64_t random;
    arena memory;
    float *normals; /* STOCK_PIECES pieces, of deviation 1 */
    float *batch;   /* BATCH_BYTES: room for any row */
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
    g->batch = arena_alloc(&g->memory, 1, BATCH_BYTES, g->err);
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
    size_t bytes = format_row_bytes(format, STOCK_PIECES * PIECE);
    stock *made = arena_alloc(&g->memory, 1, sizeof *made + bytes, g->err);
    if (!made)
        return NULL;
    *made = (stock){g->stocks, format, deviation};
    const encoder *own = encoder_find(format->id);
    if (!own)
        fill_random(&(sluice_tensor){.buffer = made->row,
                                     .format = format->id,
                                     .shape = {STOCK_PIECES * PIECE, 1, 1}},
                    deviation, &g->random);
    for (size_t piece = 0; own && piece < STOCK_PIECES; piece++) {
        float weights[PIECE];
        for (size_t i = 0; i < PIECE; i++)
            weights[i] = deviation * g->normals[piece * PIECE + i];
        own->encode(weights, made->row + piece * bytes / STOCK_PIECES, PIECE);
    }
    return g->stocks = made;
}

static void draw(generator *g, const void *pieces, size_t piece_bytes, void *out, size_t bytes) {
    for (size_t at = 0; at < bytes; at += piece_bytes)
        memcpy((uint8_t *)out + at,
               (const uint8_t *)pieces + random_bits(&g->random) % STOCK_PIECES * piece_bytes,
               MIN(piece_bytes, bytes - at));
}

/* Where a format starts each row with a scale, all rows get the stock's. */
static bool write_matrix(generator *g, const planned_tensor *tensor, float deviation) {
    const stock *source = find_stock(g, tensor->format, deviation);
    if (!source)
        return false;
    size_t start = format_row_bytes(tensor->format, 0),
           piece_bytes = format_row_bytes(tensor->format, PIECE) - start;
    size_t row_bytes = format_row_bytes(tensor->format, tensor->shape[0]);
    for (size_t left = (size_t)tensor->shape[1] * tensor->shape[2], rows; left; left -= rows) {
        rows = MIN(left, BATCH_BYTES / row_bytes);
        for (uint8_t *row = (uint8_t *)g->batch; row < (uint8_t *)g->batch + rows * row_bytes;
             row += row_bytes) {
            memcpy(row, source->row, start);
            draw(g, source->row + start, piece_bytes, row + start, row_bytes - start);
        }
        if (!gguf_write_data(g->writer, g->batch, rows * row_bytes, g->err))
            return false;
    }
    return true;
}

static bool write_floats(generator *g, uint32_t count, float mean, float deviation) {
    draw(g, g->normals, PIECE * sizeof(float), g->batch, count * sizeof(float));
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
    /* A tied embedding is the output matrix too. */
    bool is_table =
        tensor->role == ROLE_BIAS || (tensor->role == ROLE_EMBEDDING && model->features & HAS_OUTPUT);
    switch (tensor->role) {
    case ROLE_ROPE_DIVISORS:
        return blueprint_write_divisors(g->writer, model, g->err);
    case ROLE_NORM:
    case ROLE_LINEAR_NORM:
        return write_floats(g, tensor->shape[0], 1, gain);
    case ROLE_DECAY:
        return write_floats(g, tensor->shape[0], MEAN_DECAY, gain);
    case ROLE_ROUTER:
        return write_router(g, tensor, deviation);
    default:
        return write_matrix(g, tensor, is_table ? gain : deviation);
    }
}

static bool write_weights(generator *g, const blueprint *model, const planned_tensor *tensors, size_t count,
                          const char *path) {
    bool ok = gguf_write_header(g->writer, path, g->err) && prepare(g);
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

bool sluice_synth(const char *preset_name, const char *out_path, const sluice_synth_options *options,
                  sluice_error *err) {
    const preset *chosen = preset_find(preset_name, err);
    mix type;
    if (!chosen || !mix_find(options->type ? options->type : chosen->type, MIX_ANY, &type, err))
        return false;
    blueprint model = preset_model(chosen);
    if (options->layers < 0 || (uint32_t)options->layers > model.layers)
        return FAIL(err, "%s has %u layers; ask for 1 to %u", chosen->name, model.layers, model.layers);
    if (options->layers)
        model.layers = (uint32_t)options->layers;
    generator g = {.writer = gguf_writer_new(err), .random = options->seed, .err = err};
    bool ok = g.writer && write_model(&g, chosen->name, &model, &type, out_path, options->headers_only);
    gguf_writer_free(g.writer);
    arena_free(&g.memory);
    return ok;
}
