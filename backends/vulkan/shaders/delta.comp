// The scan of delta. The columns of a head's state do not meet, so a cluster of threads keeps one in
// registers for a whole span. Queries, keys and gates are made ready for a batch of tokens at a time, which
// leaves only two short sums on the path from one token to the next.
#version 460
#define PARAMETERS delta_parameters
#include "common.glsl"
#include "spans.glsl"

const uint COLUMNS = THREADS / CLUSTER, FOURS = HEAD / 4 / CLUSTER, BATCH = SMALLER(2048 / HEAD, 16);
shared vec4 queries_and_keys[2 * BATCH][HEAD / 4];
shared vec2 gates[BATCH]; // the share of the state that is kept, and the rate
shared float values[BATCH][COLUMNS];

span own;
uint head, first_column;

// A device's log and exp are not exact enough near 1 for a state that lasts thousands of tokens.
float softplus(float a) {
    float x = exp(-min(abs(a), 87));
    return max(a, 0) +
           (x < 0.06 ? x * (1 - x * (1.0 / 2 - x * (1.0 / 3 - x * (1.0 / 4 - x / 5)))) : log(1 + x));
}

float exact_exp(float x) {
    return abs(x) < 0.06 ? 1 + x * (1 + x * (1.0 / 2 + x * (1.0 / 6 + x / 24))) : exp(max(x, -100));
}

void stage(uint first, uint count) {
    uint key_head = p.tiled != 0 ? head % p.key_heads : head / (p.heads / p.key_heads),
         lane = THREAD % CLUSTER;
    for (uint done = 0; done < 2 * count; done += COLUMNS) {
        bool spare = done + THREAD / CLUSTER >= 2 * count;
        uint line = min(done + THREAD / CLUSTER, 2 * count - 1);
        address from = row_of(p.qkv, first + line / 2) + 4 * (line % 2 * p.key_heads + key_head) * p.size;
        vec4 x[FOURS];
        float squares = 0;
        UNROLLED for (uint n = 0; n < FOURS; n++) {
            x[n] = four_floats(from, 4 * (lane + n * CLUSTER), spare ? 0 : p.size);
            squares += dot(x[n], x[n]);
        }
        float factor =
            inversesqrt((subgroupClusteredAdd(squares, CLUSTER) + 1e-6) * (line % 2 == 0 ? p.size : 1));
        if (!spare) {
            UNROLLED for (uint n = 0; n < FOURS; n++)
                queries_and_keys[line][lane + n * CLUSTER] = x[n] * factor;
        }
    }
    for (uint item = THREAD; item < count * COLUMNS; item += THREADS) {
        uint column = min(first_column + item % COLUMNS, p.size - 1);
        values[item / COLUMNS][item % COLUMNS] =
            FLOATS(p.qkv, first + item / COLUMNS)[(2 * p.key_heads + head) * p.size + column];
    }
    if (THREAD < count) {
        float a = FLOATS(p.a, first + THREAD)[head] + FLOATS(p.a_bias, 0)[head];
        gates[THREAD] = vec2(exact_exp(FLOATS(p.decay, 0)[head] * softplus(a)),
                             sigmoid(FLOATS(p.b, first + THREAD)[head]));
    }
}

void main() {
    uint across = how_many(p.size, COLUMNS), lane = THREAD % CLUSTER;
    first_column = WORKGROUP % across * COLUMNS;
    head = WORKGROUP / across % p.heads;
    own = span_at(p.spans, WORKGROUP / across / p.heads);
    uint column = first_column + THREAD / CLUSTER;
    Floats stored = Floats(row_of(p.state, own.sequence) + 4 * (head * p.size * p.size + column));
    vec4 state[FOURS];
    UNROLLED for (uint n = 0; n < 4 * FOURS; n++) {
        uint row = 4 * (lane + n / 4 * CLUSTER) + n % 4;
        state[n / 4][n % 4] =
            own.position != 0 && row < p.size && column < p.size ? stored.at[row * p.size] : 0;
    }
    for (uint done = 0; done < own.count; done += BATCH) {
        uint count = min(own.count - done, BATCH);
        barrier();
        stage(own.first + done, count);
        barrier();
        ROLLED for (uint t = 0; t < count; t++) {
            vec4 keys[FOURS], recalled = vec4(0), answer = vec4(0);
            UNROLLED for (uint n = 0; n < FOURS; n++) {
                keys[n] = queries_and_keys[2 * t + 1][lane + n * CLUSTER];
                state[n] *= gates[t].x;
                recalled += keys[n] * state[n];
            }
            float change = gates[t].y * (values[t][THREAD / CLUSTER] -
                                         subgroupClusteredAdd(dot(recalled, vec4(1)), CLUSTER));
            UNROLLED for (uint n = 0; n < FOURS; n++) {
                state[n] += keys[n] * change;
                answer += queries_and_keys[2 * t][lane + n * CLUSTER] * state[n];
            }
            float result = subgroupClusteredAdd(dot(answer, vec4(1)), CLUSTER);
            if (lane == 0 && column < p.size)
                FLOATS(p.result, own.first + done + t)[head * p.size + column] = result;
        }
    }
    UNROLLED for (uint n = 0; n < 4 * FOURS; n++) {
        uint row = 4 * (lane + n / 4 * CLUSTER) + n % 4;
        if (row < p.size && column < p.size)
            stored.at[row * p.size] = state[n / 4][n % 4];
    }
}
