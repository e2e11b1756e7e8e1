/* Template: flash attention for many queries, in 16-bit integers, whose products run at twice the rate of
 * floats.
 *
 * Queries lie in the vector lanes, a strip of two vectors at a time, so the softmax needs no step across
 * lanes. Each block of keys and values is converted once for all strips. The scales rule out overflow: a
 * query or key is scaled to a length of WORD_LENGTH, which bounds their product by its square; a value
 * channel is scaled to VALUE_PEAK, and a query's weights in one block to a sum of at most WEIGHT_SUM. */

enum { STRIP = 2 * LANES, KEY_BLOCK = 128, TILE = LANES < 8 ? 4 : LANES / 2 };

#ifndef SIGNED_TILES
#define WORD_LENGTH 32700.0f
#define VALUE_PEAK 8191.0f
#define WEIGHT_SUM 260000.0f
#define SUM_UNIT 1.0f /* what 1 in a tile's sums stands for */
#define KEY_STEP TILE /* a strip works on a multiple of so many keys */
#define row_length(row, count) sqrtf(sum_of_squares(row, count))
/* Words are multiplied as they lie. */
#define arrange_lanes(lanes, steps)
#define arrange_block(w, keys)
#endif

typedef struct {
    vf scale[2]; /* from integer scores to units of log 2, but for the key's own scale */
    vf peak[2], total[2];
    vi (*queries)[2]; /* for each pair of channels */
    vf (*values)[2];  /* for each channel */
} strip;

typedef struct {
    uint32_t size, padded; /* channels of a head, and those rounded up to STRIP */
    strip *strips;
    int16_t *keys; /* [key][channel] */
    vi *values;    /* [vector of channels][pair of keys] */
    float key_scales[KEY_BLOCK], value_scales[MAX_HEAD];
    vf scores[KEY_BLOCK][2];
    vi weights[KEY_BLOCK / 2][2];
} many_workspace;

#ifdef SIGNED_TILES
KERNEL_FN float row_length(const float *row, uint32_t count);
KERNEL_FN void arrange_lanes(vi (*lanes)[2], uint32_t steps);
KERNEL_FN void arrange_block(many_workspace *w, uint32_t keys);
#endif

static size_t strip_bytes(uint32_t padded) {
    return (size_t)padded * STRIP * (sizeof(int16_t) + sizeof(float));
}

static size_t attend_many_bytes(uint32_t head_size, uint32_t rows) {
    uint32_t padded = roundup(head_size, STRIP);
    return sizeof(many_workspace) + 2 * sizeof(int16_t) * KEY_BLOCK * padded +
           howmany(rows, STRIP) * (sizeof(strip) + strip_bytes(padded));
}

/* Scales a padded row to WORD_LENGTH, and returns the factor that undoes that. */
KERNEL_FN float row_to_words(const float *row, uint32_t padded, int16_t *out) {
    float length = row_length(row, padded), inverse = length > 1e-18f ? WORD_LENGTH / length : 0;
    for (uint32_t i = 0; i < padded; i += STRIP)
        store_int16(out + i, round_floats(load(row + i) * inverse),
                    round_floats(load(row + i + LANES) * inverse));
    return length / WORD_LENGTH;
}

static void start_strip(const many_workspace *w, strip *s, const query_set *queries, uint32_t first,
                        uint32_t rows) {
    float row[MAX_HEAD];
    int16_t words[LANES][MAX_HEAD];
    memset(row, 0, w->padded * sizeof *row);
    for (int half = 0; half < 2; half++) {
        for (uint32_t lane = 0; lane < LANES; lane++) {
            memcpy(row, query_row(queries, &queries->op->q, MIN(first + half * LANES + lane, rows - 1)),
                   w->size * sizeof *row);
            s->peak[half][lane] = sink_score(queries, first + half * LANES + lane);
            s->scale[half][lane] =
                row_to_words(row, w->padded, words[lane]) * queries->op->scale * (SUM_UNIT * (float)M_LOG2E);
        }
        for (uint32_t pair = 0; pair < w->padded / 2; pair += CHUNK / 4) {
            chunk_bytes by_row[LANES];
            vi by_pair[CHUNK / 4];
            UNROLL
            for (int lane = 0; lane < LANES; lane++)
                memcpy(&by_row[lane], &words[lane][2 * pair], CHUNK);
            rows_to_lanes(by_pair, by_row);
            for (uint32_t i = 0; i < MIN(CHUNK / 4, w->padded / 2 - pair); i++)
                s->queries[pair + i][half] = by_pair[i];
        }
        s->total[half] = splat(1);
    }
    arrange_lanes(s->queries, w->padded / 2);
    memset(s->values, 0, w->padded * sizeof *s->values);
}

