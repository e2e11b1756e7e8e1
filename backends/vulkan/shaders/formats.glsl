// The formats of core/formats, for the one that FORMAT names. Their code functions give four weights at once
// here, as the bytes of a word: see block.h.
#include "bytes.glsl"

// Codebooks are words in the buffer of constants: four values in each, or one where weights pick their own.
// A workgroup keeps its own copy of all but the largest.
const bool CODEBOOK_IS_NEAR = CODEBOOK_WORDS <= 1024;
shared uint near_codebook[CODEBOOK_IS_NEAR ? CODEBOOK_WORDS + 4 : 4];

void load_codebook() {
    if (CODEBOOK_WORDS == 0 || !CODEBOOK_IS_NEAR)
        return;
    for (uint i = THREAD; i < CODEBOOK_WORDS; i += THREADS)
        near_codebook[i] = codebooks[CODEBOOK_AT + i];
    barrier();
}

uint codebook_word(uint i) {
    return CODEBOOK_IS_NEAR ? near_codebook[i] : codebooks[CODEBOOK_AT + i];
}

uint pick_four(uint indices) {
    return near_codebook[indices & 255] | near_codebook[indices >> 8 & 255] << 8 |
           near_codebook[indices >> 16 & 255] << 16 | near_codebook[indices >> 24] << 24;
}

const uint ONES = 0x01010101;

// The lowest four bits, one in each byte.
uint spread_bits(uint bits) {
    return (bits & 15) * 0x00204081 & ONES;
}
uint double_bytes(uint two) {
    return ((two | two << 8) & 0x00ff00ff) * 0x101;
}

// A negative byte borrows from the next, which adding the format's centre pays back.
uint with_sign(uint sizes, uint signs, uint i) {
    return sizes - 2 * (sizes & spread_bits(signs >> i % 8) * 255);
}

#define FORMAT_OWN_WORDS
#define FORMAT_FN
#define FORMAT_TABLE const
#define FORMAT_BLOCK address
#define FORMAT_CAST(type, value) type(value)
#define FORMAT_UNUSED(name)
#define HALF_TO_FLOAT half_value
#define float_from_bits uintBitsToFloat
#define BLOCK_U8(block, at) read_byte(block + uint(at))
#define BLOCK_U16(block, at) read_half(block + uint(at))
#define BLOCK_F16(block, at) half_value(BLOCK_U16(block, at))
#define CODE_ALL(value) (uint(value) * ONES)
#define CODE_BITS(block, at, shift, count) (read_word(block + uint(at)) >> (shift)&CODE_ALL((1 << count) - 1))
#define CODE_PAIR_BITS(block, at, shift, count) \
    (double_bytes(BLOCK_U16(block, at)) >> (shift)&CODE_ALL((1 << count) - 1))
#define CODE_FLAG(block, at, i) spread_bits(BLOCK_U8(block, at + i / 8) >> i % 8)
#define CODE_ODD(i) 0x01000100u
#define CODE_RUN(codebook, at) codebook_word((at) / 4)
#define CODE_PICK(codebook, index) pick_four(index)

// Without signs, the formats' divisions are plain shifts. Subscales wrap round until they are cast.
#define int uint
#define uint8_t uint
#define uint16_t uint
#include "list.h"
#undef int
#undef uint8_t
#undef uint16_t

#define FLOAT_ID(name, NAME, id, bytes) const uint FORMAT_##NAME = id;
#define BLOCK_ID(name, NAME, id, a, b, c, d, e, f, g) const uint FORMAT_##NAME = id;
FLOAT_FORMATS(FLOAT_ID)
BLOCK_FORMATS(BLOCK_ID)

#define CODES_CASE(name, NAME, id, a, b, c, d, e, f, g) \
    if (FORMAT == id)                                   \
        codes = name##_code(block, i);
uint four_codes(address block, uint i) {
    uint codes = 0;
    BLOCK_FORMATS(CODES_CASE)
    return codes;
}

// Codes as signed bytes.
#define CENTRED(codes) (((codes) + CODE_ALL(128 - CENTRE)) ^ CODE_ALL(128))

#define FACTORS_CASE(name, NAME, id, a, b, c, d, e, f, g)                        \
    if (FORMAT == id)                                                            \
        factors = vec2(name##_scale(block) * int(name##_subscale(block, group)), \
                       name##_offset(block) * int(name##_suboffset(block, group)));
// A group's scale and offset.
vec2 group_factors(address row, address block, uint group) {
    vec2 factors = vec2(0);
    BLOCK_FORMATS(FACTORS_CASE)
    return factors * row_scale(row, HEADER_BYTES);
}

address block_of(address row, uint weight) {
    return row + (HEADER_BYTES + weight / BLOCK_WEIGHTS * BLOCK_BYTES);
}

float widen(uint bits) {
    return FORMAT == FORMAT_F16 ? half_value(bits) : uintBitsToFloat(bits << 16);
}

// Weights i to i + 3 of a row of floats, with zeros after its end.
vec4 four_float_weights(address row, uint i, uint width) {
    if (ALIGNMENT >= 16 && i < width) { // the width is then a multiple of four
        if (FORMAT == FORMAT_F32)
            return uintBitsToFloat(FixedQuads(row).at[i / 4]);
        uvec2 bits = FixedPairs(row).at[i / 4];
        return vec4(widen(bits.x), widen(bits.x >> 16), widen(bits.y), widen(bits.y >> 16));
    }
    vec4 weights = vec4(0);
    UNROLLED for (uint k = 0; k < 4; k++)
        if (ALIGNMENT < 16 && i + k < width)
            weights[k] =
                FORMAT == FORMAT_F32 ? Floats(row).at[i + k] : widen(uint(FixedHalves(row).at[i + k]));
    return weights;
}
