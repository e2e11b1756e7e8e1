#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

static sluice_observer current;

void sluice_observe(const sluice_observer *observer) {
    current = observer ? *observer : (sluice_observer){0};
}

void log_line(sluice_log_level level, const char *format, ...) {
    if (!current.log)
        return;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    current.log(current.user, level, line);
}

void log_progress(const char *job, const char *unit, uint64_t done, uint64_t total) {
    if (current.progress)
        current.progress(current.user, job, unit, done, total);
}
