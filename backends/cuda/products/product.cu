/* Sends the parts of a product to the kernels of their formats, and lays out strips for those. */
#include "products/strips.cuh"

template <typename F> static strip_layout layout_for(const matrix &weight, uint32_t least_span) {
    uint32_t span = span_of<F>(least_span), span_bytes = span / F::BLOCK * F::BYTES;
    static_assert(CHUNK / F::BLOCK * F::BYTES <= MOST_SPAN_BYTES);
    bool on_words = (F::ID == FORMAT_Q4_K || F::ID == FORMAT_Q5_K) && alignment_of(weight) >= 4;
    /* Room for the shift, and for the word that a PADDED read may take too many. */
    uint32_t slack = on_words && alignment_of(weight) == PIECE ? 0 : PIECE + 3;
    uint32_t pitch = (divide_up(span_bytes + slack, PIECE) | 1) * PIECE;
    uint32_t scale_bytes = table_bytes_of(span, F::UNIT);
    return {on_words ? F::ID + ON_WORDS : F::ID,
            span,
            span_bytes,
            F::HEADER,
            pitch,
            F::UNIT < GROUP,
            F::OFFSETS,
            scale_bytes,
            scale_bytes << F::OFFSETS};
}

strip_layout layout_strips(const matrix &weight, uint32_t least_span) {
    switch (weight.format) {
#define LAYOUT(name, NAME, id, ...) \
    case id:                        \
        return layout_for<name##_format>(weight, least_span);
        BLOCK_FORMATS(LAYOUT)
#undef LAYOUT
    }
    return {};
}

static product select_parts(const product &p, bool floats) {
    product selected = p;
    selected.count = 0;
    for (uint32_t i = 0; i < p.count; i++)
        if (is_float_format(p.parts[i].weight.format) == floats)
            selected.parts[selected.count++] = p.parts[i];
    if (floats)
        selected.input.packed = {};
    return selected;
}

void multiply(cuda_device &device, const product &p, bool thin, uint32_t tile_tokens) {
    product blocks = select_parts(p, false), floats = select_parts(p, true);
    if (blocks.count && thin) {
        multiply_thin(device, blocks);
    } else if (blocks.count) {
        /* A gated product in tiles leaves its result packed, and then there is no x. */
        if (p.input.x.data)
            prepare_input(device, p.input);
        multiply_tiles(device, blocks, tile_tokens);
    }
    if (blocks.count && p.input.norm) {
        floats.input.x = {p.input.normalised.data, p.input.normalised.stride};
        floats.input.norm = nullptr;
    }
    if (floats.count)
        (thin ? multiply_thin : multiply_float_tiles)(device, floats);
}
