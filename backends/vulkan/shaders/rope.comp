// rope: in place, each thread writing only the pairs that it has read.
#version 460
#define PARAMETERS rope_parameters
#include "common.glsl"
#include "heads.glsl"

void main() {
    uint token = own_token(), pairs = p.rotated / 2;
    Floats head = Floats(row_of(p.x, token) + 4 * (own_head() % p.heads * p.size));
    Floats turns = Floats(row_of(p.turns, token)), norm = Floats(row_of(p.norm, 0));
    bool normed = present(p.norm);
    float factor = normed ? inverse_rms(head) : 1;
    if (is_spare())
        return;
    for (uint pair = gl_SubgroupInvocationID; pair < pairs; pair += SUBGROUP) {
        uvec2 at = p.adjacent != 0 ? uvec2(2 * pair, 2 * pair + 1) : uvec2(pair, pair + pairs);
        vec2 x = vec2(head.at[at.x], head.at[at.y]);
        if (normed)
            x *= factor * vec2(norm.at[at.x], norm.at[at.y]);
        float cosine = turns.at[pair], sine = turns.at[pairs + pair];
        head.at[at.x] = x.x * cosine - x.y * sine;
        head.at[at.y] = x.x * sine + x.y * cosine;
    }
    for (uint i = p.rotated + gl_SubgroupInvocationID; normed && i < p.size; i += SUBGROUP)
        head.at[i] *= factor * norm.at[i];
}
