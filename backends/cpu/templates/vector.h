/* The vectors that the templates compute on, in the compiler's own notation.
 *
 * A level is one file. It defines LANES, includes this header, defines the primitives declared below, and
 * includes level.h, which makes its kernels from the templates. It also chooses:
 *   TILE_TOKENS   tokens in a register tile of the product, which is two vectors of weight rows wide
 *   DOT_ROWS      rows that go together in the product with one token
 *   PAIRED_SUMS   1 if a `bytes` sum is two wrapping int16 in each lane, and 0 if it is one int32
 * A level that multiplies signed bytes, and nothing wider quickly, defines SIGNED_TILES as the header that
 * replaces multiply.h. It then defines what the templates only declare under that name. */
#ifndef SLUICE_CPU_VECTOR_H
#define SLUICE_CPU_VECTOR_H

#include "kernels.h"

#include <math.h>

#define PRAGMA(text) _Pragma(#text)
/* Instrumented kernels are slow anyway, so one copy of each template serves all formats and compiles quickly.
 * GCC also warns that it cannot unroll a loop whose condition is instrumented. */
#ifdef __SANITIZE_ADDRESS__
#define KERNEL_FN static inline
#define UNROLL
#define NO_UNROLL
#else
#define KERNEL_FN static inline __attribute__((always_inline))
#define UNROLL PRAGMA(GCC unroll 32)
#define NO_UNROLL PRAGMA(GCC unroll 1)
#endif

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));
typedef int16_t signed_words __attribute__((vector_size(4 * LANES)));
typedef uint16_t unsigned_words __attribute__((vector_size(4 * LANES)));
typedef float four_floats __attribute__((vector_size(16)));
typedef uint8_t chunk_bytes __attribute__((vector_size(CHUNK)));

/* Of one block of weights, with a row in each lane. traits.h describes the factors. */
typedef struct {
    vf scale, offset;
    vi factors[CHUNK / 4];
} block_factors;

/* If either is NaN, b. */
KERNEL_FN vf max_floats(vf a, vf b);
KERNEL_FN vi max_ints(vi a, vi b);
KERNEL_FN vi round_floats(vf x);
KERNEL_FN vf load_halves(const uint16_t *halves);
KERNEL_FN void store_halves(uint16_t *halves, vf x);
/* LANES signed bytes, widened. */
KERNEL_FN vi load_int8(const uint8_t *bytes);
/* Narrows 32 values that fit in 8 bits, or 2 * LANES that fit in 16. */
KERNEL_FN void store_int8(int8_t *out, const vi *x);
KERNEL_FN void store_int16(int16_t *out, vi low, vi high);
/* out[j] holds bytes 4j to 4j + 3 of every row, row r in lane r. */
KERNEL_FN void rows_to_lanes(vi out[CHUNK / 4], const chunk_bytes rows[LANES]);
#ifndef SIGNED_TILES
/* Twice as many signed bytes, to words; and LANES of two rows, to a pair in each lane. */
KERNEL_FN vi load_int8_words(const uint8_t *bytes);
KERNEL_FN vi load_int8_pairs(const uint8_t *first, const uint8_t *second);
/* `bytes` sums: in each lane, adds the products of four unsigned codes with four signed x, for two vectors.
 */
KERNEL_FN void add_byte_products(vi sums[2], const vi codes[2], vi x);
/* The same for two int16 in each lane, into int32 sums. */
KERNEL_FN void add_word_products(vi sums[2], const vi words[2], vi x);
/* The first step of each, which needs no addition. */
KERNEL_FN vi word_products(vi words, vi x);
#endif
#if PAIRED_SUMS
KERNEL_FN vi byte_products(vi codes, vi x);
#endif

KERNEL_FN vf splat(float x) {
    return x - (vf){0};
}

KERNEL_FN vi splat_int(int32_t x) {
    return x + (vi){0};
}

KERNEL_FN vi splat_word(const void *four_bytes) {
    int32_t word;
    memcpy(&word, four_bytes, sizeof word);
    return splat_int(word);
}

KERNEL_FN vf load(const float *x) {
    vf v;
    memcpy(&v, x, sizeof v);
    return v;
}

KERNEL_FN void store(float *x, vf v) {
    memcpy(x, &v, sizeof v);
}

/* The ends of rows are rare, and their code stays out of the kernels. */
__attribute__((noinline, cold)) static void copy_few(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
}

/* These touch at most `count` values; missing lanes are zero. */
KERNEL_FN vf load_up_to(const float *x, size_t count) {
    if (count >= LANES)
        return load(x);
    float some[LANES] = {0};
    copy_few(some, x, count * sizeof *x);
    return load(some);
}

KERNEL_FN vf load_halves_up_to(const uint16_t *x, size_t count) {
    if (count >= LANES)
        return load_halves(x);
    uint16_t some[LANES] = {0};
    copy_few(some, x, count * sizeof *x);
    return load_halves(some);
}

KERNEL_FN void store_up_to(float *x, vf v, size_t count) {
    if (count >= LANES) {
        store(x, v);
    } else {
        float all[LANES];
        store(all, v);
        copy_few(x, all, count * sizeof *x);
    }
}

KERNEL_FN vf to_floats(vi x) {
    return __builtin_convertvector(x, vf);
}

/* Every other signed byte, as a word. */
KERNEL_FN signed_words alternate_bytes(vi bytes, bool odd) {
    return (signed_words)(odd ? (unsigned_words)bytes : (unsigned_words)bytes << 8) >> 8;
}

/* As bits, which order as the magnitudes do, with NaN above all. */
KERNEL_FN vi magnitude_bits(vf x) {
    return (vi)x & INT32_MAX;
}

KERNEL_FN vf choose(vi mask, vf yes, vf no) {
    return (vf)((mask & (vi)yes) | (~mask & (vi)no));
}

/* The sum of every fourth lane. */
KERNEL_FN four_floats fold_to_four(vf x) {
    union {
        vf whole;
        four_floats parts[LANES / 4];
    } u = {x};
    UNROLL
    for (int i = 1; i < LANES / 4; i++)
        u.parts[0] += u.parts[i];
    return u.parts[0];
}

KERNEL_FN float sum_lanes(vf x) {
    four_floats f = fold_to_four(x);
    return (f[0] + f[2]) + (f[1] + f[3]);
}

KERNEL_FN float largest_magnitude(vi bits) {
    int32_t lanes[LANES], most = 0;
    memcpy(lanes, &bits, sizeof lanes);
    for (int i = 0; i < LANES; i++)
        most = MAX(most, lanes[i]);
    return float_from_bits((uint32_t)most);
}

/* 2^x to within 3e-6 of itself, for x up to 127. It goes no lower than 2^-60, which keeps denormals away. */
KERNEL_FN vf power_of_two(vf x) {
    const float rounder = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
    x = max_floats(splat(-60), x);
    vf shifted = x + rounder, f = x - (shifted - rounder);
    vf fraction = (((0.00958285345f * f + 0.0559064276f) * f + 0.240240986f) * f + 0.693124193f) * f + 1;
    return fraction * (vf)(((vu)shifted + 127) << 23);
}

#endif
