/* Template: the gated delta rule.
 *
 * A long span goes in blocks of tokens. The state S at the start of a block is multiplied by all its keys and
 * queries, the tokens' effects on one another are added from their products with each other's keys, and S is
 * then updated once. That makes three multiply-adds for each token and element of S, all in register tiles.
 * A short span goes a token at a time, on the state where it lies. */

enum {
    SCAN_TOKENS = 6,          /* in a block */
    SCAN_COLUMNS = 2 * LANES, /* value channels in a tile */
    SCAN_ROWS = 4,            /* key channels in a tile of the update */
    LINE_FLOATS = CACHE_LINE / sizeof(float),
    HEAD_STRIDE = MAX_HEAD + LINE_FLOATS /* rows then fall in different cache sets */
};

/* Denormal numbers are slow on many processors. So every update adds a trace to S, which then cannot decay
 * into them, and a factor below FORGOTTEN counts as 0. */
static const float TRACE = 0x1p-50f, FORGOTTEN = 0x1p-40f;

typedef struct {
    const float *q, *k, *v;
    float *out;
} delta_rows;

typedef struct {
    float q_scale, k_scale;
    float kept, rate; /* the factor on S, and sigmoid(b) */
} delta_factors;

KERNEL_FN float unless_forgotten(float factor) {
    return factor < FORGOTTEN ? 0 : factor;
}

KERNEL_FN float element_at(const sluice_tensor *tensor, size_t row, size_t column) {
    return ((const float *)sluice_row(tensor, row, 0))[column];
}

static delta_rows rows_of(const delta_strip *strip, int32_t index) {
    const sluice_delta_op *op = strip->op;
    uint32_t size = op->norm.shape[0], keys = (op->qkv.shape[0] - op->z.shape[0]) / 2,
             key_heads = keys / size;
    uint32_t key_head = op->key_order == SLUICE_KEYS_TILED ? strip->head % key_heads
                                                           : strip->head / (op->a.shape[0] / key_heads);
    size_t token = (size_t)strip->span->first + index, column = strip->head * size + strip->first;
    const float *qkv = sluice_row(&op->qkv, token, 0), *q = qkv + key_head * size;
    return (delta_rows){q, q + keys, qkv + 2 * keys + column,
                        (float *)sluice_row(&op->out, token, 0) + column};
}

static delta_factors factors_of(const delta_strip *strip, int32_t index, const delta_rows *rows) {
    const sluice_delta_op *op = strip->op;
    size_t token = (size_t)strip->span->first + index, size = op->norm.shape[0], head = strip->head;
    float a = element_at(&op->a, token, head) + element_at(&op->a_bias, 0, head);
    float softplus = a > 20 ? a : (float)log(1.0 + expf(a)); /* quicker than log1pf */
    return (delta_factors){1 / sqrtf((sum_of_squares(rows->q, size) + 1e-6f) * (float)size),
                           1 / sqrtf(sum_of_squares(rows->k, size) + 1e-6f),
                           unless_forgotten(expf(element_at(&op->decay, 0, head) * softplus)),
                           unless_forgotten(sigmoid(element_at(&op->b, token, head)))};
}

/* The strip's part of one key channel's row of S. */
KERNEL_FN float *state_row(const delta_strip *strip, size_t row) {
    size_t size = strip->op->norm.shape[0];
    float *state = sluice_row(&strip->op->state, (size_t)strip->span->sequence, 0);
    return state + (strip->head * size + row) * size + strip->first;
}

/* sums += the rows of S, weighted by k */
KERNEL_FN void recall_rows(const float *restrict s, size_t size, int rows, const float *restrict k,
                           float *restrict sums, size_t count) {
    for (size_t j = 0; j < count; j++) {
        float sum = sums[j];
        for (int r = 0; r < rows; r++)
            sum += s[r * size + j] * k[r];
        sums[j] = sum;
    }
}

/* S = kept S + k change^T, and sums += its rows weighted by q. */
KERNEL_FN void update_row(float *restrict s, float kept, float k, float q, const float *restrict change,
                          float *restrict sums, size_t count) {
    for (size_t j = 0; j < count; j++) {
        s[j] = (s[j] * kept + TRACE) + k * change[j];
        sums[j] += s[j] * q;
    }
}

static void scan_token(const delta_strip *strip, int32_t index) {
    size_t size = strip->op->norm.shape[0], count = strip->count, row = 0;
    delta_rows x = rows_of(strip, index);
    delta_factors f = factors_of(strip, index, &x);
    _Alignas(CACHE_LINE) float change[MAX_HEAD], sums[MAX_HEAD];
    float *s = state_row(strip, 0);
    memset(sums, 0, count * sizeof *sums);
    for (; row + SCAN_ROWS <= size; row += SCAN_ROWS)
        recall_rows(s + row * size, size, SCAN_ROWS, x.k + row, sums, count);
    for (; row < size; row++)
        recall_rows(s + row * size, size, 1, x.k + row, sums, count);
    for (size_t j = 0; j < count; j++)
        change[j] = f.rate * (x.v[j] - f.kept * f.k_scale * sums[j]);
    memset(sums, 0, count * sizeof *sums);
    for (row = 0; row < size; row++) {
        /* This pass finds S in cache, which leaves memory free to fetch the next head's. */
        for (size_t j = 0; j < count; j += LINE_FLOATS)
            __builtin_prefetch(s + (size + row) * size + j, 1, 2);
        update_row(s + row * size, f.kept, x.k[row] * f.k_scale, x.q[row] * f.q_scale, change, sums, count);
    }
    memcpy(x.out, sums, count * sizeof *sums);
}

