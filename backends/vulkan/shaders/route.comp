// route: a workgroup of one subgroup takes a token, and finds its experts one after another.
#version 460
#define PARAMETERS route_parameters
#include "common.glsl"

const uint KEPT = 1024;
shared uint kept_ranks[KEPT];

// NaN counts as minus infinity. Bits are compared, since a compiler may assume that there is no NaN.
float logit_of(uint expert) {
    uint bits = Words(row_of(p.logits, WORKGROUP)).at[expert];
    return uintBitsToFloat((bits & 0x7fffffff) > 0x7f800000 ? 0xff800000 : bits);
}

// Rises with the score, and is the same for both zeros.
uint rank_of(uint expert) {
    float logit = logit_of(expert);
    uint bits = floatBitsToUint(present(p.bias) ? sigmoid(logit) + FLOATS(p.bias, 0)[expert] : logit);
    return bits >= 0x80000000 ? -bits : bits | 0x80000000;
}

// The best rank and expert of those that come after the last.
uvec2 next_best(uvec2 last, bool first) {
    uvec2 best = uvec2(0, ~0u);
    for (uint expert = THREAD; expert < p.experts; expert += THREADS) {
        uint rank = first || expert >= KEPT ? rank_of(expert) : kept_ranks[expert];
        if (first && expert < KEPT)
            kept_ranks[expert] = rank;
        if (rank > best.x && (first || rank < last.x || rank == last.x && expert > last.y))
            best = uvec2(rank, expert);
    }
    uint rank = subgroupMax(best.x);
    return uvec2(rank, subgroupMin(best.x == rank ? best.y : ~0u));
}

void main() {
    Words ids = Words(row_of(p.ids, WORKGROUP));
    Floats weights = Floats(row_of(p.weights, WORKGROUP));
    uvec2 pick = uvec2(0);
    uint best = 0;
    // Each place belongs to one thread, which alone reads it again.
    for (uint place = 0; place < p.used; place++) {
        pick = next_best(pick, place == 0);
        best = place == 0 ? pick.y : best;
        if (place % THREADS == THREAD)
            ids.at[place] = pick.y;
    }
    float top = logit_of(best), total = 0;
    for (uint place = THREAD; place < p.used; place += THREADS) {
        float logit = logit_of(ids.at[place]);
        total += weights.at[place] = p.softmax != 0 ? exp(max(logit - top, -200)) : sigmoid(logit);
    }
    total = max(subgroupAdd(total), 1.0 / 16384);
    for (uint place = THREAD; p.divided != 0 && place < p.used; place += THREADS)
        weights.at[place] /= total;
}
