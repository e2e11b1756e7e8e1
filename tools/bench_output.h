/* Prints bench's results, which are JSON objects with llama-bench's keys. */
#ifndef SLUICE_TOOLS_BENCH_OUTPUT_H
#define SLUICE_TOOLS_BENCH_OUTPUT_H

#include "cli.h"

#define BENCH_FORMATS "md|json|csv"
typedef enum { BENCH_MARKDOWN, BENCH_JSON, BENCH_CSV } bench_format;

typedef struct {
    bench_format format;
    bool shows_chunk; /* as a column of the table */
    size_t printed;
} bench_output;

/* A "profile" in the result follows its row as a table, or stays a member in JSON. */
bool bench_print(bench_output *out, json_t *result, sluice_error *err);
/* Completes what was printed, also after a failure. */
void bench_finish(const bench_output *out);

#endif
