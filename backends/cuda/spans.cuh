/* Cutting a batch's spans into tiles, one for each block. The host knows only how many tokens and spans there
 * are, so it launches enough blocks for any such batch, and each finds its place or that it has none. */
#ifndef SLUICE_CUDA_SPANS_CUH
#define SLUICE_CUDA_SPANS_CUH

#include "device.cuh"

struct span_tiles {
    rows<const int32_t> spans;
    int span_count;
    int token_rows, tile_rows; /* what is cut is a span's rows, of which a token may have several */
    int each;                  /* the tiles of every span, or 0 if they follow from its length */
    int count;
};

/* Covers at least the first `most_rows` rows of every span, or all if that is 0. */
inline span_tiles tile_spans(const sluice_tensor &spans, int tokens, int token_rows, int tile_rows,
                             int most_rows = 0) {
    int count = (int)spans.shape[1], each = divide_up(most_rows         ? most_rows
                                                      : tokens == count ? token_rows
                                                                        : 0,
                                                      tile_rows);
    int tiles = each ? each * count : (int)divide_up((int64_t)tokens * token_rows, tile_rows) + count - 1;
    return {rows_of<const int32_t>(spans), count, token_rows, tile_rows, each, tiles};
}

DEVICE_FN sluice_span span_at(rows<const int32_t> spans, int index) {
    const int32_t *row = spans[index];
    return {row[0], row[1], row[2], row[3]};
}

/* One spare tile for each span makes room for its ragged end. */
DEVICE_FN int first_tile(const span_tiles &tiles, int span) {
    return tiles.each ? span * tiles.each : tiles.spans[span][0] * tiles.token_rows / tiles.tile_rows + span;
}

/* Returns the tile's first row within *span, which for a spare tile is past the span's rows. */
DEVICE_FN int find_tile(const span_tiles &tiles, int tile, sluice_span *span) {
    int low = tiles.each ? tile / tiles.each : 0;
    for (int high = tiles.each ? low : tiles.span_count - 1; low < high;) {
        int middle = (low + high + 1) / 2;
        if (first_tile(tiles, middle) <= tile)
            low = middle;
        else
            high = middle - 1;
    }
    *span = span_at(tiles.spans, low);
    return (tile - first_tile(tiles, low)) * tiles.tile_rows;
}

#endif
