// Makes the input of a product: applies the experts' activation, rounds to bytes, or both.
#version 460
#define PARAMETERS prepare_parameters
#include "common.glsl"
#include "experts.glsl"
#include "rounding.glsl"

void main() {
    uvec2 place = item_and_row(how_many(p.width, 4));
    uint i = 4 * place.x, row = place.y;
    vec4 x = four_floats(row_of(p.x, row), i, p.width);
    if (present(p.up)) {
        vec4 up = four_floats(row_of(p.up, row), i, p.width);
        UNROLLED for (uint k = 0; k < 4; k++)
            x[k] = activate(p.activation, x[k], up[k]);
    }
    if (present(p.result)) {
        put_four(Floats(row_of(p.result, row)), i, p.width, x);
        return;
    }
    float scale;
    ivec4 codes = round_to_bytes(x, scale);
    uint sums = sum_halves(codes);
    if (i >= p.width)
        return;
    Words(row_of(p.codes, row)).at[i / 4] = pack_bytes(codes);
    if (i % SLICE == 0)
        WordPairs(row_of(p.scales, row)).at[i / SLICE] = uvec2(floatBitsToUint(scale), sums);
}