/* A block's tokens. One that is missing at the end of a span has zeros for its vectors, and keeps all of S.
 */
typedef struct {
    /* Normalised, and padded with zeros. */
    _Alignas(CACHE_LINE) float k[SCAN_TOKENS][HEAD_STRIDE], q[SCAN_TOKENS][HEAD_STRIDE];
    delta_rows rows[SCAN_TOKENS];
    const float *ahead[SCAN_TOKENS][4]; /* the rows of the next block */
    int tokens;
    float rate[SCAN_TOKENS];
    float kept[SCAN_TOKENS]; /* how much of the first S is left at each token */
    float left[SCAN_TOKENS]; /* and of each token's change at the end */
    /* [t][s]: how much of token s's change is recalled by the key of token t, and by its query. */
    float by_key[SCAN_TOKENS][SCAN_TOKENS], by_query[SCAN_TOKENS][SCAN_TOKENS];
} token_block;

typedef struct {
    token_block block;
    vf state[][2]; /* tile after tile, each with all its rows */
} scan_room;

static size_t scan_bytes(uint32_t head_size) {
    return sizeof(scan_room) + sizeof(float) * roundup(head_size, LANES) * roundup(head_size, SCAN_COLUMNS);
}

KERNEL_FN void copy_scaled(float *out, const float *x, float scale, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        store(out + i, scale * load_up_to(x + i, count - i));
}

/* Token t against the tokens up to itself. */
KERNEL_FN void relate_token(token_block *b, int t, size_t size) {
    vf keys[SCAN_TOKENS] = {0}, queries[SCAN_TOKENS] = {0};
    for (size_t i = 0; i < size; i += LANES) {
        UNROLL
        for (int s = 0; s <= t; s++) {
            keys[s] += load(b->k[t] + i) * load(b->k[s] + i);
            queries[s] += load(b->q[t] + i) * load(b->k[s] + i);
        }
    }
    UNROLL
    for (int s = 0; s <= t; s++) {
        if (s < t)
            b->by_key[t][s] = b->left[s] * sum_lanes(keys[s]);
        b->by_query[t][s] = b->left[s] * sum_lanes(queries[s]);
    }
}

static void load_block(token_block *b, const delta_strip *strip, int32_t first) {
    size_t size = strip->op->norm.shape[0];
    float kept[SCAN_TOKENS];
    b->tokens = MIN(SCAN_TOKENS, strip->span->count - first);
    for (int t = 0; t < SCAN_TOKENS; t++) {
        b->rows[t] = rows_of(strip, first + MIN(t, b->tokens - 1));
        delta_factors f =
            t < b->tokens ? factors_of(strip, first + t, &b->rows[t]) : (delta_factors){.kept = 1};
        copy_scaled(b->k[t], b->rows[t].k, f.k_scale, size);
        copy_scaled(b->q[t], b->rows[t].q, f.q_scale, size);
        b->rate[t] = f.rate;
        kept[t] = f.kept;
        delta_rows next = rows_of(strip, MIN(first + SCAN_TOKENS + t, strip->span->count - 1));
        memcpy(b->ahead[t], (const float *[]){next.q, next.k, next.v, next.out}, sizeof b->ahead[t]);
    }
    UNROLL
    for (int t = 0; t < SCAN_TOKENS; t++) {
        b->kept[t] = t ? unless_forgotten(b->kept[t - 1] * kept[t]) : kept[t];
        for (int s = 0; s < t; s++)
            b->left[s] = unless_forgotten(b->left[s] * kept[t]);
        b->left[t] = 1;
        relate_token(b, t, size);
    }
}

/* out[t] = S^T x[t], for one tile. */
__attribute__((noinline)) static void recall_tile(const vf (*s)[2], size_t rows,
                                                  const float (*x)[HEAD_STRIDE], vf (*out)[2]) {
    vf sums[SCAN_TOKENS][2] = {0};
    PRAGMA(GCC unroll 2)
    for (size_t i = 0; i < rows; i++) {
        UNROLL
        for (int t = 0; t < SCAN_TOKENS; t++) {
            sums[t][0] += s[i][0] * x[t][i];
            sums[t][1] += s[i][1] * x[t][i];
        }
    }
    UNROLL
    for (int t = 0; t < SCAN_TOKENS; t++) {
        out[t][0] = sums[t][0];
        out[t][1] = sums[t][1];
    }
}

