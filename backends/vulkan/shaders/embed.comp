// embed: a thread decodes four weights.
#version 460
#define PARAMETERS embed_parameters
#include "common.glsl"
#include "formats.glsl"

vec4 four_weights(address row, uint i) {
    if (BLOCK_WEIGHTS == 1)
        return four_float_weights(row, i, p.width);
    address block = block_of(row, i);
    vec2 factors = group_factors(row, block, i % BLOCK_WEIGHTS / GROUP);
    return factors.x * vec4(signed_bytes(CENTRED(four_codes(block, i % BLOCK_WEIGHTS)))) + factors.y;
}

void main() {
    load_codebook();
    uvec2 place = item_and_row(how_many(p.width, 4));
    uint i = 4 * place.x, token = place.y;
    if (i >= p.width)
        return;
    vec4 weights = four_weights(row_of(p.table, INTEGERS(p.ids, token)[0]), i);
    put_four(Floats(row_of(p.result, token)), i, p.width, weights);
}
