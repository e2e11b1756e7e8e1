// attention, with each thread's sums in F32.
#version 460
#define PARAMETERS attention_parameters
#include "common.glsl"
#include "attention.glsl"

shared uvec4 query_pieces[QUERIES][PIECES + 1];

// For scores a thread has two keys, and for results four values, of some queries each.
const uint KEY_LANES = KEYS / 2, SCORERS = THREADS / KEY_LANES, SCORED = (QUERIES + SCORERS - 1) / SCORERS;
const uint VALUE_LANES = HEAD / 4, SUMMERS = THREADS / VALUE_LANES,
           SUMMED = (QUERIES + SUMMERS - 1) / SUMMERS;
vec4 sums[SUMMED];

vec4 unpack_four(uint first, uint second) {
    return vec4(unpackHalf2x16(first), unpackHalf2x16(second));
}
vec4 staged_four(uint line, uint i) {
    return unpack_four(staged[line * HEAD_LINE + 2 * i], staged[line * HEAD_LINE + 2 * i + 1]);
}

void load_queries() {
    for (uint item = THREAD; item < QUERIES * PIECES; item += THREADS)
        query_pieces[item / PIECES][item % PIECES] = query_piece(item / PIECES, item % PIECES);
    UNROLLED for (uint n = 0; n < SUMMED; n++)
        sums[n] = vec4(0);
}

void score_keys() {
    uint key = THREAD % KEY_LANES, first = THREAD / KEY_LANES * SCORED;
    if (first >= QUERIES)
        return;
    vec2 products[SCORED];
    UNROLLED for (uint n = 0; n < SCORED; n++)
        products[n] = vec2(0);
    ROLLED for (uint piece = 0; piece < PIECES; piece++) {
        mat2x4 low = mat2x4(staged_four(key, 2 * piece), staged_four(key + KEY_LANES, 2 * piece));
        mat2x4 high = mat2x4(staged_four(key, 2 * piece + 1), staged_four(key + KEY_LANES, 2 * piece + 1));
        UNROLLED for (uint n = 0; n < SCORED; n++) {
            uvec4 q = query_pieces[first + n][piece];
            products[n] += unpack_four(q.x, q.y) * low + unpack_four(q.z, q.w) * high;
        }
    }
    UNROLLED for (uint n = 0; n < SCORED; n++) {
        scores[(first + n) * SCORE_LINE + key] = floatBitsToUint(products[n].x);
        scores[(first + n) * SCORE_LINE + key + KEY_LANES] = floatBitsToUint(products[n].y);
    }
}

void add_values() {
    uint four = THREAD % VALUE_LANES, first = THREAD / VALUE_LANES * SUMMED;
    if (first >= QUERIES)
        return;
    UNROLLED for (uint n = 0; n < SUMMED; n++)
        sums[n] *= rescales[first + n];
    ROLLED for (uint key = 0; key < KEYS; key += 4) {
        mat4 values;
        UNROLLED for (uint k = 0; k < 4; k++)
            values[k] = staged_four(key + k, four);
        UNROLLED for (uint n = 0; n < SUMMED; n++) {
            uint at = (first + n) * SCORE_LINE + key / 2;
            sums[n] += values * unpack_four(scores[at], scores[at + 1]);
        }
    }
}

void put_sums() {
    UNROLLED for (uint n = 0; n < SUMMED; n++) {
        vec4 rest = sums[n];
        ROLLED for (uint k = 0; k < 4; k++, rest = rest.yzwx)
            put_result(THREAD / VALUE_LANES * SUMMED + n, THREAD % VALUE_LANES * 4 + k, rest.x);
    }
}
