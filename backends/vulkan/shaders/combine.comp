// combine: a thread takes one value, so the result may be the residual.
#version 460
#define PARAMETERS combine_parameters
#include "common.glsl"

void main() {
    uvec2 place = item_and_row(p.width);
    uint i = place.x, token = place.y;
    if (i >= p.width)
        return;
    float term = p.scale * FLOATS(p.x, token)[i];
    if (present(p.gate))
        term *= sigmoid(FLOATS(p.gate, token)[i * p.gate_step]);
    FLOATS(p.result, token)[i] = term + addend(p.residual, token, i);
}
