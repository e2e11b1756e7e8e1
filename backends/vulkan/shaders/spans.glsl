// The host does not see spans, so workgroups find their own.

struct span {
    uint first, count, position, sequence;
};

span span_at(view spans, uint index) {
    Words row = Words(row_of(spans, index));
    return span(row.at[0], row.at[1], row.at[2], row.at[3]);
}

// Each span is cut into pieces of `size` items, with `each` items for a token. There are
// tokens * each / size + count pieces: one spare for every span's remainder. Gives the span of one, and its
// first item within that, which may lie past the span's end.
span find_piece(view spans, uint count, uint each, uint size, uint piece, out uint first_item) {
    uint low = 0, high = count;
    // Not a `while`: lavapipe reads from address 0 in one that runs no times.
    if (count > 1)
        do {
            uint middle = (low + high) / 2;
            if (span_at(spans, middle).first * each / size + middle <= piece)
                low = middle;
            else
                high = middle;
        } while (high - low > 1);
    span found = span_at(spans, low);
    first_item = (piece - (found.first * each / size + low)) * size;
    return found;
}
