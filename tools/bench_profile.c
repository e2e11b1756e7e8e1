#include "bench_profile.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

json_t *profile_take(sluice_engine *engine, json_t *trace, sluice_error *err) {
    json_t *profile = cli_parse_report(sluice_profile_report(engine, err), err);
    if (profile && json_array_extend(trace, json_object_get(profile, "traceEvents"))) {
        CLI_FAIL(err, "out of memory");
        json_decref(profile);
        return NULL;
    }
    json_object_del(profile, "traceEvents");
    return profile;
}

static void print_lines(FILE *to, const json_t *lines, const char *what, const char *amount, const char *unit,
                        double total) {
    const json_t *line;
    size_t i;
    json_array_foreach(lines, i, line) {
        if (!i)
            fprintf(to,
                    "\n| %-12s | device   |    calls |   seconds |  share | %8s |\n"
                    "| ------------ | -------- | -------: | --------: | -----: | -------: |\n",
                    what, unit);
        double seconds = cli_number(line, "seconds");
        fprintf(to, "| %-12s | %-8s | %8.0f | %9.4f | %5.1f%% | %8.1f |\n", cli_text(line, what),
                cli_text(line, "device"), cli_number(line, "calls"), seconds,
                total > 0 ? 100 * seconds / total : 0,
                seconds > 0 ? cli_number(line, amount) / seconds / 1e9 : 0);
    }
}

void profile_print(FILE *to, const json_t *profile, double seconds) {
    const json_t *experts = json_object_get(profile, "experts"), *picks = json_object_get(profile, "picks");
    print_lines(to, json_object_get(profile, "ops"), "op", "operations", "GOP/s", seconds);
    print_lines(to, json_object_get(profile, "links"), "activity", "bytes", "GB/s", seconds);
    if (experts)
        fprintf(to, "\nTokens per expert: mean %.1f, from %.0f to %.0f; %.1f%% of %.0f experts unused\n",
                cli_number(experts, "mean_tokens"), cli_number(experts, "min_tokens"),
                cli_number(experts, "max_tokens"), 100 * cli_number(experts, "unused_share"),
                cli_number(experts, "count"));
    double resident = cli_number(picks, "resident"), streamed = cli_number(picks, "streamed");
    double percent = (resident + streamed + cli_number(picks, "cpu")) / 100;
    if (picks)
        fprintf(to,
                "\nPicks of experts held in RAM: %.1f%% on the GPU already, %.1f%% sent there, %.1f%% on the "
                "CPU\n",
                resident / percent, streamed / percent, cli_number(picks, "cpu") / percent);
    fputc('\n', to);
}

bool profile_save_trace(const json_t *trace, const char *path, sluice_error *err) {
    char made[PATH_MAX];
    const char *folder = getenv("TMPDIR");
    snprintf(made, sizeof made, "%s/sluice-trace-XXXXXX.json", folder && *folder ? folder : P_tmpdir);
    int fd = path ? -1 : mkstemps(made, strlen(".json"));
    FILE *file = path ? fopen(path, "we") : fd < 0 ? NULL : fdopen(fd, "w");
    path = path ? path : made;
    bool written = file && !json_dumpf(trace, file, JSON_COMPACT);
    if (!file || fclose(file) || !written)
        return CLI_FAIL(err, "cannot write the trace %s: %s", path, strerror(errno));
    cli_log("the trace is in %s; open it in Perfetto or chrome://tracing", path);
    return true;
}
