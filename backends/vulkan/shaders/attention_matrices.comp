// attention, by cooperative matrices of F16 with sums in F32.
#version 460
#define PARAMETERS attention_parameters
#include "common.glsl"
#include "matrices.glsl"
#include "attention.glsl"

// A subgroup keeps one fragment's height of queries. Those that have the same take turns at the columns.
const uint STRIPS = QUERIES / MATRIX_M, SHARERS = SUBGROUPS / STRIPS;
const uint STEPS = HEAD / MATRIX_K, SUMMED = (HEAD / MATRIX_N + SHARERS - 1) / SHARERS;
// Queries stay in registers, or in shared memory if they would take too many.
const bool QUERIES_ARE_NEAR = HEAD <= NEAR_VALUES * SUBGROUP;
LEFT(float16_t) query_fragments[QUERIES_ARE_NEAR ? STEPS : 1];
shared uint far_queries[QUERIES_ARE_NEAR ? 4 : QUERIES * HEAD_LINE];
SUMS(float) sums[SUMMED];

uint own_query() {
    return gl_SubgroupID % STRIPS * MATRIX_M;
}
uint own_column(uint n) {
    return (gl_SubgroupID / STRIPS + n * SHARERS) * MATRIX_N;
}

// Those for registers pass through the keys' place, which is at least as large.
void load_queries() {
    for (uint item = THREAD; item < QUERIES * PIECES; item += THREADS) {
        uvec4 words = query_piece(item / PIECES, item % PIECES);
        if (QUERIES_ARE_NEAR)
            stage_words(item / PIECES, item % PIECES, words);
        UNROLLED for (uint k = 0; k < (QUERIES_ARE_NEAR ? 0 : 4); k++)
            far_queries[item / PIECES * HEAD_LINE + item % PIECES * 4 + k] = words[k];
    }
    barrier();
    UNROLLED for (uint k = 0; k < (QUERIES_ARE_NEAR ? STEPS : 0); k++)
        coopMatLoad(query_fragments[k], staged, own_query() * HEAD_LINE + k * MATRIX_K / 2, HEAD_LINE,
                    BY_ROWS);
    UNROLLED for (uint n = 0; n < SUMMED; n++)
        sums[n] = SUMS(float)(0);
}

SUMS(float) add_scores(SUMS(float) products, LEFT(float16_t) fragment, uint key, uint k) {
    RIGHT(float16_t) keys;
    coopMatLoad(keys, staged, key * HEAD_LINE + k * MATRIX_K / 2, HEAD_LINE, BY_COLUMNS);
    return coopMatMulAdd(fragment, keys, products);
}

void score_keys() {
    ROLLED for (uint key = own_column(0); key < KEYS; key += SHARERS * MATRIX_N) {
        SUMS(float) products = SUMS(float)(0);
        if (QUERIES_ARE_NEAR) {
            UNROLLED for (uint k = 0; k < STEPS; k++)
                products = add_scores(products, query_fragments[k], key, k);
        } else {
            ROLLED for (uint k = 0; k < STEPS; k++) {
                LEFT(float16_t) fragment;
                coopMatLoad(fragment, far_queries, own_query() * HEAD_LINE + k * MATRIX_K / 2, HEAD_LINE,
                            BY_ROWS);
                products = add_scores(products, fragment, key, k);
            }
        }
        coopMatStore(products, scores, own_query() * SCORE_LINE + key, SCORE_LINE, BY_ROWS);
    }
}

void add_values() {
    if (own_column(0) >= HEAD)
        return;
    SUMS(float) rescale;
    coopMatLoad(rescale, rescales, own_query(), 0, BY_COLUMNS);
    UNROLLED for (uint n = 0; n < SUMMED; n++)
        sums[n] = sums[n] * rescale;
    ROLLED for (uint key = 0; key < KEYS; key += MATRIX_K) {
        LEFT(float16_t) weights;
        coopMatLoad(weights, scores, own_query() * SCORE_LINE + key / 2, SCORE_LINE, BY_ROWS);
        UNROLLED for (uint n = 0; n < SUMMED; n++) {
            RIGHT(float16_t) values;
            coopMatLoad(values, staged, key * HEAD_LINE + own_column(n) / 2, HEAD_LINE, BY_ROWS);
            sums[n] = coopMatMulAdd(weights, values, sums[n]);
        }
    }
}

// The sums pass through the scores' place, KEYS columns at a time.
void put_sums() {
    ROLLED for (uint first = 0; first < p.size; first += KEYS) {
        barrier();
        UNROLLED for (uint n = 0; n < SUMMED; n++)
            if (own_column(n) - first < KEYS)
                coopMatStore(sums[n], scores, own_query() * SCORE_LINE + own_column(n) - first, SCORE_LINE,
                             BY_ROWS);
        barrier();
        ROLLED for (uint item = THREAD; item < queries * KEYS; item += THREADS)
            put_result(item / KEYS, first + item % KEYS,
                       uintBitsToFloat(scores[item / KEYS * SCORE_LINE + item % KEYS]));
    }
}
