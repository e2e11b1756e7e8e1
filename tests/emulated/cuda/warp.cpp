/* The instructions that a warp executes together, with the fragment layouts of the PTX ISA manual ("Warp
 * Level Matrix Multiply-Accumulate Instructions"). There groupID is lane / 4, and threadID_in_group is lane
 * % 4. */
#include "machine.h"

#include <immintrin.h>

namespace emulated {
void meet(void *const[LANES]) {}

void exchange_values(void *const operands[LANES]) {
    exchange *const *lanes = (exchange *const *)operands;
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane]->result = lanes[lanes[lane]->lane & (LANES - 1)]->value;
}

void count_votes(void *const operands[LANES]) {
    exchange *const *lanes = (exchange *const *)operands;
    uint32_t votes = 0;
    for (int lane = 0; lane < LANES; lane++)
        votes |= lanes[lane]->value << lane;
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane]->result = votes;
}

void find_largest(void *const operands[LANES]) {
    exchange *const *lanes = (exchange *const *)operands;
    uint32_t largest = 0;
    for (int lane = 0; lane < LANES; lane++)
        largest = lanes[lane]->value > largest ? lanes[lane]->value : largest;
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane]->result = largest;
}

template <bool TRANSPOSED> static void load(void *const operands[LANES]) {
    matrix_load *const *lanes = (matrix_load *const *)operands;
    uint16_t matrices[4][8][8];
    for (int lane = 0; lane < LANES; lane++) {
        const char *row = (const char *)lanes[lane]->row;
        if ((uintptr_t)row % 16 || row < shared_begin || row + 16 > shared_end)
            fault("a row of ldmatrix is misaligned or outside shared memory");
        memcpy(matrices[lane / 8][lane % 8], row, 16);
    }
    for (int lane = 0; lane < LANES; lane++)
        for (int m = 0, group = lane / 4, at = lane % 4 * 2; m < 4; m++)
            lanes[lane]->to[m] = TRANSPOSED
                                     ? matrices[m][at][group] | (uint32_t)matrices[m][at + 1][group] << 16
                                     : matrices[m][group][at] | (uint32_t)matrices[m][group][at + 1] << 16;
}

void load_plain(void *const operands[LANES]) {
    load<false>(operands);
}
void load_transposed(void *const operands[LANES]) {
    load<true>(operands);
}

float e4m3_to_float(uint8_t bits) {
    int exponent = bits >> 3 & 15, mantissa = bits & 7;
    float magnitude = (bits & 127) == 127 ? NAN
                      : exponent          ? (float)((8 + mantissa) << exponent) / 1024
                                          : (float)mantissa / 512;
    return bits & 128 ? -magnitude : magnitude;
}

uint8_t e4m3_from_float(float value) {
    if (value != value)
        return 127;
    float magnitude = fminf(fabsf(value), 448);
    int exponent = magnitude < 0x1p-6f ? -6 : ilogbf(magnitude);
    return (uint8_t)((signbit(value) ? 128 : 0) |
                     ((exponent + 6) * 8 + (int)rintf(ldexpf(magnitude, 3 - exponent))));
}

/* Each of these widens eight neighbours along K. Sums of byte products are exact in a float. */
static __m256 from_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
}

static __m256 from_s8(const void *from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)from)));
}

/* In every shape, register r of A lies in row groupID + 8 (r % 2) and register r of B in column groupID.
 * Along K, the four threads of a group follow one another, and then come A's registers r + 2 and B's r + 1.
 * Element i of C is in row groupID + 8 (i / 2) and column 2 threadID_in_group + i % 2. */
template <int M, int K, int ELEMENT_BYTES, __m256 widen(const void *), typename Sum>
static void multiply(void *const operands[LANES]) {
    product *const *lanes = (product *const *)operands;
    constexpr int WORDS = K * ELEMENT_BYTES / 4;
    uint32_t a_words[M][WORDS], b_words[8][WORDS];
    for (int lane = 0; lane < LANES; lane++)
        for (int part = 0, group = lane / 4; part < WORDS / 4; part++) {
            for (int half = 0; half < M / 8; half++)
                a_words[group + 8 * half][4 * part + lane % 4] = lanes[lane]->a[2 * part + half];
            b_words[group][4 * part + lane % 4] = lanes[lane]->b[part];
        }
    __m256 a[M][K / 8], b[K];
    for (int k = 0; k < K / 8; k++) {
        for (int row = 0; row < M; row++)
            a[row][k] = widen((const char *)a_words[row] + 8 * k * ELEMENT_BYTES);
        for (int column = 0; column < 8; column++) {
            __m256 values = widen((const char *)b_words[column] + 8 * k * ELEMENT_BYTES);
            for (int i = 0; i < 8; i++)
                ((float *)&b[8 * k + i])[column] = values[i];
        }
    }
    __m256 sums[M] = {};
    for (int k = 0; k < K; k++)
        for (int row = 0; row < M; row++)
            sums[row] += ((const float *)a[row])[k] * b[k];
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < M / 4; i++)
            ((Sum *)lanes[lane]->c)[i] +=
                (Sum)((const float *)&sums[lane / 4 + 8 * (i / 2)])[lane % 4 * 2 + i % 2];
}

#define SHAPE(name, ...)                     \
    void name(void *const operands[LANES]) { \
        multiply<__VA_ARGS__>(operands);     \
    }
SHAPE(f16_m16n8k16, 16, 16, 2, from_f16, float)
SHAPE(f16_m16n8k8, 16, 8, 2, from_f16, float)
SHAPE(s8_m16n8k32, 16, 32, 1, from_s8, int)
SHAPE(s8_m16n8k16, 16, 16, 1, from_s8, int)
SHAPE(s8_m8n8k16, 8, 16, 1, from_s8, int)
} // namespace emulated
