/* The gated delta rule. The columns of a head's state are independent, so a block keeps 32 of them in
 * registers through a whole span: eight lanes share two columns. The norm needs all columns, so it is a
 * second kernel. */
#include "cache.cuh"
#include "ops.cuh"
#include "spans.cuh"

enum { THREADS = 128, TEAM = 8, TEAM_COLUMNS = 2, BLOCK_COLUMNS = THREADS / TEAM * TEAM_COLUMNS };

struct delta_work {
    rows<const float> qkv, a, b, z;
    const float *decay, *a_bias, *norm;
    rows<const int32_t> spans;
    rows<float> state, out;
    int size, heads, key_heads;
    bool tiled;
    float epsilon;
};

/* A token's inputs in shared memory. q and k are not normalised; the factors make up for that. */
template <int SIZE> struct alignas(16) staged_token {
    float q[SIZE], k[SIZE], v[BLOCK_COLUMNS];
    float kept, rate, q_factor, k_factor, q_dot_k;
    float padding[3]; /* so that the teams of a warp write to different banks */
};

template <int SIZE> constexpr int STAGED_TOKENS = SIZE <= 128 ? THREADS / TEAM : THREADS / TEAM / 2;

/* By one team. */
template <int SIZE> DEVICE_FN void stage(const delta_work &w, int token, int head, staged_token<SIZE> &to) {
    int member = threadIdx.x % TEAM, key_head = w.tiled ? head % w.key_heads : head / (w.heads / w.key_heads);
    const float *q = w.qkv[token] + key_head * w.size, *k = q + w.key_heads * w.size;
    const float *v = w.qkv[token] + (2 * w.key_heads + head) * w.size;
    float a = w.a[token][head] + w.a_bias[head], b = w.b[token][head], decay = w.decay[head];
    UNROLL
    for (int i = 0; i < BLOCK_COLUMNS / TEAM; i++) {
        int column = blockIdx.z * BLOCK_COLUMNS + i * TEAM + member;
        to.v[i * TEAM + member] = column < w.size ? v[column] : 0;
    }
    float q_squares = 0, k_squares = 0, q_dot_k = 0;
    UNROLL_BY(16)
    for (int step = 0; step < SIZE / TEAM; step++) {
        int i = step * TEAM + member;
        float query = i < w.size ? q[i] : 0, key = i < w.size ? k[i] : 0;
        to.q[i] = query, to.k[i] = key;
        q_squares += query * query, k_squares += key * key, q_dot_k += query * key;
    }
    q_squares = warp_sum<TEAM>(q_squares), k_squares = warp_sum<TEAM>(k_squares),
    q_dot_k = warp_sum<TEAM>(q_dot_k);
    if (member)
        return;
    to.kept = expf(decay * (fmaxf(a, 0) + log1pf(expf(-fabsf(a)))));
    to.rate = sigmoid(b);
    to.q_factor = rsqrtf((q_squares + 1e-6f) * (float)w.size);
    to.k_factor = rsqrtf(k_squares + 1e-6f);
    to.q_dot_k = q_dot_k;
}

/* A lane's key channels come in fours, so that it reads them from shared memory as vectors. */
DEVICE_FN int key_channel(int index) {
    return (index / 4 * TEAM + threadIdx.x % TEAM) * 4 + index % 4;
}

DEVICE_FN void load_four(const float *from, float (&to)[4]) {
    float4 four = *(const float4 *)from;
    to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
}

/* The output is taken from the old state and then corrected, so that both sums over it are one pass. */
template <int SIZE>
DEVICE_FN void advance(const staged_token<SIZE> &token, float (&state)[SIZE / TEAM][TEAM_COLUMNS],
                       float (&out)[TEAM_COLUMNS]) {
    float recalled[TEAM_COLUMNS] = {}, read[TEAM_COLUMNS] = {}, change[TEAM_COLUMNS], q[4], k[4],
          kept = token.kept;
    UNROLL
    for (int i = 0; i < SIZE / TEAM; i++) {
        if (i % 4 == 0)
            load_four(token.q + key_channel(i), q), load_four(token.k + key_channel(i), k);
        UNROLL
        for (int c = 0; c < TEAM_COLUMNS; c++)
            recalled[c] += k[i % 4] * state[i][c], read[c] += q[i % 4] * state[i][c];
    }
    UNROLL
    for (int c = 0; c < TEAM_COLUMNS; c++) {
        float value = token.v[threadIdx.x / TEAM * TEAM_COLUMNS + c];
        change[c] =
            token.rate * token.k_factor * (value - kept * token.k_factor * warp_sum<TEAM>(recalled[c]));
        out[c] = token.q_factor * (kept * warp_sum<TEAM>(read[c]) + token.q_dot_k * change[c]);
    }
    UNROLL
    for (int i = 0; i < SIZE / TEAM; i++) {
        if (i % 4 == 0)
            load_four(token.k + key_channel(i), k);
        UNROLL
        for (int c = 0; c < TEAM_COLUMNS; c++)
            state[i][c] = kept * state[i][c] + k[i % 4] * change[c];
    }
}

