/* sluice bench --batched: llama-batched-bench's test and table. */
#ifndef SLUICE_TOOLS_BENCH_BATCHED_H
#define SLUICE_TOOLS_BENCH_BATCHED_H

#include "bench_output.h"
#include "bench_sweep.h"

/* clang-format off */
#define BENCH_BATCHED_FLAGS \
    {.name = "batched", .help = "time several sequences at once, as llama-batched-bench does"}, \
    {"batch-prompt", {"-npp"}, "N,...", .help = "with --batched: tokens in each prompt", .initial = "128"}, \
    {"batch-gen", {"-ntg"}, "N,...", .help = "with --batched: tokens generated for each", .initial = "32"}, \
    {"batch-sequences", {"-npl"}, "N,...", .help = "with --batched: prompts at once", .initial = "1,2,3,4"}
/* clang-format on */

typedef struct {
    sweep prompts, generations, sequences;
    int32_t least_context;
} batched_sweeps;

/* A failure is wrong usage. */
bool bench_batched_flags(const cli_call *call, batched_sweeps *sweeps, sluice_error *err);
bool bench_batched(const cli_call *call, const batched_sweeps *sweeps, const sluice_model *model,
                   bench_output *out, sluice_error *err);

#endif
