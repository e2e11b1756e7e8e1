// Lists the pairs by expert in `order`, and cuts each expert's into `tiles`: rows of a matrix, a first entry
// of the order and a count, which may be 0. A workgroup takes one expert and needs nothing from the others.
#version 460
#define PARAMETERS sort_parameters
#include "common.glsl"
#include "experts.glsl"

shared uint before, own;

void main() {
    int expert = int(WORKGROUP);
    if (THREAD == 0)
        before = own = 0;
    barrier();
    uint lower = 0;
    for (uint pair = THREAD; pair < p.pairs; pair += THREADS)
        lower += uint(expert_of_pair(p.route, pair) < expert);
    lower = subgroupAdd(lower);
    if (gl_SubgroupInvocationID == 0)
        atomicAdd(before, lower);
    barrier();
    // The order within an expert varies from run to run, but no result depends on it.
    for (uint pair = THREAD; pair < p.pairs; pair += THREADS)
        if (expert_of_pair(p.route, pair) == expert)
            INTEGERS(p.order, 0)[before + atomicAdd(own, 1)] = int(pair);
    barrier();
    // One spare tile for each expert makes room for its remainder.
    int matrix = matrix_of_expert(p.route, expert);
    uint first_tile = before / p.tile + expert, tiles = (before + own) / p.tile + expert + 1 - first_tile;
    for (uint i = THREAD; i < tiles; i += THREADS) {
        Integers tile = Integers(row_of(p.tiles, first_tile + i));
        tile.at[0] = matrix;
        tile.at[1] = int(before + i * p.tile);
        tile.at[2] = matrix < 0 ? 0 : clamp(int(own - i * p.tile), 0, int(p.tile));
    }
}
