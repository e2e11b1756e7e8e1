/* bench --profile: the tables, and the Chrome trace of all tests together. */
#ifndef SLUICE_TOOLS_BENCH_PROFILE_H
#define SLUICE_TOOLS_BENCH_PROFILE_H

#include "cli.h"

/* Takes the engine's profile, moving its trace events to the end of `trace`, which is an array. */
json_t *profile_take(sluice_engine *engine, json_t *trace, sluice_error *err);
/* `seconds` is the time of the runs that it covers. */
void profile_print(FILE *to, const json_t *profile, double seconds);
/* Without a path it makes a file among the temporary ones. Says where the trace is. */
bool profile_save_trace(const json_t *trace, const char *path, sluice_error *err);

#endif
