/* causal_conv. A thread filters one channel over a tile of tokens. Only a span's first tile needs the state,
 * so that tile also writes it. */
#include "ops.cuh"
#include "spans.cuh"

enum { THREADS = 128, MOST_TAPS = 8, TILE_TOKENS = 16, HISTORY = MOST_TAPS - 1 };

KERNEL(THREADS)
convolve(span_tiles tiles, rows<const float> x, rows<const float> weight, rows<float> states, rows<float> out,
         int channels, int taps) {
    await_earlier_kernels();
    sluice_span span;
    int first = find_tile(tiles, blockIdx.x, &span), channel = blockIdx.y * THREADS + threadIdx.x;
    if (first >= span.count || channel >= channels)
        return;
    rows<float> state = {states[span.sequence] + channel, (size_t)channels};
    auto input = [&](int token) {
        return token >= 0 ? x[span.first + token][channel] : span.position ? *state[token + taps - 1] : 0;
    };
    /* Shorter filters begin with zeros. */
    int unused = MOST_TAPS - taps;
    float filter[MOST_TAPS], inputs[HISTORY + TILE_TOKENS];
    UNROLL
    for (int tap = 0; tap < MOST_TAPS; tap++)
        filter[tap] = tap >= unused ? weight[channel][tap - unused] : 0;
    UNROLL
    for (int i = 0; i < HISTORY + TILE_TOKENS; i++)
        inputs[i] = i >= unused && first + i - HISTORY < span.count ? input(first + i - HISTORY) : 0;
    UNROLL
    for (int i = 0; i < TILE_TOKENS; i++) {
        if (first + i >= span.count)
            break;
        float sum = 0;
        UNROLL
        for (int tap = 0; tap < MOST_TAPS; tap++)
            sum += filter[tap] * inputs[i + tap];
        out[span.first + first + i][channel] = sum * sigmoid(sum);
    }
    for (int row = 0; first == 0 && row < taps - 1; row++)
        *state[row] = input(span.count - (taps - 1) + row);
}

bool supports_causal_conv(cuda_device &, const sluice_op &any, uint64_t &, sluice_fault *why_not) {
    const sluice_causal_conv_op &op = any.causal_conv;
    return (op.weight.shape[0] <= MOST_TAPS && divide_up(op.x.shape[0], THREADS) <= MOST_GRID_ROWS) ||
           refuse(why_not, "it has too many taps or channels");
}

void run_causal_conv(cuda_device &device, const sluice_op &any) {
    const sluice_causal_conv_op &op = any.causal_conv;
    span_tiles tiles = tile_spans(op.spans, op.x.shape[1], 1, TILE_TOKENS);
    launch(device, "causal_conv", convolve, {dim3(tiles.count, divide_up(op.x.shape[0], THREADS)), THREADS},
           tiles, rows_of<const float>(op.x), rows_of<const float>(op.weight), rows_of(op.state),
           rows_of(op.out), (int)op.x.shape[0], (int)op.weight.shape[0]);
}
