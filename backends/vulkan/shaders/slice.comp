// slice: a thread copies one value.
#version 460
#define PARAMETERS slice_parameters
#include "common.glsl"

void main() {
    uvec2 place = item_and_row(p.width);
    uint i = place.x, token = place.y;
    if (i < p.width)
        INTEGERS(p.result, token)[i] = INTEGERS(p.x, token)[i / p.size * p.period + p.first + i % p.size];
}
