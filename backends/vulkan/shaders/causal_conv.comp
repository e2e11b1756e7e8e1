// causal_conv: a thread filters one channel for a piece of a span. Only the first piece reaches back into the
// state, so its thread also writes the new one.
#version 460
#define PARAMETERS causal_conv_parameters
#include "common.glsl"
#include "spans.glsl"

const uint TAPS = TOKENS, EARLIER = TAPS - 1;

span own;
uint channel;

// Counting from the oldest row of the state.
float input_at(uint index) {
    if (index >= EARLIER)
        return FLOATS(p.x, own.first + index - EARLIER)[channel];
    return own.position != 0 ? FLOATS(p.state, own.sequence)[index * p.channels + channel] : 0;
}

void main() {
    uvec2 place = item_and_row(p.channels);
    uint first;
    channel = place.x;
    own = find_piece(p.spans, p.span_count, 1, CONV_TOKENS, place.y, first);
    if (channel >= p.channels || first >= own.count)
        return;
    float weights[TAPS], recent[TAPS];
    UNROLLED for (uint j = 0; j < TAPS; j++) {
        weights[j] = FLOATS(p.weight, channel)[j];
        recent[j] = j != 0 ? input_at(first + j - 1) : 0;
    }
    for (uint token = first; token < min(first + CONV_TOKENS, own.count); token++) {
        float sum = 0;
        UNROLLED for (uint j = 0; j < TAPS; j++) {
            recent[j] = j < EARLIER ? recent[min(j + 1, EARLIER)] : FLOATS(p.x, own.first + token)[channel];
            sum += weights[j] * recent[j];
        }
        FLOATS(p.result, own.first + token)[channel] = sum * sigmoid(sum);
    }
    for (uint j = 0; first == 0 && j < EARLIER; j++)
        FLOATS(p.state, own.sequence)[j * p.channels + channel] = input_at(own.count + j);
}
