// The product of float weights and many tokens, in F32.
#version 460
#define PARAMETERS tile_parameters
#include "common.glsl"
#include "formats.glsl"
#include "tile.glsl"
#include "tile_registers.glsl"

const uint QUADS = 4; // of floats, of each row at a time; one more keeps neighbouring rows in different banks
shared vec4 weights[TILE][QUADS + 1], inputs[TILE][QUADS + 1];

void main() {
    if (!find_tile())
        return;
    clear_sums();
    address x = row_of(p.x, input_row);
    for (uint first = 0; first < p.width; first += 4 * QUADS) {
        UNROLLED for (uint n = 0; n < QUADS / 2; n++) {
            uint quad = 2 * n + THREAD % 2;
            weights[THREAD / 2][quad] = four_float_weights(weight_row, first + 4 * quad, p.width);
            inputs[THREAD / 2][quad] = four_floats(x, first + 4 * quad, p.width);
        }
        barrier();
        ROLLED for (uint quad = 0; quad < QUADS; quad++) {
            mat4 rows;
            UNROLLED for (uint i = 0; i < OWN_ROWS; i++)
                rows[i] = weights[own_row(i)][quad];
            UNROLLED for (uint j = 0; j < OWN_COLUMNS; j++)
                if (column_needed(j))
                    sums[j] += inputs[own_column(j)][quad] * rows;
        }
        barrier();
    }
    put_sums();
}
