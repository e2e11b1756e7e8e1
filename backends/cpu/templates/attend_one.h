/* Template: attention for one token, straight from the cache. Each page is read from memory once and met by
 * four query heads at a time, whose scores lie side by side. F16 is multiplied as floats, and Q8_0 as 16-bit
 * integers. */

enum { QUAD = 4, PAGE = SLUICE_PAGE_TOKENS, QUADS_AT_ONCE = 4 };

/* In a last quad of fewer than four heads, the rest repeat a head and are not stored. */
typedef struct {
    vi words[QUAD][MAX_HEAD / STRIP]; /* the queries, for Q8_0 keys */
    const float *queries[QUAD];
    four_floats scale; /* to units of log 2 */
    partial_attention *partials[QUAD];
    uint32_t heads;
} quad;

/* A quad's scores for a page, which become weights: values = values * keep + (weights . page) * gain. */
typedef struct {
    _Alignas(vf) four_floats of_key[PAGE + LANES / QUAD];
    float keep[QUAD], gain[QUAD];
} page_scores;

/* Consecutive rows within a page of a cache, and those to fetch meanwhile, if any. */
typedef struct {
    const uint8_t *rows, *ahead;
    size_t stride;
    uint32_t size, count;
    bool quantised;
    float scales[MAX_HEAD / CHUNK][PAGE]; /* of Q8_0 blocks */
} page_view;

KERNEL_FN const uint8_t *page_row(const page_view *page, uint32_t key) {
    return page->rows + MIN(key, page->count - 1) * page->stride;
}

KERNEL_FN four_floats sum_each(const vf x[QUAD]) {
    four_floats a = fold_to_four(x[0]), b = fold_to_four(x[1]), c = fold_to_four(x[2]),
                d = fold_to_four(x[3]);
    four_floats ab = (four_floats){a[0], b[0], a[1], b[1]} + (four_floats){a[2], b[2], a[3], b[3]};
    four_floats cd = (four_floats){c[0], d[0], c[1], d[1]} + (four_floats){c[2], d[2], c[3], d[3]};
    return (four_floats){ab[0], ab[1], cd[0], cd[1]} + (four_floats){ab[2], ab[3], cd[2], cd[3]};
}

KERNEL_FN void copy_sums(vf out[2][QUAD], vf sums[2][QUAD]) {
    UNROLL
    for (int i = 0; i < 2 * QUAD; i++)
        out[i / QUAD][i % QUAD] = sums[i / QUAD][i % QUAD];
}

/* These two score a key and the next. */
KERNEL_FN void score_halves(const quad *q, const page_view *keys, uint32_t key, vf out[2][QUAD]) {
    const uint16_t *rows[2] = {(const uint16_t *)page_row(keys, key),
                               (const uint16_t *)page_row(keys, key + 1)};
    vf sums[2][QUAD] = {0};
    for (size_t channel = 0; channel < keys->size; channel += LANES) {
        vf pair[2] = {load_halves(rows[0] + channel), load_halves(rows[1] + channel)};
        UNROLL
        for (int head = 0; head < QUAD; head++) {
            vf query = load(q->queries[head] + channel);
            sums[0][head] += pair[0] * query;
            sums[1][head] += pair[1] * query;
        }
    }
    copy_sums(out, sums);
}

#ifdef SIGNED_TILES
KERNEL_FN void arrange_quad(quad *q, uint32_t size);
KERNEL_FN void score_bytes(const quad *q, const page_view *keys, uint32_t key, vf out[2][QUAD]);
KERNEL_FN four_floats sum_byte_scores(const vf x[QUAD]);
#else
#define arrange_quad(q, size) (void)0
KERNEL_FN four_floats sum_byte_scores(const vf x[QUAD]) {
    return sum_each(x);
}
KERNEL_FN void score_bytes(const quad *q, const page_view *keys, uint32_t key, vf out[2][QUAD]) {
    enum { STEPS = CHUNK / STRIP };
    const uint8_t *rows[2] = {page_row(keys, key), page_row(keys, key + 1)};
    vf sums[2][QUAD] = {0};
    for (size_t block = 0; block < keys->size / CHUNK; block++) {
        UNROLL
        for (int i = 0; i < 2; i++) {
            vi words[STEPS];
            UNROLL
            for (int step = 0; step < STEPS; step++)
                words[step] = load_int8_words(rows[i] + block * Q8_BYTES + 2 + step * STRIP);
            UNROLL
            for (int head = 0; head < QUAD; head++) {
                vi total = {0};
                UNROLL
                for (int step = 0; step < STEPS; step++)
                    total += word_products(words[step], q->words[head][block * STEPS + step]);
                sums[i][head] += to_floats(total) * keys->scales[block][key + i];
            }
        }
    }
    copy_sums(out, sums);
}
#endif

