// Joins the splits of attention. A workgroup takes one head of one token.
#version 460
#define PARAMETERS merge_parameters
#include "common.glsl"

shared vec2 splits[MOST_SPLITS]; // the top score and the total

void main() {
    uint first = WORKGROUP * p.splits;
    for (uint s = THREAD; s < p.splits; s += THREADS)
        splits[s] = vec2(FLOATS(p.partial, first + s)[p.size], FLOATS(p.partial, first + s)[p.size + 1]);
    barrier();
    float top = splits[0].x;
    uint used = 1;
    for (; used < p.splits && splits[used].y != 0; used++)
        top = max(top, splits[used].x);
    address rows = row_of(p.partial, first);
    for (uint i = THREAD; i < p.size; i += THREADS) {
        vec2 sums = vec2(0);
        // Eight at a time, so that their reads are under way together.
        for (uint eight = 0; eight < used; eight += 8)
            UNROLLED for (uint k = 0; k < 8; k++) {
                uint s = min(eight + k, used - 1);
                float weight = eight + k < used ? exp2(splits[s].x - top) : 0;
                sums += weight * vec2(Floats(rows + s * p.partial.stride).at[i], splits[s].y);
            }
        FLOATS(p.result, WORKGROUP / p.heads)[WORKGROUP % p.heads * p.size + i] = sums.x / sums.y;
    }
}
