// The end of delta: the gated norm of what the scan left in the result.
#version 460
#define PARAMETERS delta_norm_parameters
#include "common.glsl"
#include "heads.glsl"

void main() {
    uint token = own_token(), at = 4 * (own_head() % p.heads * p.size);
    Floats head = Floats(row_of(p.result, token) + at), z = Floats(row_of(p.z, token) + at);
    float factor = inverse_rms(head);
    if (is_spare())
        return;
    for (uint i = gl_SubgroupInvocationID; i < p.size; i += SUBGROUP)
        head.at[i] *= factor * FLOATS(p.norm, 0)[i] * z.at[i] * sigmoid(z.at[i]);
}
