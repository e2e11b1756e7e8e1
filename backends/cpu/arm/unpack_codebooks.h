/* Unpacking the formats that look up several weights at once, for both Arm levels. The integer units pick
 * the fields apart, and signs are loaded as entries are. Each NAME_values gives the sixteen weights from
 * 16 * i, as signed bytes. */

/* For a byte of signs, eight bytes of 1 or -1; and the same for seven signs, as eight_signs completes them.
 */
#define SIGN_BYTES(signs) \
    ((((EACH_BYTE(signs) & 0x8040201008040201) + EACH_BYTE(127)) >> 7 & EACH_BYTE(1)) * 254 | EACH_BYTE(1))
#define EVEN_SIGN_BYTES(seven) SIGN_BYTES((seven) | __builtin_parity(seven) << 7)
#define TIMES_4(X, n) X(n), X((n) + 1), X((n) + 2), X((n) + 3)
#define TIMES_16(X, n) TIMES_4(X, n), TIMES_4(X, (n) + 4), TIMES_4(X, (n) + 8), TIMES_4(X, (n) + 12)
#define TIMES_64(X, n) TIMES_16(X, n), TIMES_16(X, (n) + 16), TIMES_16(X, (n) + 32), TIMES_16(X, (n) + 48)
static const uint64_t sign_bytes[256] = {TIMES_64(SIGN_BYTES, 0), TIMES_64(SIGN_BYTES, 64),
                                         TIMES_64(SIGN_BYTES, 128), TIMES_64(SIGN_BYTES, 192)};
static const uint64_t even_sign_bytes[128] = {TIMES_64(EVEN_SIGN_BYTES, 0), TIMES_64(EVEN_SIGN_BYTES, 64)};

KERNEL_FN uint8x16_t two_entries(const void *table, size_t first, size_t second) {
    return vcombine_u8(vld1_u8((const uint8_t *)table + 8 * first),
                       vld1_u8((const uint8_t *)table + 8 * second));
}

/* Entry j is picked by a byte, and by bit j of `high` above it. */
KERNEL_FN uint8x16_t four_entries(const uint8_t *table, const uint8_t *low, size_t high) {
    vu entries = {0};
    UNROLL
    for (int j = 0; j < 4; j++)
        entries[j] = (uint32_t)little_endian(table + 4 * (low[j] | (high >> j & 1) << 8), 4);
    return (uint8x16_t)entries;
}

/* Entries 2i and 2i + 1, each picked by a byte and by `bits` more, which lie `apart` in `high`. */
KERNEL_FN uint8x16_t split_entries(const uint8_t *table, const uint8_t *low, int i, size_t high, int bits,
                                   int apart) {
    const size_t mask = (1u << bits) - 1;
    return two_entries(table, low[2 * i] | (high & mask) << 8, low[2 * i + 1] | (high >> apart & mask) << 8);
}

/* The first or the second sixteen signs of a word that has four times seven. */
KERNEL_FN uint8x16_t signs_of_word(const uint8_t *word, int side) {
    uint64_t sevens = little_endian(word, 4) >> 14 * side;
    return two_entries(even_sign_bytes, sevens & 127, sevens >> 7 & 127);
}

KERNEL_FN uint8x16_t signs_of_bytes(const uint8_t *signs, int i) {
    return two_entries(sign_bytes, signs[2 * i], signs[2 * i + 1]);
}

KERNEL_FN chunk_bytes odd_factors(uint8x16_t numbers) {
    return low_half((numbers + numbers) | 1);
}

KERNEL_FN uint8x16_t iq2_xxs_values(const uint8_t *b, int i) {
    const uint8_t *group = b + 2 + i / 2 * 8;
    return split_entries(iq2_xxs_codebook, group, i % 2, 0, 0, 0) * signs_of_word(group + 4, i % 2);
}

KERNEL_FN chunk_bytes iq2_xxs_factors(const uint8_t *b) {
    vi tops = UNZIP(16, 1, UNZIP(32, 1, load16(b + 2), load16(b + 18)),
                    UNZIP(32, 1, load16(b + 34), load16(b + 50)));
    return odd_factors((uint8x16_t)UNZIP(8, 1, tops, tops) >> 4);
}

KERNEL_FN uint8x16_t iq2_xs_values(const uint8_t *b, int i) {
    uint64_t both = little_endian(b + 2 + 4 * i, 4);
    return two_entries(iq2_xs_codebook, both & 511, both >> 16 & 511) *
           two_entries(even_sign_bytes, both >> 9 & 127, both >> 25);
}

KERNEL_FN chunk_bytes iq2_xs_factors(const uint8_t *b) {
    return odd_factors(nibbles_in_turn(load_few(b + 66, 8)));
}

KERNEL_FN uint8x16_t iq2_s_values(const uint8_t *b, int i) {
    return split_entries(iq2_s_codebook, b + 2, i, little_endian(b + 66, 8) >> 4 * i, 2, 2) *
           signs_of_bytes(b + 34, i);
}

KERNEL_FN chunk_bytes iq2_s_factors(const uint8_t *b) {
    return odd_factors(nibbles_in_turn(load_few(b + 74, 8)));
}

