// The product of block weights and many tokens, by dot products of bytes.
#version 460
#extension GL_EXT_spirv_intrinsics : require
#define PARAMETERS tile_parameters
#include "common.glsl"
#include "rounding.glsl"
#include "unpack.glsl"
#include "dot.glsl"
#include "tile.glsl"
#include "tile_registers.glsl"

// The fifth of each row keeps neighbouring rows in different banks.
shared uvec4 weight_codes[TILE][5], input_codes[TILE][5];
shared vec2 weight_factors[2][HALVES][TILE];
shared uvec2 input_scales[2][TILE];

void keep(uint line, uint s, weight_slice w, uvec4 inputs[2], uvec2 scale) {
    UNROLLED for (uint second = 0; second < 2; second++) {
        weight_codes[line][2 * s + second] = w.codes[second];
        input_codes[line][2 * s + second] = inputs[second];
    }
    UNROLLED for (uint g = 0; g < HALVES; g++)
        weight_factors[s][g][line] = w.factors[g];
    input_scales[s][line] = scale;
}

void multiply(uint s) {
    weight_slice rows[OWN_ROWS];
    UNROLLED for (uint i = 0; i < OWN_ROWS; i++) {
        UNROLLED for (uint second = 0; second < 2; second++)
            rows[i].codes[second] = weight_codes[own_row(i)][2 * s + second];
        UNROLLED for (uint g = 0; g < HALVES; g++)
            rows[i].factors[g] = weight_factors[s][g][own_row(i)];
    }
    UNROLLED for (uint j = 0; j < OWN_COLUMNS; j++) {
        if (!column_needed(j))
            continue;
        uint column = own_column(j);
        uvec4 first = input_codes[column][2 * s], second = input_codes[column][2 * s + 1];
        uvec2 scale = input_scales[s][column];
        UNROLLED for (uint i = 0; i < OWN_ROWS; i++)
            sums[j][i] += multiply_slices(rows[i], first, second, scale);
    }
}

#include "tile_blocks.glsl"
