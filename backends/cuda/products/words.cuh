/* The words in which core/formats is written, defined so that a format's code function gives four weights at
 * once, as the bytes of a word. See block.h. */
#ifndef SLUICE_CUDA_WORDS_CUH
#define SLUICE_CUDA_WORDS_CUH

#include "primitives.cuh"

/* How words are read. It is a constant wherever it is used. */
enum access {
    ALIGNED, /* each lies on a multiple of 4 */
    PADDED,  /* anywhere, and the word after its first may always be read */
    BOUNDED  /* anywhere, and only words that hold a byte of it may be read */
};

struct block_view {
    const uint8_t *base; /* a multiple of 4 */
    uint32_t start;
    access how;

    __device__ block_view operator+(uint32_t bytes) const {
        return {base, start + bytes, how};
    }
    __device__ int byte(uint32_t at) const {
        return base[start + at];
    }
    /* In this form, words that are a constant multiple of 4 apart share their address arithmetic. */
    __device__ uint32_t word(uint32_t at) const {
        if (how == ALIGNED)
            return *(const uint32_t *)(base + start + at);
        uint32_t first = start + at % 4;
        const uint32_t *words = (const uint32_t *)(base + first / 4 * 4) + at / 4;
        return __funnelshift_r(words[0], words[how == PADDED || first % 4], first * 8);
    }
};

constexpr uint32_t EACH_BYTE = 0x01010101;

/* The lowest four bits, one in each byte. */
DEVICE_FN uint32_t spread_bits(uint32_t bits) {
    return (bits & 15) * 0x00204081 & EACH_BYTE;
}

/* Of the 16 bytes of four words, those that the lowest four nibbles name. */
DEVICE_FN uint32_t pick_by_nibbles(const uint32_t (&words)[4], uint32_t nibbles) {
    uint32_t low = __byte_perm(words[0], words[1], nibbles & 0x7777);
    uint32_t high = __byte_perm(words[2], words[3], nibbles & 0x7777);
    return __byte_perm(low, high, 0x3210 | (nibbles & 0x8888) >> 1);
}

/* The same for a codebook of 16 values less `centre`. The compiler reads it, so it ends up as constants. */
DEVICE_FN uint32_t pick_by_nibbles(const uint8_t *codebook, uint32_t centre, uint32_t nibbles) {
    uint32_t words[4] = {};
    UNROLL
    for (int i = 0; i < 16; i++)
        words[i / 4] |= ((codebook[i] - centre) & 255) << i % 4 * 8;
    return pick_by_nibbles(words, nibbles);
}

template <size_t SIZE> DEVICE_FN uint32_t pick_by_bytes(const uint8_t (&codebook)[SIZE], uint32_t bytes) {
    if (SIZE == 16)
        return pick_by_nibbles(codebook, 0, __byte_perm(bytes | bytes >> 4, 0, 0x20));
    auto pick = [&](int shift) { return (uint32_t)codebook[bytes >> shift & 255] << shift; };
    return pick(0) | pick(8) | pick(16) | pick(24);
}

/* A negative byte borrows from the next, which adding the format's centre pays back. */
DEVICE_FN uint32_t with_sign(uint32_t sizes, uint32_t signs, int i) {
    return sizes - 2 * (sizes & spread_bits(signs >> i % 8) * 255);
}

#define FORMAT_OWN_WORDS
#define FORMAT_FN DEVICE_FN
#define FORMAT_TABLE static __device__ const __align__(16)
#define FORMAT_BLOCK block_view
#define FORMAT_CAST(type, value) ((type)(value))
#define FORMAT_UNUSED(name) (void)name
#define HALF_TO_FLOAT half_to_float
#define float_from_bits __uint_as_float
#define BLOCK_U8(block, at) (block).byte(at)
#define BLOCK_U16(block, at) (BLOCK_U8(block, at) | BLOCK_U8(block, (at) + 1) << 8)
#define BLOCK_F16(block, at) half_to_float((uint16_t)BLOCK_U16(block, at))
#define CODE_ALL(value) ((uint32_t)(value)*EACH_BYTE)
#define CODE_BITS(block, at, shift, count) ((block).word(at) >> (shift)&CODE_ALL((1 << (count)) - 1))
#define CODE_PAIR_BITS(block, at, shift, count)                             \
    (__byte_perm(BLOCK_U8(block, at), BLOCK_U8(block, (at) + 1), 0x4400) >> \
     (shift)&CODE_ALL((1 << (count)) - 1))
#define CODE_FLAG(block, at, i) spread_bits(BLOCK_U8(block, (at) + (i) / 8) >> (i) % 8)
#define CODE_ODD(i) 0x01000100u
#define CODE_RUN(codebook, at) (((const uint32_t *)(codebook))[(uint32_t)(at) / 4])
#define CODE_PICK pick_by_bytes
#include "list.h"

#define FORMAT_ENUMERATOR(name, NAME, id, ...) FORMAT_##NAME = (id),
enum : uint32_t { FLOAT_FORMATS(FORMAT_ENUMERATOR) BLOCK_FORMATS(FORMAT_ENUMERATOR) };
#undef FORMAT_ENUMERATOR

#endif
