/* Errors and logs on standard error, and the check of standard output. */
#include "cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static sluice_log_level least_level;

double cli_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

cli_label cli_bytes(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit < 4; unit++)
        bytes /= 1024;
    cli_label label;
    snprintf(label.text, sizeof label.text, "%.*f %s", unit ? 2 : 0, bytes, units[unit]);
    return label;
}

cli_label cli_parameters(double count) {
    cli_label label;
    snprintf(label.text, sizeof label.text, "%.2f %s", count / (count < 1e9 ? 1e6 : 1e9),
             count < 1e9 ? "M" : "B");
    return label;
}

void cli_blank_controls(char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            *text = ' ';
}

void cli_set_error(sluice_error *err, const char *format, ...) {
    sluice_error made; /* the arguments may refer to the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.message, sizeof made.message, format, arguments);
    va_end(arguments);
    *err = made;
}

void *cli_allocate(size_t count, size_t size, sluice_error *err) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        CLI_FAIL(err, "out of memory");
    return memory;
}

void cli_log(const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    cli_blank_controls(line);
    cli_clear_progress();
    fprintf(stderr, "sluice: %s\n", line);
}

static void on_log(void *user, sluice_log_level level, const char *line) {
    (void)user;
    if (level >= least_level)
        cli_log("%s%s", level == SLUICE_LOG_WARNING ? "warning: " : "", line);
}

static void on_progress(void *user, const char *job, const char *unit, uint64_t done, uint64_t total) {
    (void)user;
    cli_progress(job, unit, done, total);
}

void cli_observe(bool verbose) {
    least_level = verbose ? SLUICE_LOG_DEBUG : SLUICE_LOG_INFO;
    sluice_observe(&(sluice_observer){.log = on_log, .progress = on_progress});
}

void cli_log_only_warnings(void) {
    least_level = SLUICE_LOG_WARNING;
}

bool cli_flush(sluice_error *err) {
    if (fflush(stdout) || ferror(stdout))
        return CLI_FAIL(err, "cannot write to standard output: %s", strerror(errno));
    return true;
}

bool cli_print_json(const json_t *value, sluice_error *err) {
    bool ok = !json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
    putchar('\n');
    return cli_flush(err) && (ok || CLI_FAIL(err, "out of memory"));
}
