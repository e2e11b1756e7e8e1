/* The few words in which each format is written, here defined for C and CUDA.
 *
 * A block holds weights in groups. With g = i / group, weight i is
 *     NAME_scale(block) * NAME_subscale(block, g) * (NAME_code(block, i) - centre) + NAME_offset(block, g)
 * where codes are unsigned and below 2^bits. list.h has each format's sizes, centre and bits. The layouts are
 * those of GGUF. Blocks are read byte by byte, since they are not word-aligned. */
#ifndef SLUICE_FORMATS_BLOCK_H
#define SLUICE_FORMATS_BLOCK_H

#include "half.h"

#define FORMAT_BLOCK const uint8_t *
#define BLOCK_U8(block, at) ((int)(block)[at])
#define BLOCK_I8(block, at) ((BLOCK_U8(block, at) ^ 128) - 128)
#define BLOCK_F16(block, at) f16_to_float((uint16_t)(BLOCK_U8(block, at) | BLOCK_U8(block, (at) + 1) << 8))
#define BLOCK_BITS(block, at, shift, count) ((BLOCK_U8(block, at) >> (shift)) & ((1 << (count)) - 1))

#define FORMAT_WITHOUT_SUBSCALES(name)                     \
    FORMAT_FN int name##_subscale(FORMAT_BLOCK b, int g) { \
        (void)b, (void)g;                                  \
        return 1;                                          \
    }
#define FORMAT_WITHOUT_OFFSETS(name)                       \
    FORMAT_FN float name##_offset(FORMAT_BLOCK b, int g) { \
        (void)b, (void)g;                                  \
        return 0.0f;                                       \
    }
#define FORMAT_SCALE_AT(name, at)                  \
    FORMAT_FN float name##_scale(FORMAT_BLOCK b) { \
        return BLOCK_F16(b, at);                   \
    }
#define FORMAT_OFFSET_AT(name, at)                         \
    FORMAT_FN float name##_offset(FORMAT_BLOCK b, int g) { \
        (void)g;                                           \
        return BLOCK_F16(b, at);                           \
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
