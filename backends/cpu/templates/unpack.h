/* Template: the codes of the formats that need only fields and small tables, 32 at a time. traits.h describes
 * the functions. They are written in the words of x86/bytes.h and arm/bytes.h, and the folder's unpack.h adds
 * those that depend on its shuffles. */

#define SMALL_BLOCK(name, codes)                                       \
    KERNEL_FN chunk_bytes name##_unpack(const uint8_t *b, int chunk) { \
        (void)chunk;                                                   \
        return codes;                                                  \
    }
SMALL_BLOCK(q4_0, nibbles(b + 2))
SMALL_BLOCK(q4_1, nibbles(b + 4))
SMALL_BLOCK(q5_0, (bit_masks(b + 2) & 16) | nibbles(b + 6))
SMALL_BLOCK(q5_1, (bit_masks(b + 4) & 16) | nibbles(b + 8))
SMALL_BLOCK(q8_0, (chunk_bytes)load32(b + 2) ^ 128)
SMALL_BLOCK(iq4_nl, iq4_codes(b + 2))
SMALL_BLOCK(mxfp4, fp4_codes(nibbles(b + 1)))

/* As block_bit_pair, moved to bit `to`. */
KERNEL_FN chunk_bytes bit_pairs(const uint8_t *bytes, int chunk, int to) {
    return move_bits(load32(bytes + chunk / 4 * 32), chunk % 4 * 2, to, 2);
}

KERNEL_FN chunk_bytes q2_k_unpack(const uint8_t *b, int chunk) {
    return bit_pairs(b + 16, chunk, 0);
}
#define q2_k_factors nibbles

KERNEL_FN chunk_bytes q3_k_unpack(const uint8_t *b, int chunk) {
    return move_bits(load32(b), chunk, 2, 1) | bit_pairs(b + 32, chunk, 0);
}

KERNEL_FN chunk_bytes q4_k_unpack(const uint8_t *b, int chunk) {
    return move_bits(load32(b + 16 + chunk / 2 * 32), chunk % 2 * 4, 0, 4);
}

KERNEL_FN chunk_bytes q5_k_unpack(const uint8_t *b, int chunk) {
    return move_bits(load32(b + 16), chunk, 4, 1) | q4_k_unpack(b + 32, chunk);
}
#define q5_k_factors q4_k_factors

KERNEL_FN chunk_bytes q6_k_unpack(const uint8_t *b, int chunk) {
    return bit_pairs(b + 128, chunk, 4) |
           move_bits(load32(b + chunk / 4 * 64 + chunk % 2 * 32), chunk / 2 % 2 * 4, 0, 4);
}

KERNEL_FN chunk_bytes q6_k_factors(const uint8_t *b) {
    return low_half(load16(b + 192));
}

KERNEL_FN chunk_bytes iq4_xs_unpack(const uint8_t *b, int chunk) {
    return iq4_codes(b + 8 + 16 * chunk);
}

#ifndef IN_LANES
#define IN_LANES(name)
#endif
#define UNPACKERS(name) name##_unpackers
#define BY_CHUNK(name) .unpack_chunk = name##_unpack, .factors = name##_factors
#define q4_0_unpackers .unpack_chunk = q4_0_unpack, IN_LANES(q4_0)
#define q4_1_unpackers .unpack_chunk = q4_1_unpack, IN_LANES(q4_1)
#define q5_0_unpackers .unpack_chunk = q5_0_unpack, IN_LANES(q5_0)
#define q5_1_unpackers .unpack_chunk = q5_1_unpack, IN_LANES(q5_1)
#define q8_0_unpackers .unpack_chunk = q8_0_unpack, IN_LANES(q8_0)
#define iq4_nl_unpackers .unpack_chunk = iq4_nl_unpack, IN_LANES(iq4_nl)
#define mxfp4_unpackers .unpack_chunk = mxfp4_unpack, IN_LANES(mxfp4)
#define nvfp4_unpackers BY_CHUNK(nvfp4)
#define q2_k_unpackers BY_CHUNK(q2_k)
#define q3_k_unpackers BY_CHUNK(q3_k)
#define q4_k_unpackers BY_CHUNK(q4_k), IN_LANES(q4_k)
#define q5_k_unpackers BY_CHUNK(q5_k), IN_LANES(q5_k)
#define q6_k_unpackers BY_CHUNK(q6_k), IN_LANES(q6_k)
#define iq4_xs_unpackers BY_CHUNK(iq4_xs), IN_LANES(iq4_xs)
