/* The few words in which each format is written, here defined for C and CUDA.
 *
 * A block holds weights in groups. With g = i / group, and each function named NAME_..., weight i is
 *     scale(block) * subscale(block, g) * (code(block, i) - centre) + offset(block) * suboffset(block, g)
 * where codes are unsigned and below 2^bits. list.h has each format's sizes, centre and bits. The layouts are
 * those of GGUF. Blocks are read byte by byte, since they are not word-aligned. */
#ifndef SLUICE_FORMATS_BLOCK_H
#define SLUICE_FORMATS_BLOCK_H

#include "half.h"

#define FORMAT_BLOCK const uint8_t *
#define BLOCK_U8(block, at) ((int)(block)[at])
#define BLOCK_I8(block, at) ((BLOCK_U8(block, at) ^ 128) - 128)
#ifndef BLOCK_F16 /* a backend may have an instruction for it */
#define BLOCK_F16(block, at) f16_to_float((uint16_t)(BLOCK_U8(block, at) | BLOCK_U8(block, (at) + 1) << 8))
#endif
#define BLOCK_BITS(block, at, shift, count) ((BLOCK_U8(block, at) >> (shift)) & ((1 << (count)) - 1))

/* Define a function of a block, or of a block and a group, as one expression of `b` and `g`. */
#define PER_BLOCK(function, value)             \
    FORMAT_FN float function(FORMAT_BLOCK b) { \
        (void)b;                               \
        return value;                          \
    }
#define PER_GROUP(function, value)                  \
    FORMAT_FN int function(FORMAT_BLOCK b, int g) { \
        (void)b, (void)g;                           \
        return value;                               \
    }

/* Of 16 bytes at `at`, the low nibbles are weights 0-15 and the high ones 16-31. */
FORMAT_FN int block_nibble(FORMAT_BLOCK b, int at, int i) {
    return BLOCK_BITS(b, at + i % 16, i / 16 * 4, 4);
}

/* Of 4 bytes at `at`, bit i is the fifth bit of weight i. */
FORMAT_FN int block_fifth_bit(FORMAT_BLOCK b, int at, int i) {
    return BLOCK_BITS(b, at + i / 8, i % 8, 1) << 4;
}

#endif