KERNEL_FN void fetch_rows(const page_view *page, uint32_t key) {
    for (size_t at = 0; page->ahead && at < 2 * page->stride; at += CACHE_LINE)
        __builtin_prefetch(page->ahead + key * page->stride + at, 0, 2);
}

/* Meanwhile asks for the rows that follow up to two pages. */
KERNEL_FN void score_page(const quad *q, const page_view *keys, const page_view *fetched[2],
                          page_scores *scores) {
    vf unsummed[PAGE][QUAD]; /* adding across lanes is a long chain, which would hold up the next products */
    for (uint32_t key = 0; key < keys->count; key += 2) {
        for (int i = 0; i < 2 && fetched[i]; i++)
            fetch_rows(fetched[i], key);
        if (keys->quantised)
            score_bytes(q, keys, key, unsummed + key);
        else
            score_halves(q, keys, key, unsummed + key);
    }
    for (uint32_t key = 0; key < keys->count; key++)
        scores->of_key[key] =
            (keys->quantised ? sum_byte_scores(unsummed[key]) : sum_each(unsummed[key])) * q->scale;
}

KERNEL_FN void weigh_page(const quad *q, uint32_t count, page_scores *scores) {
    float *flat = (float *)scores->of_key;
    vf peaks = splat(MASKED), totals = {0};
    for (uint32_t key = count; key < count + LANES / QUAD; key++)
        scores->of_key[key] = MASKED - (four_floats){0};
    for (uint32_t i = 0; i < count * QUAD; i += LANES)
        peaks = max_floats(peaks, load(flat + i));
    for (int lane = QUAD; lane < LANES; lane++)
        peaks[lane % QUAD] = MAX(peaks[lane % QUAD], peaks[lane]);
    for (int lane = QUAD; lane < LANES; lane++)
        peaks[lane] = peaks[lane % QUAD];
    for (uint32_t i = 0; i < count * QUAD; i += LANES) {
        store(flat + i, power_of_two(load(flat + i) - peaks));
        totals += load(flat + i);
    }
    scores->of_key[count] = (four_floats){0}; /* the partner of an odd last key */
    vf held = {0};
    for (int head = 0; head < QUAD; head++)
        held[head] = q->partials[head]->peak;
    vf peak = max_floats(held, peaks), keep = power_of_two(held - peak), gain = power_of_two(peaks - peak);
    for (uint32_t head = 0; head < q->heads; head++) {
        scores->keep[head] = keep[head];
        scores->gain[head] = gain[head];
        q->partials[head]->peak = peak[head];
        q->partials[head]->total =
            q->partials[head]->total * keep[head] + fold_to_four(totals)[head] * gain[head];
    }
}

KERNEL_FN void add_values(const quad *q, const page_scores *scores, uint32_t channel, vf sums[QUAD][2],
                          float unit) {
    UNROLL
    for (uint32_t head = 0; head < QUAD; head++) {
        UNROLL
        for (int half = 0; half < 2; half++) {
            float *values = q->partials[head]->values + channel + half * LANES;
            if (head < q->heads)
                store(values,
                      load(values) * scores->keep[head] + sums[head][half] * (scores->gain[head] * unit));
        }
    }
}

KERNEL_FN void add_halves(const quad *q, const page_view *values, const page_scores *scores) {
    for (uint32_t channel = 0; channel < values->size; channel += STRIP) {
        vf sums[QUAD][2] = {0};
        const float *weights = (const float *)scores->of_key;
        for (uint32_t key = 0; key < values->count; key++, weights += QUAD) {
            const uint16_t *row = (const uint16_t *)(values->rows + key * values->stride) + channel;
            vf pair[2] = {load_halves(row), load_halves(row + LANES)};
            UNROLL
            for (int head = 0; head < QUAD; head++) {
                sums[head][0] += pair[0] * weights[head];
                sums[head][1] += pair[1] * weights[head];
            }
        }
        add_values(q, scores, channel, sums, 1);
    }
}

/* The weights times one block's scales, as a pair of words for each head and pair of keys. Returns their
 * unit. */
KERNEL_FN float weights_to_words(const page_scores *scores, const float *scales, uint32_t count,
                                 int32_t out[][QUAD]) {
    typedef uint32_t four_ints __attribute__((vector_size(16)));
    float scaled[PAGE];
    vi bits = magnitude_bits(splat(1e-20f));
    for (uint32_t key = 0; key < count; key += LANES)
        bits = max_ints(bits, magnitude_bits(load(scales + key)));
    float unit = largest_magnitude(bits) / WORD_LENGTH, inverse = 1 / unit;
    for (uint32_t key = 0; key < PAGE; key++)
        scaled[key] = scales[key] * inverse;
    for (uint32_t key = 0; key < count; key += 2) {
        const float rounder = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
        four_ints even = (four_ints)(scores->of_key[key] * scaled[key] + rounder);
        four_ints odd = (four_ints)(scores->of_key[key + 1] * scaled[key + 1] + rounder);
        four_ints pairs = (even & 0xffff) | odd << 16;
        memcpy(out[key / 2], &pairs, sizeof pairs);
    }
    return unit;
}

