/* The few words in which each format is written, here defined for C and CUDA.
 *
 * A block holds weights in groups. With g = i / group, and each function named NAME_..., weight i is
 *     scale(block) * subscale(block, g) * (code(block, i) - centre) + offset(block) * suboffset(block, g)
 * where codes are unsigned bytes, and no format has both a centre and offsets. Where rows have a header, it
 * is an F16 that multiplies all their weights. list.h has each format's sizes and centre. The layouts are
 * those of GGUF. Blocks are read byte by byte, since they are not word-aligned.
 *
 * The formats keep to what C and GLSL share. A shader defines FORMAT_OWN_WORDS and the words themselves, and
 * its code functions give weights i to i + 3 at once, as the bytes of a word. So whatever differs among those
 * four is written with the CODE_ words, which here are trivial. */
#ifndef SLUICE_FORMATS_BLOCK_H
#define SLUICE_FORMATS_BLOCK_H

#ifndef FORMAT_OWN_WORDS
#include "half.h"

#define FORMAT_BLOCK const uint8_t *
#ifndef FORMAT_TABLE /* a backend may keep codebooks in memory of its own */
#define FORMAT_TABLE static const __attribute__((aligned(64)))
#endif
#define BLOCK_U8(block, at) ((int)(block)[at])
#define BLOCK_U16(block, at) (BLOCK_U8(block, at) | BLOCK_U8(block, (at) + 1) << 8)
#ifndef HALF_TO_FLOAT /* a backend may have an instruction for it */
#define HALF_TO_FLOAT f16_to_float
#endif
#define BLOCK_F16(block, at) HALF_TO_FLOAT((uint16_t)BLOCK_U16(block, at))
#define FORMAT_CAST(type, value) ((type)(value))
#define FORMAT_UNUSED(name) (void)name

/* The same number for every weight. */
#define CODE_ALL(value) (value)
/* Bits of a byte, where the next weight, or the next pair of weights, has the next byte. */
#define CODE_BITS BLOCK_BITS
#define CODE_PAIR_BITS BLOCK_BITS
/* Bit i of those that follow one another from `at`. */
#define CODE_FLAG(block, at, i) block_field(block, at, i, 1)
#define CODE_ODD(i) ((i) % 2)
/* A value of a codebook: where the next weight has the next value, and where each picks its own. */
#define CODE_RUN(codebook, at) ((codebook)[at])
#define CODE_PICK(codebook, index) ((codebook)[index])

/* Weight i is negative if bit i % 8 of its byte of signs is set. */
FORMAT_FN int with_sign(int size, int signs, int i) {
    int negative = -(signs >> i % 8 & 1);
    return (size ^ negative) - negative;
}
#endif

#define BLOCK_I8(block, at) ((BLOCK_U8(block, at) ^ 128) - 128)
#define BLOCK_BITS(block, at, shift, count) ((BLOCK_U8(block, at) >> (shift)) & ((1 << (count)) - 1))

/* Define a function of a block, or of a block and a group, as one expression of `b` and `g`. */
#define PER_BLOCK(function, value)             \
    FORMAT_FN float function(FORMAT_BLOCK b) { \
        FORMAT_UNUSED(b);                      \
        return value;                          \
    }
#define PER_GROUP(function, value)                  \
    FORMAT_FN int function(FORMAT_BLOCK b, int g) { \
        FORMAT_UNUSED(b);                           \
        FORMAT_UNUSED(g);                           \
        return value;                               \
    }

#define NO_OFFSETS(name)           \
    PER_BLOCK(name##_offset, 0.0f) \
    PER_GROUP(name##_suboffset, 0)

/* Of 16 bytes at `at`, the low nibbles are weights 0-15 and the high ones 16-31. */
FORMAT_FN int block_nibble(FORMAT_BLOCK b, int at, int i) {
    return CODE_BITS(b, at + i % 16, i / 16 * 4, 4);
}

/* Field `index` of those that follow one another from `at`, each of 1, 2 or 4 bits. */
FORMAT_FN int block_field(FORMAT_BLOCK b, int at, int index, int bits) {
    return BLOCK_BITS(b, at + index * bits / 8, index * bits % 8, bits);
}

/* Of 64 bytes at `at`, each 32 hold two bits of 128 weights: the first 32 weights in their lowest bits. */
FORMAT_FN int block_bit_pair(FORMAT_BLOCK b, int at, int i) {
    return CODE_BITS(b, at + i / 128 * 32 + i % 32, i / 32 % 4 * 2, 2);
}

FORMAT_FN float row_scale(FORMAT_BLOCK row, int header) {
    return header != 0 ? BLOCK_F16(row, 0) : 1.0f;
}

#endif
