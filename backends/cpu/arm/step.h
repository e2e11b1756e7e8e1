/* The step that every register tile is made of: eight signed bytes of eight rows, times those of two tokens.
 * In attention the rows are queries, and the tokens are keys or channels of values.
 *
 * The two tokens always share a vector, eight bytes each. Rows come in two halves of four, and a half has two
 * vectors of bytes and two of sums, in a layout that the level's instruction dictates:
 *
 *                            rows[j][half]                  sums[j][half]
 *   sdot                     bytes 4j to 4j + 3 of each     token j with each row
 *   smmla (SQUARE_SUMS)      rows 2j and 2j + 1             those rows with token 0, and then with token 1 */

/* If `count` is 1, the second token's sums are of no use. */
KERNEL_FN void add_step(vi sums[2][2], const vi rows[2][2], vi tokens, int count);

/* rows[j], from the layout of sdot and from that of smmla. */
KERNEL_FN vi rows_from_lanes(int j, vi first, vi second) {
    return SQUARE_SUMS ? ZIP(32, j, first, second) : j ? second : first;
}

KERNEL_FN vi rows_from_pairs(int j, vi first, vi second) {
    return !SQUARE_SUMS ? UNZIP(32, j, first, second) : j ? second : first;
}

/* One token's sums with a row in each lane, from sums[0] and sums[1]. */
KERNEL_FN vi sums_of_token(int token, vi first, vi second) {
    return SQUARE_SUMS ? ZIP(64, token, first, second) : token ? second : first;
}

/* What to multiply sums[j] by, given a number for each row; or for each of two pairs of tokens. */
KERNEL_FN vi for_rows(int j, vi numbers) {
    return SQUARE_SUMS ? ZIP(64, j, numbers, numbers) : numbers;
}

KERNEL_FN vf for_tokens(int j, vf numbers, int pair) {
    return SQUARE_SUMS ? (vf)ZIP(32, pair, numbers, numbers) : splat(numbers[2 * pair + j]);
}

/* Adds the products of four bytes in each lane with the four bytes of one lane of `x`. Like smmla, it is in
 * assembly because GCC reorders the intrinsics and then copies their sums from register to register. */
KERNEL_FN vi add_lane_products(vi sums, vi bytes, vi x, int lane) {
#define LANE(n)      \
    if (lane == (n)) \
    __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[" #n "]" : "+w"(sums) : "w"(bytes), "w"(x))
    LANE(0);
    LANE(1);
    LANE(2);
    LANE(3);
#undef LANE
    return sums;
}

/* Loading a sum's first value leaves the vector units free, as copying it would not. */
KERNEL_FN vf load_afresh(const volatile vf *start) {
    return *start;
}
