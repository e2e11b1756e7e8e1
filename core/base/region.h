/* Large zeroed memory that the system provides only as it is touched. */
#ifndef SLUICE_BASE_REGION_H
#define SLUICE_BASE_REGION_H

#include "base/error.h"

typedef struct {
    uint8_t *data;
    size_t size;
} region;

/* `dense` says that most of it will be touched, so that huge pages pay. `purpose` is for the error. */
bool region_new(region *r, uint64_t size, bool dense, const char *purpose, sluice_error *err);
void region_free(region *r);

#endif