enum { Q8_BYTES = 2 + CHUNK }; /* a Q8_0 block: its scale, then its codes */

/* A vector of a cached key or value; zeros past its end. */
KERNEL_FN vf load_channels(const sluice_tensor *cache, const uint8_t *row, uint32_t channel) {
    if (channel >= cache->shape[0])
        return (vf){0};
    if (cache->format == SLUICE_F16)
        return load_halves_up_to((const uint16_t *)row + channel, cache->shape[0] - channel);
    const uint8_t *block = row + channel / CHUNK * Q8_BYTES;
    return to_floats(load_int8(block + 2 + channel % CHUNK)) * q8_0_scale(block);
}

KERNEL_FN vi interleave_words(vf even, vf odd) {
    return (vi)(((vu)round_floats(even) & 0xffff) | (vu)round_floats(odd) << 16);
}

/* Converts `count` keys and values. Up to a whole tile, the last repeats; the mask then hides it. */
static void convert_block(many_workspace *w, const query_set *queries, uint32_t first, uint32_t count) {
    const sluice_tensor k_cache = queries->op->k_cache, v_cache = queries->op->v_cache;
    const uint8_t *values[KEY_BLOCK];
    uint32_t whole = roundup(count, KEY_STEP);
    for (uint32_t key = 0; key < whole; key++) {
        uint32_t position = first + MIN(key, count - 1);
        const uint8_t *cached = cached_row(queries, &k_cache, position);
        values[key] = cached_row(queries, &v_cache, position);
        float row[MAX_HEAD];
        for (uint32_t channel = 0; channel < w->padded; channel += LANES)
            store(row + channel, load_channels(&k_cache, cached, channel));
        for (size_t at = 0; at < v_cache.stride[0]; at += CACHE_LINE)
            __builtin_prefetch(values[key] + at);
        w->key_scales[key] = row_to_words(row, w->padded, w->keys + key * w->padded);
    }
    for (uint32_t channel = 0; channel < w->size; channel += LANES) {
        vf column[KEY_BLOCK];
        vi bits = magnitude_bits(splat(1e-20f));
        for (uint32_t key = 0; key < whole; key++) {
            column[key] = load_channels(&v_cache, values[key], channel);
            bits = max_ints(bits, magnitude_bits(column[key]));
        }
        vf inverse = VALUE_PEAK / (vf)bits;
        store(w->value_scales + channel, (vf)bits / VALUE_PEAK);
        vi *out = w->values + channel / LANES * (KEY_BLOCK / 2);
        for (uint32_t key = 0; key < whole; key += 2)
            out[key / 2] = interleave_words(column[key] * inverse, column[key + 1] * inverse);
    }
    arrange_block(w, whole);
}

/* sums[i] = the sum over `steps` of lanes[step] times the pair of words at words[i * across + step * along].
 */
#ifdef SIGNED_TILES
KERNEL_FN void word_tile(vi sums[TILE][2], const vi (*lanes)[2], uint32_t steps, const int16_t *words,
                         size_t across, size_t along);
