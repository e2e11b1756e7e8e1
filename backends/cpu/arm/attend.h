/* The products of attention, for both Arm levels. These cores multiply words more slowly than floats, and
 * bytes four or eight times as fast. So each word is split into two signed bytes, high * 256 + low. Words
 * meet words in three products of bytes, since that of two low bytes is less than the rounding that is
 * allowed. */

enum { HIGH, LOW, PLANES };

/* Moves the plane's bytes to where MERGE and UNZIP, told `plane == HIGH`, find them. */
KERNEL_FN vi for_plane(int plane, vi words) {
    return plane == HIGH ? (vi)((uint16x8_t)words + 128) : words;
}

/* From a pair of words in each lane of two vectors, four bytes in each lane: of words 0, 2, 1 and 3. */
KERNEL_FN vi plane_of(int plane, vi first, vi second) {
    return MERGE(8, plane == HIGH, for_plane(plane, first), for_plane(plane, second));
}

KERNEL_FN vi join_planes(vi high, vi low) {
    return (vi)(((vu)high << 8) + (vu)low);
}

KERNEL_FN float row_length(const float *row, uint32_t count) {
    vi bits = {0};
    for (uint32_t i = 0; i < count; i += LANES)
        bits = max_ints(bits, magnitude_bits(load(row + i)));
    return largest_magnitude(bits);
}

/* Each four steps become the rows of a step of add_step for each plane. */
KERNEL_FN void arrange_lanes(vi (*lanes)[2], uint32_t steps) {
    for (vi(*end)[2] = lanes + steps; lanes < end; lanes += 4) {
        UNROLL
        for (int half = 0; half < 2; half++) {
            const vi x[4] = {lanes[0][half], lanes[1][half], lanes[2][half], lanes[3][half]};
            UNROLL
            for (int i = 0; i < 2 * PLANES; i++)
                lanes[i][half] =
                    rows_from_lanes(i % 2, plane_of(i / 2, x[0], x[1]), plane_of(i / 2, x[2], x[3]));
        }
    }
}

/* Four steps of a tile, with one of its items in each lane, become two pairs of tokens for each plane. */
KERNEL_FN void arrange_items(vi *out, size_t apart, const vi x[4]) {
    UNROLL
    for (int i = 0; i < 2 * PLANES; i++)
        out[i * apart] = ZIP(32, i % 2, plane_of(i / 2, x[0], x[1]), plane_of(i / 2, x[2], x[3]));
}

KERNEL_FN void arrange_block(many_workspace *w, uint32_t keys) {
    const size_t key_vectors = w->padded / STRIP, channel_vectors = howmany(w->size, LANES);
    for (size_t key = 0; key < keys; key += TILE)
        for (vi *x = (vi *)w->keys + key * key_vectors, *end = x + key_vectors; x < end; x++) {
            vi by_step[4];
            transpose(by_step, (vi[]){x[0], x[key_vectors], x[2 * key_vectors], x[3 * key_vectors]});
            arrange_items(x, key_vectors, by_step);
        }
    for (size_t vector = 0; vector < channel_vectors; vector++)
        for (vi *x = w->values + vector * (KEY_BLOCK / 2), *end = x + keys / 2; x < end; x += 4)
            arrange_items(x, 1, (vi[]){x[0], x[1], x[2], x[3]});
}

KERNEL_FN void word_tile(vi sums[TILE][2], const vi (*lanes)[2], uint32_t steps, const int16_t *words,
                         size_t across, size_t along) {
    const size_t apart = along == STRIP ? along : across; /* the four vectors that arrange_items wrote */
    vi highs[2][2][2] = {0}, mixed[2][2][2] = {0};
    NO_UNROLL
    for (const vi(*end)[2] = lanes + steps; lanes < end; lanes += 4, words += 4 * along) {
        UNROLL
        for (int pair = 0; pair < 2; pair++) {
            vi high = load_bytes(words + pair * apart), low = load_bytes(words + (2 + pair) * apart);
            add_step(mixed[pair], lanes, low, 2);
            add_step(highs[pair], lanes, high, 2);
            add_step(mixed[pair], lanes + 2, high, 2);
        }
    }
    UNROLL
    for (int i = 0; i < 2 * TILE; i++) {
        const int pair = i / 4, half = i % 2;
        sums[i / 2][half] = sums_of_token(i / 2 % 2, join_planes(highs[pair][0][half], mixed[pair][0][half]),
                                          join_planes(highs[pair][1][half], mixed[pair][1][half]));
    }
}

