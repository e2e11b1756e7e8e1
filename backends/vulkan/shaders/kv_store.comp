// kv_store, of keys or of values: a thread takes four of a head.
#version 460
#define PARAMETERS kv_store_parameters
#include "common.glsl"
#include "rounding.glsl"

// To the nearest and ties to even, which packHalf2x16 does not promise.
uint half_bits(float value) {
    uint bits = floatBitsToUint(value), rest = bits & 0x7fffffff;
    uint normal = rest - (112u << 23) + 0xfff + (rest >> 13 & 1) >> 13;
    return (rest < 113u << 23 ? uint(roundEven(abs(value) * 16777216)) : normal) | bits >> 16 & 0x8000;
}

void main() {
    uint fours = how_many(p.size, 4);
    uvec2 place = item_and_row(p.heads * fours);
    uint head = min(place.x / fours, p.heads - 1), i = place.x % fours * 4, token = place.y;
    bool spare = place.x >= p.heads * fours;
    uint slot = INTEGERS(p.slots, token)[0];
    address row = row_of(p.cache, head * PAGE_TOKENS + slot % PAGE_TOKENS, slot / PAGE_TOKENS);
    vec4 x = clamp(four_floats(row_of(p.x, token) + 4 * head * p.size, i, p.size), -65504, 65504);
    if (p.quantised == 0) {
        UNROLLED for (uint k = 0; k < 4; k++)
            if (!spare && i + k < p.size)
                Halves(row).at[i + k] = uint16_t(half_bits(x[k]));
        return;
    }
    float scale;
    uvec4 codes = uvec4(round_to_bytes(x, scale));
    if (spare)
        return;
    Bytes block = Bytes(row + i / SLICE * 34);
    UNROLLED for (uint k = 0; k < 4; k++)
        block.at[2 + i % SLICE + k] = uint8_t(codes[k]);
    uint lane = i % SLICE / 4;
    if (lane < 2)
        block.at[lane] = uint8_t(half_bits(scale) >> 8 * lane);
}
