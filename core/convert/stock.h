/* Random weights in any format, at the speed of a copy. */
#ifndef SLUICE_CONVERT_STOCK_H
#define SLUICE_CONVERT_STOCK_H

#include "base/arena.h"
#include "formats/format.h"

/* Set `random` to the seed, and the rest to zero. Free `memory` afterwards. */
typedef struct {
    uint64_t random;
    arena memory;
    float *normals; /* and as much scratch room after them */
    struct stock *stocks;
} stock_room;

/* Fills `rows` rows of `columns` weights, of mean 0 and this deviation. F32 ones stay within six deviations.
 * The first call with a format and deviation takes longer, and keeps up to 4 MiB. */
bool stock_draw(stock_room *room, const format_info *format, float deviation, uint32_t columns, size_t rows,
                void *out, sluice_error *err);

#endif
