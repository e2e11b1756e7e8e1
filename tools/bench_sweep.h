/* bench's lists of numbers to try, as in -p 512,2048. */
#ifndef SLUICE_TOOLS_BENCH_SWEEP_H
#define SLUICE_TOOLS_BENCH_SWEEP_H

#include "cli.h"

enum { MAX_VALUES = 64, MAX_TOKENS = 1 << 22 };

typedef struct {
    int32_t values[MAX_VALUES];
    size_t count;
} sweep;

/* A repeated flag adds to its list. A flag with no default and no value gives an empty one. */
bool read_sweep(const cli_call *call, const char *name, sweep *s, sluice_error *err);

#endif
