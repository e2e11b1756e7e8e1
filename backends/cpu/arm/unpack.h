/* The codes and factors that templates/unpack.h leaves to the processor, for both Arm levels. The vector
 * units set the pace, so what the integer units can do is left to them. The formats that look their
 * weights up, which are those after Q6_K, come out with their centre already taken off. */

#define CENTRE_IN_CODES(f) ((f).id > FORMAT_Q6_K ? 0 : (f).centre)

#include "arm/bytes.h"

KERNEL_FN chunk_bytes fp4_codes(chunk_bytes nibbles) {
    return look_up(centred_table(fp4_codebook, 12), nibbles);
}

KERNEL_FN chunk_bytes iq4_codes(const uint8_t *sixteen) {
    return look_up(centred_table(iq4_codebook, 128), nibbles(sixteen));
}

KERNEL_FN chunk_bytes nvfp4_unpack(const uint8_t *b, int chunk) {
    chunk_bytes both = nibbles(b + 4 + 16 * chunk);
    return fp4_codes(join((uint8x16_t)ZIP(64, 0, side_of(both, 0), side_of(both, 1)),
                          (uint8x16_t)ZIP(64, 1, side_of(both, 0), side_of(both, 1))));
}

/* An 8-bit float is 256 times the F16 that starts with its bits. */
KERNEL_FN chunk_bytes nvfp4_factors(const uint8_t *b) {
    uint8x16_t bytes = load_few(b, 4);
    uint16x8_t halves = vshll_n_u8(vget_low_u8(bytes & ~vceqq_u8(bytes, vdupq_n_u8(0x7f)) & 0x7f), 7);
    return low_half((uint8x16_t)(vcvt_f32_f16(vreinterpret_f16_u16(vget_low_u16(halves))) * 128.0f));
}

KERNEL_FN chunk_bytes q3_k_factors(const uint8_t *b) {
    uint64_t low = little_endian(b + 96, 8), high = little_endian(b + 104, 4);
    high |= high >> 2 << 32;
    return low_half(two_numbers((low & EACH_BYTE(15)) | (high << 4 & EACH_BYTE(0x30)),
                                (low >> 4 & EACH_BYTE(15)) | (high & EACH_BYTE(0x30))) -
                    32);
}

/* Four bytes of six bits, then four nibbles completed by those bytes' top bits. */
KERNEL_FN uint64_t q4_k_eight(uint64_t bytes, uint64_t nibbles) {
    return (bytes & 0x3f3f3f3f) | ((nibbles & 0x0f0f0f0f) | (bytes >> 2 & 0x30303030)) << 32;
}

KERNEL_FN chunk_bytes q4_k_factors(const uint8_t *b) {
    uint64_t nibbles = little_endian(b + 12, 4);
    return low_half(two_numbers(q4_k_eight(little_endian(b + 4, 4), nibbles),
                                q4_k_eight(little_endian(b + 8, 4), nibbles >> 4)));
}

/* Eight subscales from their nibbles, one to a byte, and two bytes that hold their high bits. */
KERNEL_FN chunk_bytes six_bit_factors(uint8x16_t nibbles, const uint8_t *high_bits) {
    uint8x16_t high = (uint8x16_t)vshlq_u16(vdupq_n_u16((uint16_t)little_endian(high_bits, 2)),
                                            (int16x8_t){4, 2, 0, -2, -4, -6, -8, -10});
    return low_half(((vuzp1q_u8(high, high) & 0x30) | nibbles) - 32);
}

KERNEL_FN chunk_bytes iq4_xs_factors(const uint8_t *b) {
    return six_bit_factors(nibbles_in_turn(load_few(b + 4, 4)), b + 2);
}

#include "arm/unpack_codebooks.h"
#include "templates/unpack.h"
