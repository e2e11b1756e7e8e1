/* The kernels that turn each token's experts into each expert's tokens. */
#include "products/shares.cuh"

enum : uint32_t { LISTING_THREADS = 256, SORTING_THREADS = 512, TOKEN_GRAIN = 16 };

KERNEL(LISTING_THREADS) list_pairs(const __grid_constant__ routing r, uint32_t pairs) {
    await_earlier_kernels();
    group_pairs(r, pairs, r.members, r.shares, shared_memory<int32_t>());
}

/* An expert whose members start at `first` has the shares from this one on. That always leaves it enough, and
 * needs no sum over the other experts. */
SHARED_FN uint32_t first_share(uint32_t expert, uint32_t first, uint32_t tile_tokens) {
    return first / tile_tokens + expert;
}

/* Equal tiles, so that none is left nearly empty. */
DEVICE_FN void cut_tiles(const routing &r, int32_t matrix, uint32_t first, uint32_t count,
                         uint32_t tile_tokens) {
    uint32_t begin = first_share(blockIdx.x, first, tile_tokens);
    uint32_t end = first_share(blockIdx.x + 1, first + count, tile_tokens);
    if (matrix < 0)
        count = 0;
    uint32_t size = round_up(divide_up(count, larger(divide_up(count, tile_tokens), 1)), TOKEN_GRAIN);
    for (uint32_t tile = threadIdx.x; tile < end - begin; tile += blockDim.x) {
        uint32_t skipped = smaller(tile * size, count);
        r.shares[begin + tile] = {(uint32_t)matrix, first + skipped, smaller(count - skipped, size)};
    }
}

/* A block for each expert. The order of its members varies, but no result depends on a member's place. */
KERNEL(SORTING_THREADS)
sort_expert(const __grid_constant__ routing r, uint32_t tokens, uint32_t tile_tokens) {
    enum { BEFORE, OWN, PLACED, TALLIES };
    uint32_t *tallies = shared_memory<uint32_t>(), before = 0, own = 0;
    int32_t expert = (int32_t)blockIdx.x;
    if (threadIdx.x < TALLIES)
        tallies[threadIdx.x] = 0;
    await_earlier_kernels();
    sync_block();
    for (uint32_t token = threadIdx.x; token < tokens; token += blockDim.x)
        for (uint32_t place = 0; place < r.used; place++) {
            before += r.ids[token][place] < expert;
            own += r.ids[token][place] == expert;
        }
    before = warp_sum(before), own = warp_sum(own);
    if (lane_index() == 0)
        atomicAdd(&tallies[BEFORE], before), atomicAdd(&tallies[OWN], own);
    sync_block();
    int32_t matrix = matrix_of_expert(r, expert);
    cut_tiles(r, matrix, tallies[BEFORE], tallies[OWN], tile_tokens);
    for (uint32_t token = threadIdx.x; matrix >= 0 && token < tokens; token += blockDim.x) {
        uint32_t found = r.used;
        for (uint32_t place = 0; place < r.used; place++)
            found = r.ids[token][place] == expert ? place : found;
        if (found < r.used)
            r.members[tallies[BEFORE] + atomicAdd(&tallies[PLACED], 1u)] = {token * r.used + found, token,
                                                                            r.weights[token][found]};
    }
}

void reserve_shares(routing &r, uint32_t tokens, carver &scratch) {
    r.members = scratch.take<member>(tokens * r.used);
    r.shares = scratch.take<share>(first_share(r.experts, tokens * r.used, FEWEST_TILE_TOKENS));
}

void list_shares(cuda_device &device, routing &r, uint32_t tokens) {
    uint32_t pairs = tokens * r.used;
    r.share_count = smaller(pairs, r.experts);
    if (pairs <= PAIRS_LISTED_BY_EACH_BLOCK)
        r.members = nullptr, r.shares = nullptr;
    else
        launch(device, "list_pairs", list_pairs,
               {1, LISTING_THREADS, grouping_words(pairs) * sizeof(int32_t)}, r, pairs);
}

void sort_pairs(cuda_device &device, routing &r, uint32_t tokens, uint32_t tile_tokens) {
    r.share_count = first_share(r.experts, tokens * r.used, tile_tokens);
    unsigned threads = smaller(round_up(tokens, WARP), SORTING_THREADS);
    launch(device, "sort_expert", sort_expert, {r.experts, threads, 3 * sizeof(uint32_t)}, r, tokens,
           tile_tokens);
}
