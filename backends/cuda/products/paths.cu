/* The device's variants, and the timing that chooses a path for each shape. */
#include "extensions.cuh"
#include "ops.cuh"
#include "products/paths.cuh"

#include <initializer_list>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum library_use { NEVER, IF_FASTER, ALWAYS };

struct variant {
    const char *name;
    library_use use;
    element operands;
};

static const variant variants[] = {{"auto", IF_FASTER, ELEMENT_BF16},
                                   {"mma", NEVER, ELEMENT_F32},
                                   {"cublas", ALWAYS, ELEMENT_BF16},
                                   {"fp8", IF_FASTER, ELEMENT_E4M3},
                                   {"cublas-fp8", ALWAYS, ELEMENT_E4M3}};

enum { FIRST_BF16_ARCH = 80, FIRST_E4M3_ARCH = 89 };

static const size_t MOST_SCRATCH_BYTES = 512 << 20;
/* Below this many multiplications for each matrix, the library's extra launches cost more than the product.
 */
static const double LEAST_TIMED_PRODUCTS = 1 << 27;
/* It must win clearly, so that noise seldom decides. */
static const float WINNING_SHARE = 0.9f;

const char *product_variants(int arch) {
    return arch < FIRST_BF16_ARCH || !cublas_is_installed() ? "auto,mma"
           : arch < FIRST_E4M3_ARCH                         ? "auto,mma,cublas"
                                                            : "auto,mma,cublas,fp8,cublas-fp8";
}

static bool open_library(cuda_device &device, product_state &state, sluice_fault *fault) {
    if (device.arch < (state.operands == ELEMENT_E4M3 ? FIRST_E4M3_ARCH : FIRST_BF16_ARCH))
        return refuse(fault, "the kernels called %s need a newer GPU, or a build for this one",
                      state.variant->name);
    return (cublas_is_installed() || refuse(fault, "cuBLAS is not installed")) &&
           cublas_open(state.library, fault) &&
           attempt(cudaMallocHost((void **)&state.downloaded, SHARES_PER_DOWNLOAD * sizeof(share)),
                   "allocating", fault) &&
           attempt(cudaEventCreate(&state.started), "making an event", fault) &&
           attempt(cudaEventCreate(&state.ended), "making an event", fault);
}

bool open_products(cuda_device &device, const char *name, sluice_fault *fault) {
    product_state *state = device.products = (product_state *)calloc(1, sizeof *state);
    if (!state)
        return refuse(fault, "out of host memory");
    size_t free_bytes, total_bytes;
    if (!attempt(cudaMemGetInfo(&free_bytes, &total_bytes), "measuring memory", fault))
        return false;
    state->scratch_budget = smaller(total_bytes / 32, MOST_SCRATCH_BYTES);
    for (const variant &v : variants)
        if (name ? !strcmp(name, v.name) : &v == variants)
            state->variant = &v, state->operands = v.operands;
    if (!state->variant)
        return refuse(fault, "it has no kernels called %s", name);
    if (state->variant != variants)
        return state->variant->use == NEVER || open_library(device, *state, fault);
    sluice_fault why;
    if (!open_library(device, *state, &why)) {
        cublas_close(state->library);
        device.host->log(device.host, 0, why.message);
    }
    return true;
}

void close_products(cuda_device &device) {
    product_state *state = device.products;
    if (!state)
        return;
    cublas_close(state->library);
    if (state->downloaded)
        cudaFreeHost(state->downloaded);
    for (cudaEvent_t event : {state->started, state->ended})
        if (event)
            cudaEventDestroy(event);
    free(state);
}

/* Returns how many there are. */
static uint32_t list_weights(const sluice_op &op, const sluice_tensor *(&weights)[SLUICE_MAX_PROJECTIONS]) {
    if (op.kind == SLUICE_OP_EXPERTS) {
        weights[0] = &op.experts.gate, weights[1] = &op.experts.up, weights[2] = &op.experts.down;
        return 3;
    }
    for (uint32_t i = 0; i < op.linear.count; i++)
        weights[i] = &op.linear.projections[i].weight;
    return op.linear.count;
}

static uint32_t tokens_of(const sluice_op &op) {
    return (op.kind == SLUICE_OP_EXPERTS ? op.experts.x : op.linear.x).shape[1];
}

static routing routes_of(const sluice_op &op) {
    return count_routes(op.kind == SLUICE_OP_EXPERTS ? op.experts : sluice_experts_op{});
}

static bool has_slots(const sluice_op &op) {
    return op.kind == SLUICE_OP_EXPERTS && sluice_present(&op.experts.slots);
}

/* F32 matrices alone, as routers are, keep their precision. Where experts have slots the host has uploads and
 * experts of its own to attend to, so it waits for the library only if tiles.cu cannot take the format. */
bool may_use_library(const cuda_device &device, const sluice_op &op) {
    const sluice_tensor *weights[SLUICE_MAX_PROJECTIONS];
    const bool forced = device.products->variant->use == ALWAYS;
    double size = 0;
    for (uint32_t i = list_weights(op, weights); i--;)
        if (weights[i]->format != FORMAT_F32 &&
            (forced || !has_slots(op) || is_float_format(weights[i]->format)))
            size += (double)weights[i]->shape[0] * weights[i]->shape[1];
    routing r = routes_of(op);
    return device.products->library.handle && tokens_of(op) > THIN_TOKENS && size &&
           (forced || size * tokens_of(op) * r.used / r.experts >= LEAST_TIMED_PRODUCTS);
}

