/* sluice check-backend: holds devices to the reference ops, and times them. */
#include "cli.h"
#include "sluice_internal.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const sluice_option flags[] = {
    {.name = "op", .value = "NAME", .help = "check only this op, such as linear"},
    {.name = "type", .value = "TYPE", .help = "check only weights of this type, such as Q4_K"},
    {.name = "quick", .help = "check only a few small cases of each op and type, and not the speed"},
    {.name = "no-timings", .help = "check the results, but not the speed"},
    {"output", {"-o"}, "text|json", .help = "the format of the report", .initial = "text"},
    {0}};

static const sluice_error *activity;

/* Buffers end at guard pages, so this is how most stray accesses show. */
static void report_crash(int signal_number) {
    char line[sizeof activity->message + 128] = "sluice: error: ";
    char *end =
        stpcpy(line + strlen(line), *activity->message ? activity->message : "a plugin crashed on starting");
    end = stpcpy(end, signal_number == SIGSEGV || signal_number == SIGBUS
                          ? ": it read or wrote out of bounds, wrote to an input, or assumed an alignment\n"
                          : ": it ran an illegal instruction or divided by zero\n");
    while (write(STDERR_FILENO, line, (size_t)(end - line)) < 0 && errno == EINTR)
        continue;
    _exit(CLI_FAILURE);
}

static void on_crash(void (*handler)(int)) {
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        signal(signals[i], handler);
}

static void print_timing(const json_t *timing) {
    if (timing)
        printf(" %9.1f %7.1f %6.1f", cli_number(timing, "seconds") * 1e6,
               cli_number(timing, "operations_per_second") / 1e9,
               cli_number(timing, "bytes_per_second") / 1e9);
}

static void print_result(const json_t *result) {
    bool wrong = cli_number(result, "wrong") > 0;
    printf("  %-11s %-7s %-8s %5.0f %8.0f %5.0f", cli_text(result, "op"), cli_text(result, "format"),
           wrong ? "WRONG" : cli_text(result, "verdict"), cli_number(result, "right"),
           cli_number(result, "declined"), cli_number(result, "wrong"));
    const json_t *prefill = json_object_get(result, "prefill"), *decode = json_object_get(result, "decode");
    if (prefill || decode)
        printf(" %*.0f", prefill ? 7 : 32, cli_number(prefill, "tokens"));
    print_timing(prefill);
    print_timing(decode);
    if (!wrong && *cli_text(result, "reason"))
        printf("  (%s)", cli_text(result, "reason"));
    putchar('\n');
    if (wrong)
        printf("    smallest failing case: %s\n    %s\n", cli_text(result, "case"),
               cli_text(result, "reason"));
}

static void print_results(const json_t *results) {
    for (size_t i = 0; i < json_array_size(results); i++)
        print_result(json_array_get(results, i));
}

static void print_device(const json_t *device, bool timings) {
    const char *variant = cli_text(device, "variant");
    printf("%s%s%s: %s\n", cli_text(device, "device"), *variant ? " " : "", variant,
           cli_text(device, "description"));
    printf("  %-11s %-7s %-8s %5s %8s %5s%s\n", "op", "type", "verdict", "right", "declined", "wrong",
           timings ? "  tokens        us   GOP/s   GB/s 1 tok: us   GOP/s   GB/s" : "");
    print_results(json_object_get(device, "results"));
    print_results(json_object_get(device, "extensions"));
    putchar('\n');
}

static int check_backend(const cli_call *call, sluice_error *err) {
    int as_json = cli_choice(call, "output", err);
    if (as_json < 0)
        return CLI_USAGE;
    sluice_check_options options = {cli_value(call, "op"), cli_value(call, "type"),
                                    !cli_given(call, "no-timings") && !cli_given(call, "quick"),
                                    cli_given(call, "quick")};
    activity = err;
    on_crash(report_crash);
    char *text = sluice_check_backend(call->config, &options, err);
    on_crash(SIG_DFL);
    if (text && as_json)
        puts(text);
    json_t *report = cli_parse_report(text, err);
    if (!report)
        return CLI_FAILURE;
    const json_t *devices = json_object_get(report, "devices");
    for (size_t i = 0; !as_json && i < json_array_size(devices); i++)
        print_device(json_array_get(devices, i), options.timings);
    double wrong = cli_number(report, "wrong");
    json_decref(report);
    return cli_status(
        !wrong ||
        CLI_FAIL(err, "%.0f cases were wrong; the report has the smallest, and --verbose lists all", wrong));
}

const cli_command check_backend_command = {
    .name = "check-backend",
    .summary = "Hold a device or a plugin to the reference ops, and time it",
    .flags = flags,
    .purposes = SLUICE_FOR_THREADS | SLUICE_FOR_DEVICES,
    .run = check_backend,
};
