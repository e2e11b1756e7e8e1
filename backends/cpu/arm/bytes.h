/* Loading and rearranging bytes, as the unpacking of several formats needs it. */

/* The byte in every byte of a number. */
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* Two, four or eight bytes. */
KERNEL_FN uint64_t little_endian(const uint8_t *bytes, size_t count) {
    typedef union __attribute__((packed, may_alias)) {
        uint16_t two;
        uint32_t four;
        uint64_t eight;
    } number;
    const number *n = (const number *)bytes;
    return count == 2 ? n->two : count == 4 ? n->four : n->eight;
}

KERNEL_FN uint8x16_t two_numbers(uint64_t first, uint64_t second) {
    return (uint8x16_t)(uint64x2_t){first, second};
}

/* The rest of the vector is zero. */
KERNEL_FN uint8x16_t load_few(const uint8_t *bytes, size_t count) {
    return two_numbers(little_endian(bytes, count), 0);
}

KERNEL_FN uint8x16_t load16(const uint8_t *bytes) {
    uint8x16_t all;
    memcpy(&all, bytes, sizeof all);
    return all;
}

KERNEL_FN chunk_bytes load32(const uint8_t *bytes) {
    return join(load16(bytes), load16(bytes + 16));
}

KERNEL_FN chunk_bytes low_half(uint8x16_t bytes) {
    return join(bytes, bytes);
}

/* In each byte, `count` bits from `from` moved to `to`. */
KERNEL_FN uint8x16_t move_side_bits(uint8x16_t bytes, int from, int to, int count) {
    uint8x16_t moved = from > to ? bytes >> (from - to) : bytes << (to - from);
    return from + count == 8 && !to ? moved : moved & (uint8_t)(((1 << count) - 1) << to);
}

KERNEL_FN chunk_bytes move_bits(chunk_bytes bytes, int from, int to, int count) {
    return join(move_side_bits(side_of(bytes, 0), from, to, count),
                move_side_bits(side_of(bytes, 1), from, to, count));
}

/* The low nibbles, then the high ones. */
KERNEL_FN chunk_bytes nibbles(const uint8_t *sixteen) {
    return join(load16(sixteen) & 15, load16(sixteen) >> 4);
}

/* Of the first eight bytes, each one's low nibble and then its high one. */
KERNEL_FN uint8x16_t nibbles_in_turn(uint8x16_t bytes) {
    return vzip1q_u8(bytes & 15, bytes >> 4);
}

KERNEL_FN chunk_bytes look_up(uint8x16_t table, chunk_bytes indices) {
    return join(vqtbl1q_u8(table, side_of(indices, 0)), vqtbl1q_u8(table, side_of(indices, 1)));
}

/* For each of 32 bits, a byte full of it. */
KERNEL_FN chunk_bytes bit_masks(const uint8_t *four) {
    uint8x16_t bytes = (uint8x16_t)splat_word(four), own = (uint8x16_t)vdupq_n_u64(0x8040201008040201);
    return join(vtstq_u8(vqtbl1q_u8(bytes, two_numbers(EACH_BYTE(0), EACH_BYTE(1))), own),
                vtstq_u8(vqtbl1q_u8(bytes, two_numbers(EACH_BYTE(2), EACH_BYTE(3))), own));
}

/* Codes as signed bytes. For Q8_0 this undoes the unpacker's step, and both go if they are written alike. */
KERNEL_FN chunk_bytes centred(chunk_bytes codes, int centre) {
    return centre == 128 ? codes ^ 128 : codes - (uint8_t)centre;
}

KERNEL_FN uint8x16_t centred_table(const uint8_t *sixteen, uint8_t centre) {
    return load16(sixteen) - centre;
}
