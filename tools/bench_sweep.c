#include "bench_sweep.h"

#include <stdlib.h>
#include <string.h>

static bool add_to_sweep(sweep *s, const char *flag, const char *list, sluice_error *err) {
    for (const char *rest = list;;) {
        char *end;
        long value = strtol(rest, &end, 10);
        if (end == rest || (*end && *end != ',') || value < 0 || value > MAX_TOKENS || s->count == MAX_VALUES)
            return CLI_FAIL(err, "%s: expected up to %d numbers from 0 to %d between commas, not '%.100s'",
                            flag, MAX_VALUES, MAX_TOKENS, list);
        s->values[s->count++] = (int32_t)value;
        if (!*end)
            return true;
        rest = end + 1;
    }
}

bool read_sweep(const cli_call *call, const char *name, sweep *s, sluice_error *err) {
    for (const cli_flag *given = call->flags; given < call->flags + call->flag_count; given++)
        if (!strcmp(given->option->name, name) && !add_to_sweep(s, given->flag, given->value, err))
            return false;
    const char *initial = cli_value(call, name);
    return s->count || !initial || add_to_sweep(s, name, initial, err);
}
