// The product of block weights and many tokens, by cooperative matrices of bytes. The integer sums of each
// group of weights are exact, and are scaled in F32.
#version 460
#define PARAMETERS tile_parameters
#include "common.glsl"
#include "matrices.glsl"
#include "rounding.glsl"
#include "unpack.glsl"
#include "tile.glsl"

// Where a matrix is deeper than a group, 16 zeros lie between a slice's two groups. Each is then multiplied
// along with those by the whole slice of inputs.
const bool SPACED = MATRIX_K > GROUP;
const uint DEPTH = SPACED ? SLICE : GROUP;
// In words. The last four of each line keep neighbouring lines in different banks.
const uint SLICE_WORDS = SPACED ? 12 : 8, WEIGHT_LINE = 2 * SLICE_WORDS + 4, INPUT_LINE = 20;
const uint FRAGMENT = MATRIX_M * MATRIX_N, INPUTS_AT = TILE * WEIGHT_LINE;
shared uint codes[LARGER(INPUTS_AT + TILE * INPUT_LINE, SUBGROUPS * FRAGMENT)];
const uint OFFSET_COUNT = OFFSETS != 0 ? 2 * HALVES * TILE : 4;
shared float weight_scales[2 * HALVES * TILE], weight_offsets[OFFSET_COUNT];
shared float input_scales[2 * TILE], input_sums[OFFSET_COUNT];

// A subgroup has a strip of rows and every second fragment of columns, so all save alike on a narrow tile.
const uint STRIP = TILE / (SUBGROUPS / 2), DOWN = STRIP / MATRIX_M, ACROSS = TILE / 2 / MATRIX_N;
SUMS(float) sums[DOWN * ACROSS];

uint own_row(uint i) {
    return gl_SubgroupID % (SUBGROUPS / 2) * STRIP + i * MATRIX_M;
}
uint own_column(uint j) {
    return (2 * j + gl_SubgroupID / (SUBGROUPS / 2)) * MATRIX_N;
}

void keep_words(uint at, uvec4 words) {
    UNROLLED for (uint k = 0; k < 4; k++)
        codes[at + k] = words[k];
}

void clear_sums() {
    UNROLLED for (uint f = 0; f < DOWN * ACROSS; f++)
        sums[f] = SUMS(float)(0);
    if (SPACED)
        keep_words(THREAD / 2 * WEIGHT_LINE + THREAD % 2 * SLICE_WORDS + 4, uvec4(0));
}

void keep(uint line, uint s, weight_slice w, uvec4 inputs[2], uvec2 scale) {
    UNROLLED for (uint second = 0; second < 2; second++) {
        keep_words(line * WEIGHT_LINE + s * SLICE_WORDS + second * (SLICE_WORDS - 4), w.codes[second]);
        keep_words(INPUTS_AT + line * INPUT_LINE + 8 * s + 4 * second, inputs[second]);
    }
    input_scales[s * TILE + line] = uintBitsToFloat(scale.x);
    ivec2 code_sums = unpack_sums(scale.y);
    UNROLLED for (uint g = 0; g < HALVES; g++) {
        uint at = (s * HALVES + g) * TILE + line;
        weight_scales[at] = w.factors[g].x;
        if (OFFSETS != 0) {
            weight_offsets[at] = w.factors[g].y;
            input_sums[at] = HALVES == 1 ? code_sums.x + code_sums.y : code_sums[g];
        }
    }
}

void multiply_group(uint s, uint g) {
    const uint STEPS = DEPTH / MATRIX_K;
    uint factors_at = (s * HALVES + g) * TILE;
    LEFT(int8_t) rows[DOWN * STEPS];
    SUMS(float) scales[DOWN], offsets[DOWN];
    UNROLLED for (uint i = 0; i < DOWN; i++) {
        UNROLLED for (uint k = 0; k < STEPS; k++)
            coopMatLoad(rows[i * STEPS + k], codes,
                        own_row(i) * WEIGHT_LINE + s * SLICE_WORDS + 4 * g + k * MATRIX_K / 4, WEIGHT_LINE,
                        BY_ROWS);
        coopMatLoad(scales[i], weight_scales, factors_at + own_row(i), 0, BY_COLUMNS);
        if (OFFSETS != 0)
            coopMatLoad(offsets[i], weight_offsets, factors_at + own_row(i), 0, BY_COLUMNS);
    }
    UNROLLED for (uint j = 0; j < ACROSS; j++) {
        uint column = own_column(j),
             inputs_at = INPUTS_AT + column * INPUT_LINE + 8 * s + (SPACED ? 0 : 4 * g);
        if (column >= columns)
            continue;
        RIGHT(int8_t) inputs[STEPS];
        SUMS(float) input_scale, input_sum;
        UNROLLED for (uint k = 0; k < STEPS; k++)
            coopMatLoad(inputs[k], codes, inputs_at + k * MATRIX_K / 4, INPUT_LINE, BY_COLUMNS);
        coopMatLoad(input_scale, input_scales, s * TILE + column, 0, BY_ROWS);
        if (OFFSETS != 0)
            coopMatLoad(input_sum, input_sums, factors_at + column, 0, BY_ROWS);
        UNROLLED for (uint i = 0; i < DOWN; i++) {
            SUMS(int) dots = SUMS(int)(0);
            UNROLLED for (uint k = 0; k < STEPS; k++)
                dots = coopMatMulAdd(rows[i * STEPS + k], inputs[k], dots);
            SUMS(float) total = SUMS(float)(dots) * scales[i];
            if (OFFSETS != 0)
                total += offsets[i] * input_sum;
            sums[j * DOWN + i] += total * input_scale;
        }
    }
}

void multiply(uint s) {
    ROLLED for (uint g = 0; g < HALVES; g++)
        multiply_group(s, g);
}

// Each fragment passes through the subgroup's own piece of shared memory.
void put_sums() {
    uint piece = gl_SubgroupID * FRAGMENT;
    barrier();
    UNROLLED for (uint f = 0; f < DOWN * ACROSS; f++) {
        uint column = own_column(f / DOWN);
        if (column < columns)
            coopMatStore(sums[f], codes, piece, MATRIX_M, BY_COLUMNS);
        subgroupBarrier();
        if (column < columns) {
            ROLLED for (uint e = gl_SubgroupInvocationID; e < FRAGMENT; e += SUBGROUP)
                put_result(own_row(f % DOWN) + e % MATRIX_M, column + e / MATRIX_M,
                           uintBitsToFloat(codes[piece + e]));
        }
        subgroupBarrier();
    }
}

#include "tile_blocks.glsl"
