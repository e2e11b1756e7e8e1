/* Quantising billions of floats would take minutes. Instead a small stock of normally distributed pieces is
 * quantised for each format and size of weight, and tensors are random draws from it. The stock holds each
 * piece with its negation, so weights have no mean. A format that we cannot encode gets random blocks. */
#include "convert/stock.h"

#include "convert/encode.h"
#include "ops/fill.h"

#include <math.h>

enum { PIECE = 256 /* weights: whole blocks of any format */, PIECES = 4096, WEIGHTS = PIECES * PIECE };

typedef struct stock {
    struct stock *next;
    const format_info *format;
    float deviation;
    uint8_t row[]; /* of all the pieces */
} stock;

/* The sum of twelve uniform numbers is close to normal and, unlike libm's results, the same everywhere. */
static float random_normal(uint64_t *state) {
    double sum = -6;
    for (int i = 0; i < 12; i++)
        sum += random_unit(state);
    return (float)sum;
}

static bool make_normals(stock_room *room, sluice_error *err) {
    room->normals = arena_alloc(&room->memory, 2 * WEIGHTS, sizeof(float), err);
    for (size_t i = 0; room->normals && i < WEIGHTS / 2; i++) {
        room->normals[i] = random_normal(&room->random);
        room->normals[WEIGHTS / 2 + i] = -room->normals[i];
    }
    return room->normals;
}

/* Each stock starts elsewhere in the normals, or some rows of the output would match those of the embedding.
 */
static void encode_stock(stock_room *room, const encoder *own, stock *made) {
    size_t start = random_below(&room->random, WEIGHTS);
    size_t piece_bytes = format_row_bytes(made->format, PIECE);
    for (size_t piece = 0; piece < PIECES; piece++) {
        float weights[PIECE];
        for (size_t i = 0; i < PIECE; i++)
            weights[i] = made->deviation * room->normals[(start + piece * PIECE + i) % WEIGHTS];
        own->encode(weights, made->row + piece * piece_bytes, PIECE);
    }
}

static float measure(const stock *made, float *weights) {
    double squares = 0;
    made->format->decode(made->row, weights, WEIGHTS);
    for (size_t i = 0; i < WEIGHTS; i++)
        squares += weights[i] * weights[i];
    return (float)sqrt(squares / WEIGHTS);
}

/* Random blocks are only roughly of the size asked for, so a first try is measured and its error undone. */
static void invent_stock(stock_room *room, stock *made) {
    const sluice_tensor row = {.buffer = made->row, .format = made->format->id, .shape = {WEIGHTS, 1, 1}};
    uint64_t same_random = room->random;
    fill_random(&row, made->deviation, &same_random);
    fill_random(&row, made->deviation * made->deviation / measure(made, room->normals + WEIGHTS),
                &room->random);
}

static const stock *find_stock(stock_room *room, const format_info *format, float deviation,
                               sluice_error *err) {
    for (const stock *known = room->stocks; known; known = known->next)
        if (known->format == format && known->deviation == deviation)
            return known;
    stock *made = arena_alloc(&room->memory, 1, sizeof *made + format_row_bytes(format, WEIGHTS), err);
    if (!made || (!room->normals && !make_normals(room, err)))
        return NULL;
    *made = (stock){room->stocks, format, deviation};
    const encoder *own = encoder_find(format->id);
    if (own)
        encode_stock(room, own, made);
    else
        invent_stock(room, made);
    return room->stocks = made;
}

/* Where a format starts each row with a scale, all rows get the stock's. */
bool stock_draw(stock_room *room, const format_info *format, float deviation, uint32_t columns, size_t rows,
                void *out, sluice_error *err) {
    const stock *source = find_stock(room, format, deviation, err);
    size_t header = format_row_bytes(format, 0), piece_bytes = format_row_bytes(format, PIECE) - header;
    size_t row_bytes = format_row_bytes(format, columns);
    for (uint8_t *row = out; source && rows; rows--, row += row_bytes) {
        memcpy(row, source->row, header);
        for (size_t at = header; at < row_bytes; at += piece_bytes)
            memcpy(row + at, source->row + header + random_bits(&room->random) % PIECES * piece_bytes,
                   MIN(piece_bytes, row_bytes - at));
    }
    return source;
}
