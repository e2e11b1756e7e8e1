/* Template: attention for one token, in floats, straight from the cache. Each page is read from memory once
 * and met by four query heads at a time, whose scores lie side by side. */

enum { QUAD = 4, PAGE = SLUICE_PAGE_TOKENS };

typedef struct {
    const float *queries[QUAD];
    partial_attention *partials[QUAD];
    uint32_t heads; /* in a last quad of fewer than four, the rest repeat a head and are not stored */
    _Alignas(vf) float scores[PAGE][QUAD];
} quad;

KERNEL_FN four_floats sum_each(const vf x[QUAD]) {
    four_floats a = fold_to_four(x[0]), b = fold_to_four(x[1]), c = fold_to_four(x[2]),
                d = fold_to_four(x[3]);
    four_floats ab = (four_floats){a[0], b[0], a[1], b[1]} + (four_floats){a[2], b[2], a[3], b[3]};
    four_floats cd = (four_floats){c[0], d[0], c[1], d[1]} + (four_floats){c[2], d[2], c[3], d[3]};
    return (four_floats){ab[0], ab[1], cd[0], cd[1]} + (four_floats){ab[2], ab[3], cd[2], cd[3]};
}

/* One page of a cache, and the page to fetch meanwhile, if any. */
typedef struct {
    const uint16_t *rows, *ahead;
    size_t stride; /* in halves */
    uint32_t size, count;
} page_view;

KERNEL_FN void score_page(quad *q, page_view keys, float scale) {
    for (uint32_t key = 0; key < keys.count; key += 2) {
        const uint16_t *rows[2] = {keys.rows + key * keys.stride,
                                   keys.rows + MIN(key + 1, keys.count - 1) * keys.stride};
        vf sums[2][QUAD] = {0};
        for (uint32_t channel = 0; channel < keys.size; channel += LANES) {
            if (keys.ahead)
                __builtin_prefetch(keys.ahead + key * keys.stride + 2 * channel, 0, 2);
            vf pair[2] = {load_halves(rows[0] + channel), load_halves(rows[1] + channel)};
            UNROLL
            for (int head = 0; head < QUAD; head++) {
                vf query = load(q->queries[head] + channel);
                sums[0][head] += pair[0] * query;
                sums[1][head] += pair[1] * query;
            }
        }
        *(four_floats *)q->scores[key] = sum_each(sums[0]) * scale;
        *(four_floats *)q->scores[key + 1] = sum_each(sums[1]) * scale;
    }
}

/* Turns scores into weights, and says by what the values held so far must be multiplied. */
KERNEL_FN void weigh_page(quad *q, uint32_t count, float keep[QUAD]) {
    vf *scores = (vf *)q->scores, peaks = splat(MASKED), totals = {0};
    uint32_t vectors = howmany(count * QUAD, LANES);
    for (uint32_t key = count; key < vectors * LANES / QUAD; key++)
        *(four_floats *)q->scores[key] = MASKED - (four_floats){0};
    for (uint32_t i = 0; i < vectors; i++)
        peaks = max_floats(peaks, scores[i]);
    for (int head = 0; head < QUAD; head++) {
        float peak = q->partials[head]->peak;
        for (int lane = head; lane < LANES; lane += QUAD)
            peak = MAX(peak, peaks[lane]);
        for (int lane = head; lane < LANES; lane += QUAD)
            peaks[lane] = peak;
        keep[head] = exp2f(q->partials[head]->peak - peak);
    }
    for (uint32_t i = 0; i < vectors; i++) {
        scores[i] = power_of_two(scores[i] - peaks);
        totals += scores[i];
    }
    for (uint32_t head = 0; head < q->heads; head++) {
        q->partials[head]->peak = peaks[head];
        q->partials[head]->total = q->partials[head]->total * keep[head] + fold_to_four(totals)[head];
    }
}

KERNEL_FN void add_page(quad *q, page_view values, const float keep[QUAD]) {
    for (uint32_t channel = 0; channel < values.size; channel += 2 * LANES) {
        vf sums[QUAD][2];
        UNROLL
        for (int head = 0; head < QUAD; head++) {
            sums[head][0] = load(q->partials[head]->values + channel) * keep[head];
            sums[head][1] = load(q->partials[head]->values + channel + LANES) * keep[head];
        }
        for (uint32_t key = 0; key < values.count; key++) {
            if (values.ahead)
                __builtin_prefetch(values.ahead + channel * PAGE + key * 2 * LANES, 0, 2);
            const uint16_t *row = values.rows + key * values.stride + channel;
            vf pair[2] = {load_halves(row), load_halves(row + LANES)};
            UNROLL
            for (int head = 0; head < QUAD; head++) {
                sums[head][0] += pair[0] * q->scores[key][head];
                sums[head][1] += pair[1] * q->scores[key][head];
            }
        }
        UNROLL
        for (uint32_t head = 0; head < QUAD; head++) {
            if (head >= q->heads)
                break;
            store(q->partials[head]->values + channel, sums[head][0]);
            store(q->partials[head]->values + channel + LANES, sums[head][1]);
        }
    }
}

KERNEL_FN page_view view_page(const query_set *queries, const sluice_tensor *cache, uint32_t first,
                              uint32_t end) {
    return (page_view){cached_row(queries, cache, first),
                       first + PAGE < end ? cached_row(queries, cache, first + PAGE) : NULL,
                       cache->stride[0] / sizeof(uint16_t), cache->shape[0], MIN(PAGE, end - first)};
}

static void attend_one(const query_set *queries, uint32_t begin, uint32_t end, char *partials,
                       size_t stride) {
    const sluice_attention_op *op = queries->op;
    memset(partials, 0, queries->group * stride);
    for (uint32_t head = 0; head < queries->group; head++)
        ((partial_attention *)(partials + head * stride))->peak = MASKED;
    for (uint32_t first = begin; first < end; first += PAGE) {
        page_view keys = view_page(queries, &op->k_cache, first, end),
                  values = view_page(queries, &op->v_cache, first, end);
        for (uint32_t head = 0; head < queries->group; head += QUAD) {
            quad q;
            float keep[QUAD];
            q.heads = MIN(QUAD, queries->group - head);
            for (uint32_t i = 0; i < QUAD; i++) {
                uint32_t own = head + MIN(i, q.heads - 1);
                q.queries[i] = query_row(queries, &op->q, own);
                q.partials[i] = (partial_attention *)(partials + own * stride);
            }
            score_page(&q, keys, op->scale * (float)M_LOG2E);
            weigh_page(&q, keys.count, keep);
            add_page(&q, values, keep);
            keys.ahead = values.ahead = NULL;
        }
    }
}