/* Turns what the keys recall of the first S into each token's change, and writes the outputs. */
KERNEL_FN void solve_lanes(const token_block *b, vf (*changes)[2], const vf (*answers)[2], int half,
                           size_t column, size_t count) {
    vf solved[SCAN_TOKENS];
    UNROLL
    for (int t = 0; t < SCAN_TOKENS; t++) {
        vf missing = load_up_to(b->rows[t].v + column, count) - b->kept[t] * changes[t][half];
        vf out = b->kept[t] * answers[t][half];
        UNROLL
        for (int s = 0; s < t; s++) {
            missing -= b->by_key[t][s] * solved[s];
            out += b->by_query[t][s] * solved[s];
        }
        solved[t] = b->rate[t] * missing;
        changes[t][half] = b->left[t] * solved[t];
        if (t < b->tokens)
            store_up_to(b->rows[t].out + column, out + b->by_query[t][t] * solved[t], count);
    }
}

/* Also fetches this tile's share of the next block, whose tokens lie too far apart for the processor to see
 * them coming. It does so a line at a time, since a burst would stall. */
__attribute__((noinline)) static void update_tile(vf (*s)[2], size_t rows, const token_block *b,
                                                  const vf (*changes)[2], size_t tile, size_t tiles) {
    vf kept = splat(b->kept[SCAN_TOKENS - 1]);
    for (size_t i = 0; i < rows; i += SCAN_ROWS) {
        for (size_t t = tile; t < SCAN_TOKENS; t += tiles)
            __builtin_prefetch(b->ahead[t][i / SCAN_ROWS % 4] + i / LINE_FLOATS * LINE_FLOATS, 0, 2);
        vf sums[SCAN_ROWS][2];
        UNROLL
        for (int r = 0; r < 2 * SCAN_ROWS; r++)
            sums[r / 2][r % 2] = s[i + r / 2][r % 2] * kept + TRACE;
        UNROLL
        for (int t = 0; t < SCAN_TOKENS; t++) {
            UNROLL
            for (int r = 0; r < 2 * SCAN_ROWS; r++)
                sums[r / 2][r % 2] += changes[t][r % 2] * b->k[t][i + r / 2];
        }
        UNROLL
        for (int r = 0; r < 2 * SCAN_ROWS; r++)
            s[i + r / 2][r % 2] = sums[r / 2][r % 2];
    }
}

static void scan_block(scan_room *room, const delta_strip *strip, int32_t first) {
    const token_block *b = &room->block;
    size_t rows = roundup(strip->op->norm.shape[0], LANES), tiles = howmany(strip->count, SCAN_COLUMNS);
    load_block(&room->block, strip, first);
    for (size_t tile = 0; tile < tiles; tile++) {
        vf(*s)[2] = room->state + tile * rows, changes[SCAN_TOKENS][2], answers[SCAN_TOKENS][2];
        recall_tile(s, rows, b->k, changes);
        recall_tile(s, rows, b->q, answers);
        for (size_t at = tile * SCAN_COLUMNS; at < MIN(strip->count, (tile + 1) * SCAN_COLUMNS); at += LANES)
            solve_lanes(b, changes, answers, at / LANES % 2, at, strip->count - at);
        update_tile(s, rows, b, changes, tile, tiles);
    }
}

/* Between the op's state and the tiles. */
static void move_state(scan_room *room, const delta_strip *strip, bool to_tiles) {
    size_t size = strip->op->norm.shape[0], rows = roundup(size, LANES);
    for (size_t row = 0; row < size; row++)
        for (size_t at = 0; at < strip->count; at += LANES) {
            vf *lanes = &room->state[at / SCAN_COLUMNS * rows + row][at / LANES % 2];
            if (to_tiles)
                *lanes = load_up_to(state_row(strip, row) + at, strip->count - at);
            else
                store_up_to(state_row(strip, row) + at, *lanes, strip->count - at);
        }
}

static void scan(const delta_strip *strip, void *workspace) {
    const sluice_span *span = strip->span;
    uint32_t size = strip->op->norm.shape[0];
    for (size_t row = 0; !span->position && row < size; row++)
        memset(state_row(strip, row), 0, strip->count * sizeof(float));
    if (span->count < SCAN_TOKENS) {
        for (int32_t index = 0; index < span->count; index++)
            scan_token(strip, index);
        return;
    }
    if (size % SCAN_COLUMNS) /* for the tiles' padding */
        memset(workspace, 0, scan_bytes(size));
    move_state(workspace, strip, true);
    for (int32_t first = 0; first < span->count; first += SCAN_TOKENS)
        scan_block(workspace, strip, first);
    move_state(workspace, strip, false);
}

static void finish_delta(const sluice_delta_op *op, size_t token) {
    size_t size = op->norm.shape[0];
    const float *weight = sluice_row(&op->norm, 0, 0), *z = sluice_row(&op->z, token, 0);
    float *out = sluice_row(&op->out, token, 0);
    for (size_t at = 0; at < op->out.shape[0]; at += size) {
        norm(out + at, weight, op->epsilon, out + at, size);
        for (size_t i = at; i < at + size; i += LANES) {
            size_t count = at + size - i;
            store_up_to(out + i,
                        activation(SLUICE_SWIGLU, load_up_to(z + i, count), load_up_to(out + i, count)),
                        count);
        }
    }
}
