// The main loop of a product of block weights and many tokens. Two slices of every row and column go through
// shared memory at a time, as signed bytes. The includer says how they are kept, multiplied and given out.

void main() {
    if (!find_tile())
        return;
    load_codebook();
    clear_sums();
    FixedQuads codes = FixedQuads(row_of(p.x, input_row));
    FixedPairs scales = FixedPairs(row_of(p.scales, input_row));
    uint slices = p.width / SLICE;
    for (uint first = 0; first < slices; first += 2) {
        // Read before the barrier, so that the reads overlap other subgroups' arithmetic.
        uint slice = min(first + THREAD % 2, slices - 1);
        uvec4 inputs[2] = {codes.at[2 * slice], codes.at[2 * slice + 1]};
        uvec2 scale = scales.at[slice];
        weight_slice w = unpack_slice(weight_row, slice);
        barrier();
        keep(THREAD / 2, THREAD % 2, w, inputs, scale);
        barrier();
        ROLLED for (uint s = 0; s < min(slices - first, 2); s++)
            multiply(s);
    }
    put_sums();
}
