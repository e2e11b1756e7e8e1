/* The portable level: plain C that the compiler vectorises as far as the baseline instructions allow. */
#define LANES 4
#define TILE_TOKENS 3
#define DOT_ROWS 1
#define DOT_TOKENS 1
#define PAIRED_SUMS 0

#include "templates/vector.h"

KERNEL_FN vf max_floats(vf a, vf b) {
    return choose(a > b, a, b);
}

KERNEL_FN vi max_ints(vi a, vi b) {
    return (vi)choose(a > b, (vf)a, (vf)b);
}

/* For magnitudes below 2^22, adding 1.5 * 2^23 leaves the nearest integer in the low bits. */
KERNEL_FN vi round_floats(vf x) {
    return (vi)((vu)(x + 0x1.8p23f) - float_to_bits(0x1.8p23f));
}

KERNEL_FN vf load_halves(const uint16_t *halves) {
    float x[LANES];
    for (int i = 0; i < LANES; i++)
        x[i] = f16_to_float(halves[i]);
    return load(x);
}

KERNEL_FN void store_halves(uint16_t *halves, vf x) {
    for (int i = 0; i < LANES; i++)
        halves[i] = f16_from_float(x[i]);
}

KERNEL_FN vi load_int8(const uint8_t *bytes) {
    vi out;
    for (int i = 0; i < LANES; i++)
        out[i] = BLOCK_I8(bytes, i);
    return out;
}

KERNEL_FN vi load_int8_words(const uint8_t *bytes) {
    signed_words out;
    for (int i = 0; i < 2 * LANES; i++)
        out[i] = (int16_t)BLOCK_I8(bytes, i);
    return (vi)out;
}

KERNEL_FN vi load_int8_pairs(const uint8_t *first, const uint8_t *second) {
    return (vi)(((vu)load_int8(first) & 0xffff) | (vu)load_int8(second) << 16);
}

KERNEL_FN void store_int8(int8_t *out, const vi *x) {
    for (int i = 0; i < CHUNK; i++)
        out[i] = (int8_t)x[i / LANES][i % LANES];
}

KERNEL_FN void store_int16(int16_t *out, vi low, vi high) {
    signed_words words;
    for (int i = 0; i < LANES; i++) {
        words[i] = (int16_t)low[i];
        words[LANES + i] = (int16_t)high[i];
    }
    memcpy(out, &words, sizeof words);
}

KERNEL_FN void rows_to_lanes(vi out[CHUNK / 4], const chunk_bytes rows[LANES]) {
    for (int step = 0; step < CHUNK / 4; step++)
        for (int r = 0; r < LANES; r++)
            memcpy((int32_t *)&out[step] + r, (const uint8_t *)&rows[r] + 4 * step, 4);
}

KERNEL_FN vi low_words(vi x) {
    return (vi)((vu)x << 16) >> 16;
}

/* Each product of a code and an x fits in 16 bits. */
KERNEL_FN void add_byte_products(vi sums[2], const vi codes[2], vi x) {
    signed_words even_x = (signed_words)((unsigned_words)x << 8) >> 8, odd_x = (signed_words)x >> 8;
    UNROLL
    for (int half = 0; half < 2; half++) {
        vi even = (vi)(((unsigned_words)codes[half] & 0xff) * (unsigned_words)even_x);
        vi odd = (vi)(((unsigned_words)codes[half] >> 8) * (unsigned_words)odd_x);
        sums[half] += low_words(even) + (even >> 16) + low_words(odd) + (odd >> 16);
    }
}

KERNEL_FN vi word_products(vi words, vi x) {
    return (vi)((vu)(low_words(words) * low_words(x)) + (vu)((words >> 16) * (x >> 16)));
}

KERNEL_FN void add_word_products(vi sums[2], const vi words[2], vi x) {
    UNROLL
    for (int half = 0; half < 2; half++)
        sums[half] = (vi)((vu)sums[half] + (vu)word_products(words[half], x));
}

#include "templates/plain_unpack.h"

#include "templates/level.h"

KERNEL_FN void block_rows_dot(traits f, dot_tile tile, const uint8_t **rows, const input_block **x,
                              size_t width, const uint8_t *ahead, float out[DOT_PRODUCTS]) {
    (void)tile, (void)ahead;
    const uint8_t *row = rows[0];
    const int groups = f.block / f.group;
    float result = 0;
    for (size_t first = 0; first < width; first += f.block, row += f.bytes) {
        const input_block *in = &x[0][first / STRETCH];
        chunk_bytes factors = groups > 1 ? f.factors(row) : (chunk_bytes){1, 1}, codes[STRETCH / CHUNK];
        float whole_scales[CHUNK / 4], offsets = 0;
        int at = (int)(first % STRETCH), total = 0;
        memcpy(whole_scales, &factors, sizeof whole_scales);
        f.unpack_block(row, NULL, codes);
        NO_UNROLL
        for (int g = 0; g < groups; g++) {
            const uint8_t *group = (const uint8_t *)codes + g * f.group;
            const int8_t *inputs = in->codes + at + g * f.group;
            int sum = 0;
            NO_UNROLL
            for (int i = 0; i < f.group; i++)
                sum += (int16_t)(group[i] - f.centre) * inputs[i];
            if (f.shape.float_subscales)
                result += (float)sum * whole_scales[g] * in->scales[(at + g * f.group) / CHUNK];
            else
                total += sum * (int8_t)factors[g];
            if (f.offsets)
                offsets += (float)factors[groups + g] * in->sums[at / f.group + g];
        }
        result += (float)total * f.scale(row) * in->scales[at / f.shape.span];
        if (f.offsets)
            result += offsets * f.offset(row);
    }
    out[0] = result;
}

void kernels_portable(cpu_kernels *k) {
    fill_kernels(k);
}