/* One token against a Q8_0 cache. For keys, a step's rows are the four heads, and its halves their planes. */
KERNEL_FN void arrange_quad(quad *q, uint32_t size) {
    for (uint32_t step = 0; step < size / STRIP; step++) {
        vi pairs[PLANES][2];
        UNROLL
        for (int i = 0; i < 2 * PLANES; i++)
            pairs[i / 2][i % 2] = UNZIP(8, i / 2 == HIGH, for_plane(i / 2, q->words[i % 2 * 2][step]),
                                        for_plane(i / 2, q->words[i % 2 * 2 + 1][step]));
        UNROLL
        for (int i = 0; i < 2 * PLANES; i++)
            q->words[i][step] = rows_from_pairs(i / 2, pairs[i % 2][0], pairs[i % 2][1]);
    }
}

/* A key's first vector has a head in each lane, and the others are not used. */
KERNEL_FN void score_bytes(const quad *q, const page_view *keys, uint32_t key, vf out[2][QUAD]) {
    const uint8_t *first = page_row(keys, key) + 2, *second = page_row(keys, key + 1) + 2;
    vf totals[2] = {0};
    for (size_t block = 0; block < keys->size / CHUNK; block++, first += Q8_BYTES, second += Q8_BYTES) {
        vi sums[2][PLANES] = {0};
        UNROLL
        for (int step = 0; step < CHUNK / STRIP; step++) {
            const size_t at = block * (CHUNK / STRIP) + step;
            const vi rows[2][PLANES] = {{q->words[0][at], q->words[1][at]},
                                        {q->words[2][at], q->words[3][at]}};
            add_step(sums, rows,
                     ZIP(64, step % 2, load_bytes(first + step / 2 * 16), load_bytes(second + step / 2 * 16)),
                     2);
        }
        float32x2_t scales = vld1_f32(keys->scales[block] + key);
        UNROLL
        for (int j = 0; j < 2; j++)
            totals[j] += to_floats(join_planes(sums[j][HIGH], sums[j][LOW])) *
                         for_tokens(j, vcombine_f32(scales, scales), 0);
    }
    UNROLL
    for (int i = 0; i < 2; i++)
        out[i][0] = (vf)sums_of_token(i, (vi)totals[0], (vi)totals[1]);
}

KERNEL_FN four_floats sum_byte_scores(const vf x[QUAD]) {
    return x[0];
}

/* Eight channels from `at` of four values, in the order of plane_of. */
KERNEL_FN void add_four_values(vi sums[PLANES][QUAD][2], const uint8_t *const rows[4], size_t at,
                               const vi weights[PLANES]) {
    vi pairs[2];
    UNROLL
    for (int i = 0; i < 2; i++)
        pairs[i] = ZIP(8, 0, load_few(rows[i] + at, 8), load_few(rows[i + 2] + at, 8));
    UNROLL
    for (int i = 0; i < PLANES * QUAD * 2; i++) {
        vi *sum = &sums[i / 2 / QUAD][i / 2 % QUAD][i % 2];
        *sum =
            add_lane_products(*sum, ZIP(16, i % 2, pairs[0], pairs[1]), weights[i / 2 / QUAD], i / 2 % QUAD);
    }
}

/* Up to a multiple of four, the last value repeats with no weight. */
KERNEL_FN void add_bytes(const quad *q, const page_view *values, const page_scores *scores) {
    const uint8_t *rows[PAGE];
    for (uint32_t key = 0; key < roundup(values->count, 4); key++)
        rows[key] = page_row(values, key);
    for (uint32_t block = 0; block < values->size / CHUNK; block++) {
        int32_t words[PAGE / 2 + 1][QUAD];
        vi weights[PAGE / 4][PLANES];
        float unit = weights_to_words(scores, values->scales[block], values->count, words);
        memset(words[howmany(values->count, 2)], 0, sizeof *words);
        for (uint32_t four = 0; 4 * four < values->count; four++)
            for (int plane = 0; plane < PLANES; plane++)
                weights[four][plane] =
                    plane_of(plane, load_bytes(words[2 * four]), load_bytes(words[2 * four + 1]));
        for (uint32_t at = 0; at < CHUNK; at += STRIP) {
            vi planes[PLANES][QUAD][2] = {0};
            vf sums[QUAD][2];
            NO_UNROLL
            for (size_t four = 0; 4 * four < values->count; four++)
                add_four_values(planes, rows + 4 * four, block * Q8_BYTES + 2 + at, weights[four]);
            UNROLL
            for (int i = 0; i < QUAD * 2; i++)
                sums[i / 2][i % 2] =
                    to_floats(join_planes(planes[HIGH][i / 2][i % 2], planes[LOW][i / 2][i % 2]));
            add_values(q, scores, block * CHUNK + at, sums, unit);
        }
    }
}