static uint32_t significant_bits(void *handle, const sluice_op *op) {
    const cuda_device &device = *(const cuda_device *)handle;
    if ((op->kind != SLUICE_OP_LINEAR && op->kind != SLUICE_OP_EXPERTS) || !may_use_library(device, *op))
        return 0;
    return device.products->operands == ELEMENT_E4M3 ? 4 : 8;
}

const sluice_rounding_table rounding_table = {sizeof rounding_table, significant_bits};

/* Token counts within a factor of two share a timing. */
static void describe_shape(const sluice_op &op, char *text, size_t size) {
    const sluice_tensor *weights[SLUICE_MAX_PROJECTIONS];
    routing r = routes_of(op);
    size_t length =
        snprintf(text, size, "op %u, 2^%d tokens, %u of %u%s", op.kind, ilogb(tokens_of(op) - 1) + 1, r.used,
                 r.experts, has_slots(op) ? " in slots" : "");
    for (uint32_t i = 0, count = list_weights(op, weights); i < count && length < size; i++)
        length += snprintf(text + length, size - length, ", %u:%ux%u", weights[i]->format,
                           weights[i]->shape[0], weights[i]->shape[1]);
}

/* An op's outputs do not overlap its inputs, so it can be timed on its real operands by running it again. The
 * first run loads kernels. */
template <typename Run> static float time_path(cuda_device &device, Run run) {
    const product_state &state = *device.products;
    float milliseconds;
    bool ok = run() && check(device, cudaEventRecord(state.started, device.stream), "timing") && run() &&
              check(device, cudaEventRecord(state.ended, device.stream), "timing") &&
              check(device, cudaEventSynchronize(state.ended), "timing") &&
              check(device, cudaEventElapsedTime(&milliseconds, state.started, state.ended), "timing");
    return ok ? milliseconds : INFINITY;
}

/* The last values of the op's last output, without their residual. */
struct sample {
    static constexpr uint32_t MOST_VALUES = 512;
    static_assert(2 * MOST_VALUES * sizeof(float) <= SHARES_PER_DOWNLOAD * sizeof(share));
    float values[MOST_VALUES];
};

static sample take_sample(cuda_device &device, const sluice_op &op) {
    const bool experts = op.kind == SLUICE_OP_EXPERTS;
    const sluice_projection *last = experts ? nullptr : &op.linear.projections[op.linear.count - 1];
    const sluice_tensor &out = experts ? op.experts.out : last->out,
                        &residual = experts ? op.experts.residual : last->residual;
    const uint32_t count = smaller(out.shape[0], sample::MOST_VALUES);
    float *pinned = (float *)device.products->downloaded;
    auto download = [&](const sluice_tensor &from, float *to) {
        const float *row = rows_of(from)[from.shape[1] - 1];
        return check(device,
                     cudaMemcpyAsync(to, row + from.shape[0] - count, count * sizeof(float),
                                     cudaMemcpyDefault, device.stream),
                     "timing");
    };
    sample taken = {};
    if (download(out, pinned) && (!sluice_present(&residual) || download(residual, pinned + count)) &&
        check(device, cudaStreamSynchronize(device.stream), "timing"))
        for (uint32_t i = 0; i < count; i++)
            taken.values[i] = pinned[i] - (sluice_present(&residual) ? pinned[count + i] : 0);
    return taken;
}

/* The check on first use is too small to reach the library. Even E4M3 stays well within a quarter. */
static bool agree(const sample &own, const sample &library) {
    double size = 0, difference = 0;
    for (uint32_t i = 0; i < sample::MOST_VALUES; i++) {
        size += pow(own.values[i], 2);
        difference += pow(own.values[i] - library.values[i], 2);
    }
    return difference <= size / 16;
}

static bool library_is_faster(cuda_device &device, const sluice_op &op, const char *shape, own_path *own,
                              library_path *library) {
    char key[384], line[384];
    uint8_t faster;
    snprintf(key, sizeof key, "cuda product path 1; %s; %s; %s", device.signature,
             device.products->variant->name, shape);
    if (device.host->recall(device.host, key, &faster, sizeof faster) == sizeof faster)
        return faster;
    sluice_fault why = {};
    float own_time = time_path(device, [&] { return own(device, op), true; });
    const sample expected = take_sample(device, op);
    float library_time = time_path(device, [&] { return library(device, op, &why); });
    if (!*why.message && !agree(expected, take_sample(device, op))) {
        refuse(&why, "(its results differ)");
        library_time = INFINITY;
    }
    faster = library_time < WINNING_SHARE * own_time;
    snprintf(line, sizeof line, "%s: %.3f ms with mma, %.3f ms with cuBLAS %.160s", shape, own_time,
             library_time, why.message);
    device.host->log(device.host, 0, line);
    if (!*device.failure.message)
        device.host->remember(device.host, key, &faster, sizeof faster);
    return faster;
}

static bool choose_library(cuda_device &device, const sluice_op &op, own_path *own, library_path *library) {
    product_state &state = *device.products;
    choice made = {};
    describe_shape(op, made.shape, sizeof made.shape);
    for (const choice &kept : state.choices)
        if (!strcmp(kept.shape, made.shape))
            return kept.library;
    made.library = library_is_faster(device, op, made.shape, own, library);
    state.choices[state.choices_made++ % KEPT_CHOICES] = made;
    return made.library;
}

void run_faster_path(cuda_device &device, const sluice_op &op, own_path *own, library_path *library) {
    sluice_fault why;
    if (device.recording || !may_use_library(device, op))
        return own(device, op);
    if (device.products->variant->use == ALWAYS) {
        if (!library(device, op, &why) && !*device.failure.message)
            device.failure = why;
    } else if (!choose_library(device, op, own, library) || !library(device, op, &why)) {
        own(device, op);
    }
}
