/* The commonest formats, unpacked with a row in each lane. templates/traits.h describes the functions. */

/* Provided by the level: the four words at `at` in each row, and the first alone. */
KERNEL_FN void four_words_at(const uint8_t *const rows[LANES], size_t at, vi out[4]);
KERNEL_FN vi word_at(const uint8_t *const rows[LANES], size_t at);
/* Also the low F16 of each word, and each byte's entry in a table of 16. */
KERNEL_FN vf low_halves(vi words);
KERNEL_FN vi look_up_lanes(__m128i table, vi indices);

KERNEL_FN vi lane_bits(vi words, int from, uint32_t mask) {
    return (vi)((vu)words >> from & mask);
}

/* The low nibbles of 16 bytes, then the high ones, through a codebook if there is one. */
KERNEL_FN void lane_nibbles(const uint8_t *const rows[LANES], size_t at, const uint8_t *codebook, vi *steps) {
    vi words[4];
    four_words_at(rows, at, words);
    UNROLL
    for (int i = 0; i < CHUNK / 4; i++) {
        steps[i] = lane_bits(words[i % 4], i / 4 * 4, 0x0f0f0f0f);
        if (codebook)
            steps[i] = look_up_lanes(load16(codebook), steps[i]);
    }
}

/* In each of 32 bytes, `count` bits from `from`. */
KERNEL_FN void lane_fields(const uint8_t *const rows[LANES], size_t at, int from, int count, vi *steps) {
    four_words_at(rows, at, steps);
    four_words_at(rows, at + 16, steps + 4);
    UNROLL
    for (int i = 0; i < CHUNK / 4; i++)
        steps[i] = lane_bits(steps[i], from, 0x01010101u * ((1 << count) - 1));
}

#define LANE_CODES(name) \
    KERNEL_FN void name##_lanes(const uint8_t *const rows[LANES], size_t at, int chunk, vi steps[CHUNK / 4])
#define NIBBLE_LANES(name, first, codebook)                             \
    LANE_CODES(name) {                                                  \
        lane_nibbles(rows, at + (first) + 16 * chunk, codebook, steps); \
    }
NIBBLE_LANES(q4_0, 2, NULL)
NIBBLE_LANES(q4_1, 4, NULL)
NIBBLE_LANES(mxfp4, 1, fp4_codebook)
NIBBLE_LANES(iq4_nl, 2, iq4_codebook)
NIBBLE_LANES(iq4_xs, 8, iq4_codebook)

LANE_CODES(q8_0) {
    (void)chunk;
    lane_fields(rows, at + 2, 0, 8, steps);
    UNROLL
    for (int i = 0; i < CHUNK / 4; i++)
        steps[i] ^= (int32_t)0x80808080;
}

LANE_CODES(q4_k) {
    lane_fields(rows, at + 16 + chunk / 2 * 32, chunk % 2 * 4, 4, steps);
}

/* For a block that starts with its scale and then any offset. */
KERNEL_FN void leading_halves(const uint8_t *const rows[LANES], size_t at, block_factors *out) {
    vi word = word_at(rows, at);
    out->scale = low_halves(word);
    out->offset = low_halves(word >> 16);
}

/* As mxfp4_power, of the low byte of each word: the larger of the normal and the subnormal pattern. */
KERNEL_FN void mxfp4_lane_factors(const uint8_t *const rows[LANES], size_t at, block_factors *out) {
    vu exponents = (vu)word_at(rows, at) & 255;
    out->scale = (vf)max_ints((vi)((exponents - 1) << 23), (vi)((exponents + 1) << 21));
}

/* See q4_k_factors. */
KERNEL_FN void q4_k_lane_factors(const uint8_t *const rows[LANES], size_t at, block_factors *out) {
    vi words[4];
    four_words_at(rows, at, words);
    out->scale = low_halves(words[0]);
    out->offset = -low_halves(words[0] >> 16);
    UNROLL
    for (int which = 0; which < 2; which++) {
        out->factors[2 * which] = lane_bits(words[1 + which], 0, 0x3f3f3f3f);
        out->factors[2 * which + 1] =
            lane_bits(words[3], 4 * which, 0x0f0f0f0f) | lane_bits(words[1 + which], 2, 0x30303030);
    }
}

KERNEL_FN void q6_k_lane_factors(const uint8_t *const rows[LANES], size_t at, block_factors *out) {
    four_words_at(rows, at + 192, out->factors);
    out->scale = low_halves(word_at(rows, at + 206) >> 16);
}

#define q4_0_in_lanes .lane_codes = q4_0_lanes, .lane_factors = leading_halves
#define q4_1_in_lanes .lane_codes = q4_1_lanes, .lane_factors = leading_halves
#define q5_0_in_lanes .lane_factors = leading_halves
#define q5_1_in_lanes .lane_factors = leading_halves
#define q8_0_in_lanes .lane_codes = q8_0_lanes, .lane_factors = leading_halves
#define iq4_nl_in_lanes .lane_codes = iq4_nl_lanes, .lane_factors = leading_halves
#define mxfp4_in_lanes .lane_codes = mxfp4_lanes, .lane_factors = mxfp4_lane_factors
#define q4_k_in_lanes .lane_codes = q4_k_lanes, .lane_factors = q4_k_lane_factors
#define q5_k_in_lanes .lane_factors = q4_k_lane_factors
#define q6_k_in_lanes .lane_factors = q6_k_lane_factors
#define iq4_xs_in_lanes .lane_codes = iq4_xs_lanes
#define IN_LANES(name) name##_in_lanes