#else
KERNEL_FN void word_tile(vi sums[TILE][2], const vi (*lanes)[2], uint32_t steps, const int16_t *words,
                         size_t across, size_t along) {
    UNROLL
    for (int i = 0; i < TILE; i++)
        sums[i][0] = sums[i][1] = (vi){0};
    for (const vi(*end)[2] = lanes + steps; lanes < end; lanes += 2, words += 2 * along) {
        UNROLL
        for (int step = 0; step < 2; step++) {
            vi both[2] = {lanes[step][0], lanes[step][1]};
            UNROLL
            for (int i = 0; i < TILE; i++)
                add_word_products(sums[i], both, splat_word(words + i * across + step * along));
        }
    }
}
#endif

/* The keys of a block that a strip works on, a whole number of tiles, and within them those that all its
 * lanes see. */
typedef struct {
    int32_t begin, end, open_begin, open_end;
    vi first[2], last[2]; /* that each lane sees; set only if some are not open */
} key_range;

KERNEL_FN void mask_keys(many_workspace *w, const key_range *keys, int32_t begin, int32_t end) {
    for (int32_t key = begin; key < end; key++)
        for (int half = 0; half < 2; half++)
            w->scores[key][half] =
                choose((splat_int(key) < keys->first[half]) | (splat_int(key) > keys->last[half]),
                       splat(MASKED), w->scores[key][half]);
}

KERNEL_FN void score_keys(many_workspace *w, const strip *s, const key_range *keys, vf peak[2]) {
    for (int32_t key = keys->begin; key < keys->end; key += TILE) {
        vi sums[TILE][2];
        word_tile(sums, s->queries, w->padded / 2, w->keys + key * w->padded, w->padded, 2);
        UNROLL
        for (int i = 0; i < TILE; i++) {
            UNROLL
            for (int half = 0; half < 2; half++)
                w->scores[key + i][half] = to_floats(sums[i][half]) * s->scale[half] * w->key_scales[key + i];
        }
    }
    mask_keys(w, keys, keys->begin, keys->open_begin);
    mask_keys(w, keys, MAX(keys->open_begin, keys->open_end), keys->end);
    peak[0] = peak[1] = splat(MASKED);
    for (int32_t key = keys->begin; key < keys->end; key += 2) {
        UNROLL
        for (int half = 0; half < 2; half++)
            peak[half] = max_floats(peak[half], max_floats(w->scores[key][half], w->scores[key + 1][half]));
    }
}

/* Turns scores into integer weights. What the strip holds must then be multiplied by *keep, and the block's
 * weighted values by *gain. */
KERNEL_FN void weigh_keys(many_workspace *w, strip *s, int half, const key_range *keys, vf block_peak,
                          vf *keep, vf *gain) {
    vf total = {0};
    for (int32_t key = keys->begin; key < keys->end; key++) {
        w->scores[key][half] = power_of_two(w->scores[key][half] - block_peak);
        total += w->scores[key][half];
    }
    vf unit = max_floats(splat(1 / WORD_LENGTH), total * (1 / WEIGHT_SUM)), inverse = 1 / unit;
    for (int32_t key = keys->begin; key < keys->end; key += 2)
        w->weights[key / 2][half] =
            interleave_words(w->scores[key][half] * inverse, w->scores[key + 1][half] * inverse);
    vf peak = max_floats(s->peak[half], block_peak), share = power_of_two(block_peak - peak);
    *keep = power_of_two(s->peak[half] - peak);
    *gain = share * unit * SUM_UNIT;
    s->total[half] = s->total[half] * *keep + total * share;
    s->peak[half] = peak;
}

