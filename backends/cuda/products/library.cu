/* Products through cuBLAS, which reaches matrix units that mma does not.
 *
 * Weights are decoded to BF16 or E4M3 a slab at a time, just before they are used, so that cuBLAS finds them
 * in L2. Experts are taken one after another, with their exact token counts, for which the host waits. Each
 * adds its part to the output, so the order of the sum is fixed. */
#include "extensions.cuh"
#include "products/paths.cuh"

enum : uint32_t { PADDING = 16, MOST_SLAB_ROWS = 8192 };

struct operand {
    uint8_t *data;
    float *scales; /* of each row, in E4M3 */
};

/* For a piece of the tokens and a slab of the rows. */
struct library_room {
    uint32_t piece_tokens, slab_rows;
    operand x, weights;
    float *result;
    rows<float> gate, up;
    routing routes;
};

static library_room make_room(const sluice_op &op, size_t budget, carver &scratch) {
    bool experts = op.kind == SLUICE_OP_EXPERTS;
    const sluice_tensor &x = experts ? op.experts.x : op.linear.x;
    uint32_t hidden = experts ? round_up(op.experts.gate.shape[1], PADDING) : 0;
    uint32_t depth = larger(round_up(x.shape[0], PADDING), hidden), rows = experts ? depth : 0;
    for (uint32_t i = 0; !experts && i < op.linear.count; i++)
        rows = larger(rows, op.linear.projections[i].weight.shape[1]);
    const size_t row_bytes = depth * sizeof(uint16_t);
    library_room room = {};
    room.slab_rows =
        round_up(smaller(smaller(rows, MOST_SLAB_ROWS), divide_up(budget / 8, row_bytes)), PADDING);
    size_t token_bytes = row_bytes + (2 * (size_t)hidden + room.slab_rows) * sizeof(float);
    room.piece_tokens = round_up(smaller(x.shape[1], divide_up(budget / 2, token_bytes)), PADDING);
    room.x = {scratch.take<uint8_t>(room.piece_tokens * row_bytes), scratch.take<float>(room.piece_tokens)};
    room.weights = {scratch.take<uint8_t>(room.slab_rows * row_bytes), scratch.take<float>(room.slab_rows)};
    room.result = scratch.take<float>((size_t)room.piece_tokens * room.slab_rows);
    room.gate = scratch.take_rows<float>(room.piece_tokens, hidden);
    room.up = scratch.take_rows<float>(room.piece_tokens, hidden);
    if (experts) {
        room.routes = count_routes(op.experts);
        reserve_shares(room.routes, x.shape[1], scratch);
    }
    return room;
}

uint64_t library_scratch_bytes(const cuda_device &device, const sluice_op &op) {
    carver measure = {};
    make_room(op, device.products->scratch_budget, measure);
    return measure.bytes();
}

struct finishing {
    rows<const float> result;
    const float *row_scales, *token_scales; /* optional */
    const member *members;                  /* optional: their tokens, and weights, in `residual` and `out` */
    const float *bias;
    rows<const float> residual;
    rows<float> out;
    uint32_t width;
};

KERNEL(ROW_THREADS) finish_row(const __grid_constant__ finishing f) {
    await_earlier_kernels();
    const member m = f.members ? f.members[blockIdx.x] : member{0, blockIdx.x, 1};
    const float token_scale = f.token_scales ? f.token_scales[blockIdx.x] : 1;
    for (uint32_t first = threadIdx.x * 4; first < f.width; first += blockDim.x * 4) {
        auto four = [&](const float *row, float otherwise) {
            return row ? load_four(row, first, f.width)
                       : make_float4(otherwise, otherwise, otherwise, otherwise);
        };
        float4 sum = four(f.result[blockIdx.x], 0), scale = four(f.row_scales, 1), bias = four(f.bias, 0);
        float4 residual = four(f.residual.data ? f.residual[m.token] : nullptr, 0);
#define FINISHED(i) (residual.i + m.weight * (sum.i * scale.i * token_scale + bias.i))
        store_four(f.out[m.token], first, f.width,
                   make_float4(FINISHED(x), FINISHED(y), FINISHED(z), FINISHED(w)));
#undef FINISHED
    }
}

template <typename T> static rows<T> moved(rows<T> r, size_t first_row, size_t first_column) {
    return {r.data ? r[first_row] + first_column : nullptr, r.stride};
}

template <typename T> static bool suits_cublas(rows<T> r) {
    return ((uintptr_t)r.data | r.stride * sizeof(T)) % 16 == 0;
}

/* The steps of one op. After a refusal from cuBLAS they do nothing. */
struct library_run {
    cuda_device &device;
    sluice_fault *fault;
    library_room room;
    element type;
    bool ok = true;
    uint32_t width = 0, tokens = 0; /* of what room.x holds */

    void convert(matrix from, uint32_t count, const member *members, operand to) const {
        uint32_t depth = round_up(width, PADDING);
        decode(device, {from,
                        width,
                        count,
                        {},
                        members,
                        type,
                        {to.data, (size_t)depth * (type == ELEMENT_BF16 ? 2 : 1)},
                        depth,
                        round_up(count, PADDING),
                        to.scales});
    }

    void take_input(rows<const float> x, uint32_t x_width, uint32_t count, const member *members) {
        width = x_width, tokens = count;
        convert({(const uint8_t *)x.data, 0, (uint32_t)(x.stride * sizeof(float)), FORMAT_F32, count}, count,
                members, room.x);
    }

