// Adds up the results of each token's experts, with their weights and in the order of their places.
#version 460
#define PARAMETERS sum_parameters
#include "common.glsl"
#include "experts.glsl"

void main() {
    uvec2 place = item_and_row(how_many(p.width, 4));
    uint i = 4 * place.x, token = place.y;
    if (i >= p.width)
        return;
    vec4 sum = vec4(0);
    for (uint k = 0, pair = token * p.route.used; k < p.route.used; k++, pair++)
        if (!present(p.route.slots) || matrix_of_pair(p.route, pair) >= 0)
            sum += FLOATS(p.weights, token)[k] * four_floats(row_of(p.x, pair), i, p.width);
    if (present(p.residual))
        sum += four_floats(row_of(p.residual, token), i, p.width);
    put_four(Floats(row_of(p.result, token)), i, p.width, sum);
}
