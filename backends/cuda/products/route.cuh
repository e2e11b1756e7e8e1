/* Picking one token's experts with one warp, for the route op and for the product that it is fused into. */
#ifndef SLUICE_CUDA_ROUTE_CUH
#define SLUICE_CUDA_ROUTE_CUH

#include "products/product.cuh"

route_job route_job_of(const sluice_route_op &op);

/* Another block may have written it. A NaN counts as the lowest value. */
DEVICE_FN float read_logit(const route_job &job, uint32_t token, uint32_t expert) {
    return fmaxf(load_coherent(job.logits[token] + expert), -INFINITY);
}

/* Larger for a better expert, and 0 past the last. Adding 0 makes -0 tie with 0. */
DEVICE_FN uint32_t route_key(const route_job &job, uint32_t token, uint32_t expert) {
    float score = read_logit(job, token, smaller(expert, job.experts - 1));
    if (job.bias)
        score = fmaxf(sigmoid(score) + job.bias[smaller(expert, job.experts - 1)], -INFINITY);
    uint32_t bits = __float_as_uint(score + 0.0f);
    return expert >= job.experts ? 0 : bits >> 31 ? ~bits : bits | 1u << 31;
}

struct ranked {
    uint32_t key, expert;
    __device__ bool beats(ranked other) const {
        return key > other.key || (key == other.key && expert < other.expert);
    }
};

/* Each round finds the best expert that the last round's beats. The keys of the first KEPT * 32 experts stay
 * in registers. */
template <uint32_t KEPT> DEVICE_FN void pick_experts(const route_job &job, uint32_t token) {
    uint32_t lane = lane_index(), keys[KEPT];
    UNROLL
    for (uint32_t i = 0; i < KEPT; i++)
        keys[i] = route_key(job, token, i * WARP + lane);
    ranked last = {~0u, 0};
    for (uint32_t place = 0; place < job.used; place++) {
        ranked best = {0, 0};
        auto consider = [&](ranked next) { best = last.beats(next) && next.key > best.key ? next : best; };
        UNROLL
        for (uint32_t i = 0; i < KEPT; i++)
            consider({keys[i], i * WARP + lane});
        NO_UNROLL
        for (uint32_t expert = KEPT * WARP + lane; expert < job.experts; expert += WARP)
            consider({route_key(job, token, expert), expert});
        last.key = warp_largest(best.key);
        last.expert = ~warp_largest(best.key == last.key ? ~best.expert : 0);
        if (place % WARP == lane)
            job.ids[token][place] = (int32_t)last.expert;
    }
}

DEVICE_FN void route_token(const route_job &job, uint32_t token) {
    if (job.experts <= 4 * WARP)
        pick_experts<4>(job, token);
    else
        pick_experts<16>(job, token);
    /* Each lane reads back only the places that it wrote. The first has the largest logit of a softmax. */
    auto picked = [&](uint32_t place) { return read_logit(job, token, job.ids[token][place]); };
    float first = (uint32_t)lane_index() < job.used ? picked(lane_index()) : 0, top = shuffle(first, 0),
          sum = 0;
    auto weight = [&](uint32_t place) {
        float logit = place < WARP ? first : picked(place);
        return job.gating != SLUICE_GATING_SOFTMAX ? sigmoid(logit) : logit == top ? 1 : expf(logit - top);
    };
    for (uint32_t place = lane_index(); place < job.used; place += WARP)
        sum += weight(place);
    sum = job.gating == SLUICE_GATING_RAW_SIGMOID ? 1 : fmaxf(warp_sum(sum), 0x1p-14f);
    for (uint32_t place = lane_index(); place < job.used; place += WARP)
        job.weights[token][place] = weight(place) / sum;
}

#endif