KERNEL_FN uint8x16_t iq3_xxs_values(const uint8_t *b, int i) {
    return four_entries(iq3_xxs_codebook, b + 2 + 4 * i, 0) * signs_of_word(b + 66 + i / 2 * 4, i % 2);
}

KERNEL_FN chunk_bytes iq3_xxs_factors(const uint8_t *b) {
    vi tops = UNZIP(16, 1, load16(b + 66), load16(b + 82));
    return odd_factors((uint8x16_t)UNZIP(8, 1, tops, tops) >> 4);
}

KERNEL_FN uint8x16_t iq3_s_values(const uint8_t *b, int i) {
    return four_entries(iq3_s_codebook, b + 2 + 4 * i, little_endian(b + 66, 8) >> 4 * i) *
           signs_of_bytes(b + 74, i);
}

KERNEL_FN chunk_bytes iq3_s_factors(const uint8_t *b) {
    return odd_factors(nibbles_in_turn(load_few(b + 106, 4)));
}

/* What makes signed weights of two IQ1 entries. A bit for each says that it moves down. */
KERNEL_FN uint8x16_t iq1_shifts(size_t two_bits) {
#define UP EACH_BYTE((uint8_t)-7)
#define DOWN EACH_BYTE((uint8_t)-9)
    static const uint64x2_t shifts[4] = {{UP, UP}, {DOWN, UP}, {UP, DOWN}, {DOWN, DOWN}};
#undef UP
#undef DOWN
    return (uint8x16_t)shifts[two_bits];
}

KERNEL_FN uint8x16_t iq1_s_values(const uint8_t *b, int i) {
    uint64_t rest = little_endian(b + 34 + i / 2 * 2, 2);
    return split_entries(iq1_codebook, b + 2, i, rest >> i % 2 * 6, 3, 3) + iq1_shifts((rest >> 15) * 3);
}

KERNEL_FN chunk_bytes iq1_s_factors(const uint8_t *b) {
    return odd_factors((uint8x16_t)UNZIP(8, 1, load16(b + 34), load16(b + 34)) >> 4 & 7);
}

KERNEL_FN uint8x16_t iq1_m_values(const uint8_t *b, int i) {
    size_t rest = b[32 + i];
    return split_entries(iq1_codebook, b, i, rest, 3, 4) + iq1_shifts((rest >> 3 & 1) | (rest >> 6 & 2));
}

KERNEL_FN chunk_bytes iq1_m_factors(const uint8_t *b) {
    const int16x8_t shifts = {0, -3, -6, -9, 0, -3, -6, -9};
    vi twice = ZIP(16, 0, load_few(b + 48, 8), load_few(b + 48, 8));
    return odd_factors((uint8x16_t)UNZIP(8, 0, vshlq_u16((uint16x8_t)ZIP(32, 0, twice, twice), shifts),
                                         vshlq_u16((uint16x8_t)ZIP(32, 1, twice, twice), shifts)) &
                       7);
}

KERNEL_FN uint8x16_t iq2_kl_table(int which, uint8x16_t entries) {
    const uint8_t *table = iq2_kl_codebook + 32 * which;
    uint8x16_t front = vqtbl1q_u8(centred_table(table, 63), entries);
    return vqtbx1q_u8(front, centred_table(table + 16, 63), entries - 16);
}

KERNEL_FN uint8x16_t iq2_kl_values(const uint8_t *b, int i) {
    uint8x16_t entries = move_side_bits(load16(b + 6 + i / 4 * 16), i / 2 % 2 * 4, 0, 4) |
                         move_side_bits(load16(b + 70), i / 2, 4, 1);
    return (uint8x16_t)ZIP(8, i % 2, iq2_kl_table(0, entries), iq2_kl_table(1, entries));
}

KERNEL_FN chunk_bytes iq2_kl_factors(const uint8_t *b) {
    uint64_t four = little_endian(b + 2, 4);
    return six_bit_factors(two_numbers((four | four >> 4 << 32) & EACH_BYTE(15), 0), b);
}

#define BY_VALUES(name)                                                                           \
    KERNEL_FN void name##_unpack(const uint8_t *b, const uint16_t *entries, chunk_bytes *codes) { \
        (void)entries;                                                                            \
        UNROLL                                                                                    \
        for (int chunk = 0; chunk < STRETCH / CHUNK; chunk++)                                     \
            codes[chunk] = join(name##_values(b, 2 * chunk), name##_values(b, 2 * chunk + 1));    \
    }
BY_VALUES(iq2_xxs)
BY_VALUES(iq2_xs)
BY_VALUES(iq2_s)
BY_VALUES(iq3_xxs)
BY_VALUES(iq3_s)
BY_VALUES(iq1_s)
BY_VALUES(iq1_m)
BY_VALUES(iq2_kl)

#define WHOLE(name) .unpack_block = name##_unpack, .factors = name##_factors
#define iq2_xxs_unpackers WHOLE(iq2_xxs)
#define iq2_xs_unpackers WHOLE(iq2_xs)
#define iq2_s_unpackers WHOLE(iq2_s)
#define iq3_xxs_unpackers WHOLE(iq3_xxs)
#define iq3_s_unpackers WHOLE(iq3_s)
#define iq1_s_unpackers WHOLE(iq1_s)
#define iq1_m_unpackers WHOLE(iq1_m)
#define iq2_kl_unpackers WHOLE(iq2_kl)