    /* Where nothing remains to be scaled, scattered or added but the residual, cuBLAS writes the output. */
    void multiply_slab(const part &of, const member *members) {
        const matrix &w = of.weight;
        const bool scaled = type == ELEMENT_E4M3;
        const uint32_t depth = round_up(width, PADDING), padded_rows = round_up(w.rows, PADDING);
        cublas_product p = {scaled ? BLAS_E4M3 : BLAS_BF16,
                            padded_rows,
                            round_up(tokens, PADDING),
                            depth,
                            room.weights.data,
                            room.x.data,
                            depth,
                            depth,
                            {},
                            {room.result, padded_rows}};
        if (!scaled && w.format == FORMAT_BF16 && alignment_of(w) == 16 && depth == width &&
            padded_rows == w.rows)
            p.weights = w.data, p.weights_stride = w.row_stride / 2;
        else
            convert(w, w.rows, nullptr, room.weights);
        bool direct = !scaled && !members && !of.bias.data && padded_rows == w.rows && suits_cublas(of.out) &&
                      suits_cublas(of.residual);
        if (direct)
            p.tokens = tokens, p.addend = of.residual, p.out = of.out;
        ok = cublas_multiply(device, device.products->library, p, fault);
        if (ok && !direct)
            launch(device, "finish_row", finish_row, block_for_each_row(w.rows, tokens),
                   finishing{{room.result, padded_rows},
                             scaled ? room.weights.scales : nullptr,
                             scaled ? room.x.scales : nullptr,
                             members,
                             of.bias.data,
                             of.residual,
                             of.out,
                             w.rows});
    }

    /* Its results go to the members' tokens or, without members, to the rows from `first_token` on. */
    void multiply(const part &of, uint32_t matrix_index, uint32_t first_token, const member *members) {
        for (uint32_t first = 0; ok && first < of.weight.rows; first += room.slab_rows) {
            part slab = {of.weight, moved(of.bias, matrix_index, first),
                         moved(of.residual, first_token, first), moved(of.out, first_token, first)};
            slab.weight.data = of.weight.row(first, matrix_index);
            slab.weight.rows = smaller(of.weight.rows - first, room.slab_rows);
            multiply_slab(slab, members);
        }
    }

    /* Without members the share counts tokens, and the residual is added. With them `out` is added to. */
    void feed_forward(const sluice_experts_op &op, const share &s, const member *members) {
        const uint32_t hidden = op.gate.shape[1];
        part down = expert_part(op.down, op.down_bias, rows_of(op.out));
        down.residual = rows_of<const float>(members ? op.out : op.residual);
        for (uint32_t first = s.first; ok && first < s.first + s.count; first += room.piece_tokens) {
            uint32_t count = smaller(s.first + s.count - first, room.piece_tokens),
                     first_token = members ? 0 : first;
            const member *piece = members ? members + first : nullptr;
            take_input(moved(rows_of<const float>(op.x), first_token, 0), op.x.shape[0], count, piece);
            multiply(expert_part(op.gate, op.gate_bias, room.gate), s.matrix, 0, nullptr);
            multiply(expert_part(op.up, op.up_bias, room.up), s.matrix, 0, nullptr);
            activate_rows(device, op.activation, room.gate, room.up, hidden, count);
            take_input({room.gate.data, room.gate.stride}, hidden, count, nullptr);
            multiply(down, s.matrix, first_token, piece);
        }
    }
};

static library_run begin(cuda_device &device, const sluice_op &op, sluice_fault *fault) {
    carver scratch = carve(op);
    return {device, fault, make_room(op, device.products->scratch_budget, scratch),
            device.products->operands};
}

bool linear_through_library(cuda_device &device, const sluice_op &any, sluice_fault *fault) {
    const sluice_linear_op &op = any.linear;
    library_run run = begin(device, any, fault);
    for (uint32_t first = 0; run.ok && first < op.x.shape[1]; first += run.room.piece_tokens) {
        run.take_input(moved(rows_of<const float>(op.x), first, 0), op.x.shape[0],
                       smaller(op.x.shape[1] - first, run.room.piece_tokens), nullptr);
        for (uint32_t i = 0; i < op.count; i++)
            run.multiply(part_of(op.projections[i]), 0, first, nullptr);
    }
    return run.ok;
}

static bool download_shares(cuda_device &device, const share *shares, uint32_t count, sluice_fault *fault) {
    if (check(device,
              cudaMemcpyAsync(device.products->downloaded, shares, count * sizeof(share), cudaMemcpyDefault,
                              device.stream),
              "reading the experts' counts"))
        check(device, cudaStreamSynchronize(device.stream), "reading the experts' counts");
    return healthy(device, fault);
}

bool experts_through_library(cuda_device &device, const sluice_op &any, sluice_fault *fault) {
    const sluice_experts_op &op = any.experts;
    library_run run = begin(device, any, fault);
    if (!sluice_present(&op.ids)) {
        run.feed_forward(op, {0, 0, op.x.shape[1]}, nullptr);
        return run.ok;
    }
    routing &r = run.room.routes;
    find_routes(op, r);
    /* With tiles larger than the batch, each expert has one share. */
    sort_pairs(device, r, op.x.shape[1], round_up(op.x.shape[1] * r.used + 1, PADDING));
    sum_pairs(device, op, r, {});
    for (uint32_t first = 0; run.ok && first < r.share_count; first += SHARES_PER_DOWNLOAD) {
        uint32_t count = smaller(r.share_count - first, SHARES_PER_DOWNLOAD);
        run.ok = download_shares(device, r.shares + first, count, fault);
        for (uint32_t i = 0; run.ok && i < count; i++)
            run.feed_forward(op, device.products->downloaded[i], r.members);
    }
    return run.ok;
}