/* For the strip that starts at `row` and the `count` keys from position `first`. False if it sees none. */
KERNEL_FN bool find_keys(const query_set *queries, uint32_t row, int32_t first, int32_t count,
                         key_range *keys) {
    const sluice_attention_op *op = queries->op;
    uint32_t earliest = queries->position + row / queries->group,
             latest = queries->position + (row + STRIP - 1) / queries->group;
    int32_t begin = MAX(0, (int32_t)first_visible(op, earliest) - first),
            end = MIN(count, (int32_t)latest + 1 - first);
    if (begin >= end)
        return false;
    *keys = (key_range){.begin = begin / KEY_STEP * KEY_STEP, .end = roundup(end, KEY_STEP)};
    keys->open_begin = MIN(keys->end, MAX(0, (int32_t)first_visible(op, latest) - first));
    keys->open_end = MIN(count, (int32_t)earliest + 1 - first);
    for (uint32_t lane = 0; lane < STRIP && (keys->begin < keys->open_begin || keys->open_end < keys->end);
         lane++) {
        uint32_t position = queries->position + (row + lane) / queries->group;
        keys->first[lane / LANES][lane % LANES] = (int32_t)first_visible(op, position) - first;
        keys->last[lane / LANES][lane % LANES] = MIN((int32_t)position - first, count - 1);
    }
    return true;
}

static void attend_block(many_workspace *w, strip *s, const key_range *keys) {
    vf peak[2], keep[2], gain[2];
    score_keys(w, s, keys, peak);
    for (int half = 0; half < 2; half++)
        weigh_keys(w, s, half, keys, peak[half], &keep[half], &gain[half]);
    arrange_lanes(w->weights + keys->begin / 2, (uint32_t)(keys->end - keys->begin) / 2);
    for (uint32_t channel = 0; channel < w->size; channel += TILE) {
        vi sums[TILE][2];
        const int16_t *values =
            (const int16_t *)(w->values + (channel / LANES * KEY_BLOCK + keys->begin) / 2) +
            2 * (channel % LANES);
        word_tile(sums, w->weights + keys->begin / 2, (uint32_t)(keys->end - keys->begin) / 2, values, 2,
                  2 * LANES);
        UNROLL
        for (int i = 0; i < TILE; i++) {
            UNROLL
            for (int half = 0; half < 2; half++) {
                vf *held = &s->values[channel + i][half];
                *held =
                    *held * keep[half] + to_floats(sums[i][half]) * gain[half] * w->value_scales[channel + i];
            }
        }
    }
}

static void finish_strip(const many_workspace *w, const strip *s, const query_set *queries, uint32_t first,
                         uint32_t rows) {
    for (uint32_t lane = 0; lane < MIN(STRIP, rows - first); lane++) {
        float *out = query_row(queries, &queries->op->out, first + lane);
        float inverse = 1 / s->total[lane / LANES][lane % LANES];
        const float *values = (const float *)s->values + lane;
        for (uint32_t channel = 0; channel < w->size; channel++)
            out[channel] = values[channel * STRIP] * inverse;
    }
}

static void attend_many(const query_set *queries, void *workspace) {
    uint32_t rows = queries->tokens * queries->group, strips = howmany(rows, STRIP);
    many_workspace *w = workspace;
    w->size = queries->op->k_cache.shape[0];
    w->padded = roundup(w->size, STRIP);
    w->keys = (int16_t *)(w + 1);
    w->values = (vi *)(w->keys + KEY_BLOCK * w->padded);
    w->strips = (strip *)(w->keys + 2 * KEY_BLOCK * w->padded);
    for (uint32_t i = 0; i < strips; i++) {
        strip *s = &w->strips[i];
        s->queries = (vi(*)[2])((char *)(w->strips + strips) + i * strip_bytes(w->padded));
        s->values = (vf(*)[2])(s->queries + w->padded / 2);
        start_strip(w, s, queries, i * STRIP, rows);
    }
    uint32_t end = queries->position + queries->tokens;
    for (uint32_t first = first_visible(queries->op, queries->position); first < end; first += KEY_BLOCK) {
        uint32_t count = MIN(KEY_BLOCK, end - first);
        convert_block(w, queries, first, count);
        key_range keys;
        for (uint32_t i = 0; i < strips; i++)
            if (find_keys(queries, i * STRIP, (int32_t)first, (int32_t)count, &keys))
                attend_block(w, &w->strips[i], &keys);
    }
    for (uint32_t i = 0; i < strips; i++)
        finish_strip(w, &w->strips[i], queries, i * STRIP, rows);
}
