// norm: a workgroup takes a token.
#version 460
#define PARAMETERS norm_parameters
#include "common.glsl"

shared float partial_sums[SUBGROUPS];

void main() {
    address x = row_of(p.x, WORKGROUP), weight = row_of(p.weight, 0);
    Floats result = Floats(row_of(p.result, WORKGROUP));
    float squares = 0;
    for (uint i = 4 * THREAD; i < p.width; i += 4 * THREADS) {
        vec4 four = four_floats(x, i, p.width);
        squares += dot(four, four);
    }
    squares = subgroupAdd(squares);
    if (gl_SubgroupInvocationID == 0)
        partial_sums[gl_SubgroupID] = squares;
    barrier();
    squares = 0;
    UNROLLED for (uint s = 0; s < SUBGROUPS; s++)
        squares += partial_sums[s];
    float factor = inversesqrt(squares / p.width + p.epsilon);
    for (uint i = 4 * THREAD; i < p.width; i += 4 * THREADS)
        put_four(result, i, p.width, four_floats(x, i, p.width) * factor * four_floats(weight, i, p.width));
}