#ifdef SIGNED_TILES
KERNEL_FN void add_bytes(const quad *q, const page_view *values, const page_scores *scores);
#else
KERNEL_FN void add_pair(vi totals[QUAD][2], const uint8_t *even, const uint8_t *odd,
                        const int32_t weights[QUAD]) {
    vi pairs[2] = {load_int8_pairs(even, odd), load_int8_pairs(even + LANES, odd + LANES)};
    UNROLL
    for (int head = 0; head < QUAD; head++)
        add_word_products(totals[head], pairs, splat_int(weights[head]));
}

KERNEL_FN void add_bytes(const quad *q, const page_view *values, const page_scores *scores) {
    for (uint32_t block = 0; block < values->size / CHUNK; block++) {
        int32_t weights[PAGE / 2][QUAD];
        float unit = weights_to_words(scores, values->scales[block], values->count, weights);
        for (uint32_t at = 0; at < CHUNK; at += STRIP) {
            vi totals[QUAD][2] = {0};
            const uint8_t *even = values->rows + block * Q8_BYTES + 2 + at;
            for (size_t pair = 0; pair < values->count / 2; pair++, even += 2 * values->stride)
                add_pair(totals, even, even + values->stride, weights[pair]);
            if (values->count % 2)
                add_pair(totals, even, even, weights[values->count / 2]);
            vf sums[QUAD][2];
            UNROLL
            for (int head = 0; head < QUAD; head++) {
                sums[head][0] = to_floats(totals[head][0]);
                sums[head][1] = to_floats(totals[head][1]);
            }
            add_values(q, scores, block * CHUNK + at, sums, unit);
        }
    }
}
#endif

KERNEL_FN void view_page(page_view *page, const query_set *queries, const sluice_tensor *cache,
                         uint32_t first, uint32_t end) {
    page->count = MIN(PAGE - first % PAGE, end - first);
    page->rows = cached_row(queries, cache, first);
    page->ahead = first + page->count < end ? cached_row(queries, cache, first + page->count) : NULL;
    page->stride = cache->stride[0];
    page->size = cache->shape[0];
    page->quantised = cache->format == SLUICE_Q8_0;
    for (uint32_t block = 0; page->quantised && block < page->size / CHUNK; block++) {
        uint16_t halves[PAGE] = {0};
        for (uint32_t key = 0; key < page->count; key++)
            memcpy(&halves[key], page->rows + key * page->stride + block * Q8_BYTES, sizeof *halves);
        for (uint32_t key = 0; key < PAGE; key += LANES)
            store(page->scales[block] + key, load_halves(halves + key));
    }
}

static void start_quad(quad *q, const query_set *queries, uint32_t first_head, char *partials,
                       size_t stride) {
    const sluice_attention_op *op = queries->op;
    q->heads = MIN(QUAD, queries->group - first_head);
    for (uint32_t i = 0; i < QUAD; i++) {
        uint32_t head = first_head + MIN(i, q->heads - 1);
        q->queries[i] = query_row(queries, &op->q, head);
        q->scale[i] = op->scale * (float)M_LOG2E;
        if (op->k_cache.format == SLUICE_Q8_0)
            q->scale[i] *= row_to_words(q->queries[i], op->k_cache.shape[0], (int16_t *)q->words[i]);
        q->partials[i] = memset(partials + head * stride, 0, stride);
        q->partials[i]->peak = MASKED;
    }
    if (op->k_cache.format == SLUICE_Q8_0)
        arrange_quad(q, op->k_cache.shape[0]);
}

static void attend_one(const query_set *queries, uint32_t begin, uint32_t end, char *partials,
                       size_t stride) {
    for (uint32_t head = 0; head < queries->group; head += QUADS_AT_ONCE * QUAD) {
        quad quads[QUADS_AT_ONCE];
        uint32_t count = MIN(QUADS_AT_ONCE, howmany(queries->group - head, QUAD));
        for (uint32_t i = 0; i < count; i++)
            start_quad(&quads[i], queries, head + i * QUAD, partials, stride);
        page_view keys, values;
        for (uint32_t first = begin; first < end; first += keys.count) {
            view_page(&keys, queries, &queries->op->k_cache, first, end);
            view_page(&values, queries, &queries->op->v_cache, first, end);
            /* The first two quads share the fetching of the next pages. */
            const page_view *fetched[QUADS_AT_ONCE][2] = {{&keys, count == 1 ? &values : NULL}, {&values}};
            for (uint32_t i = 0; i < count; i++) {
                page_scores scores;
                score_page(&quads[i], &keys, fetched[i], &scores);
                weigh_page(&quads[i], keys.count, &scores);
                if (values.quantised)
                    add_bytes(&quads[i], &values, &scores);
                else
                    add_halves(&quads[i], &values, &scores);
            }
        }
    }
}
