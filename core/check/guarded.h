/* Memory between two pages that fault when touched. */
#ifndef SLUICE_CHECK_GUARDED_H
#define SLUICE_CHECK_GUARDED_H

#include "base/error.h"

/* A zeroed one is empty. */
typedef struct {
    uint8_t *data;
    size_t size; /* whole pages */
} guarded;

/* Makes it hold at least `size` bytes, of any content. */
bool guarded_reserve(guarded *g, uint64_t size, sluice_error *err);
bool guarded_make_read_only(const guarded *g, sluice_error *err);
void guarded_free(guarded *g);

#endif
