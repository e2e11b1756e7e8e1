/* Grouping the few pairs of a thin product by expert. */
#ifndef SLUICE_CUDA_SHARES_CUH
#define SLUICE_CUDA_SHARES_CUH

#include "products/product.cuh"

/* The work grows as the square of the pairs. Up to this many, repeating it in each block beats a launch. */
enum : uint32_t { PAIRS_LISTED_BY_EACH_BLOCK = 40 };

/* Of shared memory, for group_pairs. */
SHARED_FN uint32_t grouping_words(uint32_t pairs) {
    return 2 * pairs;
}

/* By the whole block: lists the members in order of expert, and a share for each expert that is present and
 * picked, followed by empty ones up to r.share_count. Ends with a barrier. */
DEVICE_FN void group_pairs(const routing &r, uint32_t pairs, member *members, share *shares, int32_t *work) {
    int32_t *experts = work, *leads = work + pairs; /* a matrix for an expert's first pair, otherwise -1 */
    for (uint32_t pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
        int32_t expert = r.ids[pair / r.used][pair % r.used];
        experts[pair] = expert;
        leads[pair] = matrix_of_expert(r, expert);
        if (pair < r.share_count)
            shares[pair].count = 0;
    }
    sync_block();
    for (uint32_t pair = threadIdx.x; pair < pairs; pair += blockDim.x)
        for (uint32_t other = 0; other < pair / r.used * r.used; other++)
            if (experts[other] == experts[pair])
                leads[pair] = -1;
    sync_block();
    for (uint32_t pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
        uint32_t token = pair / r.used, rank = 0, count = 0, leaders_before = 0;
        float weight = r.weights[token][pair % r.used];
        int32_t expert = experts[pair];
        for (uint32_t other = 0; other < pairs; other++) {
            rank += experts[other] < expert || (experts[other] == expert && other < pair);
            count += experts[other] == expert;
            leaders_before += other < pair && leads[other] >= 0;
        }
        members[rank] = {pair, token, weight};
        if (leads[pair] >= 0)
            shares[leaders_before] = {(uint32_t)leads[pair], rank, count};
    }
    sync_block();
}

#endif