/* Calls visit(the register, its place in memory) for what a lane holds of the state. */
template <int ROWS, typename Visit>
DEVICE_FN void visit_state(float (&state)[ROWS][TEAM_COLUMNS], float *memory, int size, int column,
                           Visit visit) {
    UNROLL
    for (int i = 0; i < ROWS; i++) {
        UNROLL
        for (int c = 0; c < TEAM_COLUMNS; c++)
            if (key_channel(i) < size && column + c < size)
                visit(state[i][c], memory[key_channel(i) * size + column + c]);
    }
}

/* The grid is spans by heads by groups of columns. Heads are padded with zeros to SIZE. */
template <int SIZE> KERNEL(THREADS) scan(const __grid_constant__ delta_work w) {
    await_earlier_kernels();
    staged_token<SIZE> *staged = shared_memory<staged_token<SIZE>>();
    sluice_span span = span_at(w.spans, blockIdx.x);
    int head = blockIdx.y, team = threadIdx.x / TEAM, member = threadIdx.x % TEAM;
    int column = blockIdx.z * BLOCK_COLUMNS + team * TEAM_COLUMNS;
    float *memory = w.state[span.sequence] + (size_t)head * w.size * w.size,
          state[SIZE / TEAM][TEAM_COLUMNS] = {};
    if (span.position)
        visit_state(state, memory, w.size, column, [](float &held, float &kept) { held = kept; });
    for (int first = span.first, end = first + span.count; first < end; first += STAGED_TOKENS<SIZE>) {
        int count = smaller(end - first, STAGED_TOKENS<SIZE>);
        if (warp_index() * (WARP / TEAM) < count)
            stage(w, first + smaller(team, count - 1), head, staged[team]);
        sync_block();
        for (int i = 0; i < count; i++) {
            float out[TEAM_COLUMNS];
            advance(staged[i], state, out);
            if (member < TEAM_COLUMNS && column + member < w.size)
                w.out[first + i][head * w.size + column + member] = member ? out[1] : out[0];
        }
        sync_block();
    }
    visit_state(state, memory, w.size, column, [](float &held, float &kept) { kept = held; });
}

/* A warp for each head of each token. */
KERNEL(THREADS) norm_and_gate(const __grid_constant__ delta_work w) {
    await_earlier_kernels();
    int head = blockIdx.y * (THREADS / WARP) + warp_index();
    if (head >= w.heads)
        return;
    float *out = w.out[blockIdx.x] + head * w.size, squares = 0;
    const float *z = w.z[blockIdx.x] + head * w.size;
    for (int i = lane_index(); i < w.size; i += WARP)
        squares += out[i] * out[i];
    float factor = rsqrtf(warp_sum(squares) / (float)w.size + w.epsilon);
    for (int i = lane_index(); i < w.size; i += WARP)
        out[i] *= factor * w.norm[i] * z[i] * sigmoid(z[i]);
}

bool supports_delta(cuda_device &, const sluice_op &op, uint64_t &, sluice_fault *why_not) {
    return supports_head(op.delta.norm.shape[0], why_not) && supports_heads(op.delta.a.shape[0], why_not);
}

template <int SIZE> static void launch_scan(cuda_device &device, const delta_work &w, uint32_t spans) {
    launch(device, "delta", scan<SIZE>,
           {dim3(spans, w.heads, divide_up(w.size, BLOCK_COLUMNS)), THREADS,
            STAGED_TOKENS<SIZE> * sizeof(staged_token<SIZE>)},
           w);
}

void run_delta(cuda_device &device, const sluice_op &any) {
    const sluice_delta_op &op = any.delta;
    int size = (int)op.norm.shape[0], key_heads = (int)(op.qkv.shape[0] - op.z.shape[0]) / 2 / size;
    delta_work w = {rows_of<const float>(op.qkv),
                    rows_of<const float>(op.a),
                    rows_of<const float>(op.b),
                    rows_of<const float>(op.z),
                    address_of<const float>(op.decay),
                    address_of<const float>(op.a_bias),
                    address_of<const float>(op.norm),
                    rows_of<const int32_t>(op.spans),
                    rows_of(op.state),
                    rows_of(op.out),
                    size,
                    (int)op.a.shape[0],
                    key_heads,
                    op.key_order == SLUICE_KEYS_TILED,
                    op.epsilon};
    (size <= 128 ? launch_scan<128> : launch_scan<LARGEST_HEAD>)(device, w, op.spans.shape[1]);
    launch(device, "delta norm", norm_and_gate,
           {dim3(op.out.shape[1], divide_up(w.heads, THREADS / WARP)), THREADS}, w);
}
