/* The ops that take each token's row alone: norm, combine and slice. */
#include "ops.cuh"

/* A thread loads several values before it stores any, to keep enough loads in flight. */
enum { THREADS = 256, BATCH = 4, BLOCK_COLUMNS = THREADS * BATCH };

static bool supports_width(uint32_t width, sluice_fault *why_not) {
    return divide_up(width, BLOCK_COLUMNS) <= MOST_GRID_ROWS || refuse(why_not, "its rows are too long");
}

static launch_shape blocks_over(const sluice_tensor &out) {
    return {dim3(out.shape[1], divide_up(out.shape[0], BLOCK_COLUMNS)), THREADS};
}

/* Stores value(column) for a thread's columns among BLOCK_COLUMNS from `first` on. */
template <typename Value> DEVICE_FN void store_batch(float *out, int first, int width, Value value) {
    float values[BATCH];
    first += threadIdx.x;
    UNROLL
    for (int i = 0; i < BATCH; i++)
        values[i] = first + i * THREADS < width ? value(first + i * THREADS) : 0;
    UNROLL
    for (int i = 0; i < BATCH; i++)
        if (first + i * THREADS < width)
            out[first + i * THREADS] = values[i];
}

KERNEL(THREADS)
norm_rows(rows<const float> x, const float *weight, rows<float> out, int width, float epsilon) {
    await_earlier_kernels();
    const float *row = x[blockIdx.x];
    float squares = 0;
    for (int first = threadIdx.x; first < width; first += 2 * BLOCK_COLUMNS) {
        UNROLL
        for (int i = 0; i < 2 * BATCH; i++) {
            float value = first + i * THREADS < width ? row[first + i * THREADS] : 0;
            squares += value * value;
        }
    }
    float factor = rsqrtf(block_sum(squares, shared_memory<float>()) / (float)width + epsilon);
    for (int first = 0; first < width; first += BLOCK_COLUMNS)
        store_batch(out[blockIdx.x], first, width, [&](int i) { return row[i] * factor * weight[i]; });
}

bool supports_norm(cuda_device &, const sluice_op &op, uint64_t &, sluice_fault *why_not) {
    return supports_width(op.norm.x.shape[0], why_not);
}

void run_norm(cuda_device &device, const sluice_op &any) {
    const sluice_norm_op &op = any.norm;
    launch(device, "norm", norm_rows, {op.x.shape[1], THREADS, THREADS / WARP * sizeof(float)},
           rows_of<const float>(op.x), address_of<const float>(op.weight), rows_of(op.out),
           (int)op.x.shape[0], op.epsilon);
}

KERNEL(THREADS)
combine_rows(rows<const float> x, rows<const float> gate, bool one_gate, rows<const float> residual,
             rows<float> out, int width, float scale) {
    await_earlier_kernels();
    unsigned token = blockIdx.x;
    store_batch(out[token], blockIdx.y * BLOCK_COLUMNS, width, [&](int i) {
        float value = scale * x[token][i];
        if (gate.data)
            value *= sigmoid(gate[token][one_gate ? 0 : i]);
        return residual.data ? residual[token][i] + value : value;
    });
}

bool supports_combine(cuda_device &, const sluice_op &op, uint64_t &, sluice_fault *why_not) {
    return supports_width(op.combine.out.shape[0], why_not);
}

void run_combine(cuda_device &device, const sluice_op &any) {
    const sluice_combine_op &op = any.combine;
    launch(device, "combine", combine_rows, blocks_over(op.out), rows_of<const float>(op.x),
           rows_of<const float>(op.gate), op.gate.shape[0] == 1, rows_of<const float>(op.residual),
           rows_of(op.out), (int)op.out.shape[0], op.scale);
}

KERNEL(THREADS) slice_rows(rows<const float> x, rows<float> out, int width, int first, int size, int period) {
    await_earlier_kernels();
    store_batch(out[blockIdx.x], blockIdx.y * BLOCK_COLUMNS, width,
                [&](int i) { return x[blockIdx.x][i / size * period + first + i % size]; });
}

bool supports_slice(cuda_device &, const sluice_op &op, uint64_t &, sluice_fault *why_not) {
    return supports_width(op.slice.out.shape[0], why_not);
}

void run_slice(cuda_device &device, const sluice_op &any) {
    const sluice_slice_op &op = any.slice;
    launch(device, "slice", slice_rows, blocks_over(op.out), rows_of<const float>(op.x), rows_of(op.out),
           (int)op.out.shape[0], (int)op.first, (int)op.size, (int)op.period);
}
