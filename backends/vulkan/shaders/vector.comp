// Products for a few tokens, whose time is that of reading the weights. A workgroup takes some rows for one
// pair, or for TOKENS tokens if there is no routing. It rounds the activations itself and finishes the
// results itself, so that a projection is one dispatch and a block of experts is two.
#version 460
#extension GL_EXT_spirv_intrinsics : require
#define PARAMETERS vector_parameters
#include "common.glsl"
#include "experts.glsl"
#include "rounding.glsl"
#include "unpack.glsl"
#include "dot.glsl"

const uint STAGED = 256 / TOKENS; // slices of each token
// Each slice's halves lie apart, so that neighbouring threads read neighbouring banks.
shared uint staged_codes[2][TOKENS * STAGED * 4];
shared uvec2 staged_scales[TOKENS * STAGED];
shared int matrices[MOST_PLACES];
shared float partial_sums[TOKENS][THREADS / CLUSTER];

// The workgroup's share. In the summed mode the rows of a token's experts count as one long row.
uint mode, places, first_pair, tokens;
// The thread's.
uint lane, lanes, row;
stack weight;
float sums[TOKENS];

uint input_row(uint token, uint place) {
    return (mode == VECTOR_SUMMED ? first_pair + place : first_pair / p.route.used) + min(token, tokens - 1);
}

float share_of(uint place) {
    return mode == VECTOR_SUMMED ? FLOATS(p.second.rows, first_pair / places)[place] : 1;
}

// Of the long row: the place, and the slice within it.
uvec2 place_and_slice(uint slice) {
    uint each = p.width / SLICE, place = uint((slice + 0.5) / each);
    return uvec2(place, slice - place * each);
}

void stage(uint first, uint count) {
    for (uint done = 0; done < count; done += THREADS / CLUSTER) {
        uint slice = done + THREAD / CLUSTER, word = THREAD % CLUSTER;
        uvec2 from = place_and_slice(first + min(slice, count - 1));
        float share = share_of(from.x), scale;
        UNROLLED for (uint t = 0; t < TOKENS; t++) {
            uint to = t * STAGED + slice;
            ivec4 codes = round_to_bytes(
                four_floats(row_of(p.x, input_row(t, from.x)), SLICE * from.y + 4 * word), scale);
            uint code_sums = OFFSETS != 0 ? sum_halves(codes) : 0;
            if (slice < count)
                staged_codes[word / 4][4 * to + word % 4] = pack_bytes(codes);
            if (slice < count && word == 0)
                staged_scales[to] = uvec2(floatBitsToUint(scale * share), code_sums);
        }
    }
}

uvec4 staged_half(uint second, uint slice) {
    return uvec4(staged_codes[second][4 * slice], staged_codes[second][4 * slice + 1],
                 staged_codes[second][4 * slice + 2], staged_codes[second][4 * slice + 3]);
}

void multiply_blocks() {
    uint slices = places * (p.width / SLICE);
    for (uint first = 0; first < slices; first += STAGED) {
        uint count = min(slices - first, STAGED);
        if (first != 0)
            barrier();
        stage(first, count);
        barrier();
        for (uint s = lane; s < count; s += lanes) {
            uvec2 from = place_and_slice(first + s);
            int matrix = matrices[from.x];
            if (matrix < 0)
                continue;
            weight_slice w = unpack_slice(row_of(weight, row, matrix), from.y);
            UNROLLED for (uint t = 0; t < TOKENS; t++) {
                uint at = t * STAGED + s;
                sums[t] += multiply_slices(w, staged_half(0, at), staged_half(1, at), staged_scales[at]);
            }
        }
    }
}

void multiply_floats() {
    barrier();
    for (uint place = 0; place < places; place++) {
        if (matrices[place] < 0)
            continue;
        address weights = row_of(weight, row, matrices[place]);
        float share = share_of(place);
        for (uint i = 4 * lane; i < p.width; i += 4 * lanes) {
            vec4 w = four_float_weights(weights, i, p.width) * share;
            UNROLLED for (uint t = 0; t < TOKENS; t++)
                sums[t] += dot(w, four_floats(row_of(p.x, input_row(t, place)), i, p.width));
        }
    }
}

// Of the threads that had the workgroup's row number `slot`.
float total_of(uint token, uint slot) {
    float total = 0;
    for (uint i = 0; i < lanes / CLUSTER; i++)
        total += partial_sums[token][slot * lanes / CLUSTER + i];
    return total;
}

void finish(uint token, uint slot, uint rows_here, uint result_row) {
    float value = total_of(token, slot);
    for (uint place = 0; present(p.bias) && place < places; place++)
        if (matrices[place] >= 0)
            value += share_of(place) * FLOATS(p.bias, matrices[place])[result_row];
    uint to = first_pair / places + token;
    float extra = addend(p.extra, mode == VECTOR_GATED ? uint(matrices[0]) : to, result_row);
    if (mode == VECTOR_GATED)
        value = activate(p.how >> 8 & 255, value, total_of(token, rows_here + slot) + extra);
    else
        value += extra;
    FLOATS(p.result, to)[result_row] = value;
}

void main() {
    mode = p.how & 255;
    places = mode == VECTOR_SUMMED ? p.route.used : 1;
    // Neighbouring workgroups have the same rows, which may then come from a cache.
    uint jobs = how_many(p.tokens, TOKENS) * p.route.used / places;
    first_pair = WORKGROUP % jobs * TOKENS * places;
    tokens = TOKENS == 1 ? 1 : min(p.tokens - first_pair, TOKENS);

    lanes = 1u << (p.how >> 16);
    lane = THREAD & lanes - 1;
    uint slot = THREAD >> (p.how >> 16), rows_here = THREADS >> (p.how >> 16) + uint(mode == VECTOR_GATED);
    uint first_row = WORKGROUP / jobs * rows_here;
    row = min(first_row + (slot & rows_here - 1), p.rows - 1);
    weight = p.weight;
    if (slot >= rows_here)
        weight = p.second;

    if (mode != VECTOR_SUMMED && present(p.route.slots) && matrix_of_pair(p.route, first_pair) < 0)
        return;
    if (THREAD < places)
        matrices[THREAD] = matrix_of_pair(p.route, first_pair + THREAD);
    load_codebook();
    UNROLLED for (uint t = 0; t < TOKENS; t++)
        sums[t] = 0;
    if (BLOCK_WEIGHTS > 1)
        multiply_blocks();
    else
        multiply_floats();

    UNROLLED for (uint t = 0; t < TOKENS; t++) {
        float sum = subgroupClusteredAdd(sums[t], CLUSTER);
        if (THREAD % CLUSTER == 0)
            partial_sums[t][THREAD / CLUSTER] = sum;
    }
    barrier();
    uint token = THREAD / rows_here;
    slot = THREAD & rows_here - 1;
    if (token < tokens && first_row + slot < p.rows)
        finish(token, slot, rows_here, first_row + slot);
}
