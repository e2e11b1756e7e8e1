/* sluice devices: the plugins and devices found, their measured rates, and advice. */
#include "cli.h"

#include <stdio.h>

static const sluice_option flags[] = {
    {"output", {"-o"}, "text|json", .help = "the format of the report", .initial = "text"}, {0}};

static void print_rate(const json_t *device, const char *label, const char *key, const char *unit) {
    if (cli_number(device, key) > 0)
        printf("  %-16s%.1f %s\n", label, cli_number(device, key) / 1e9, unit);
    else
        printf("  %-16sdeclined\n", label);
}

static void print_memory(const json_t *memory) {
    printf("  %-16s%s, of which %s is free%s\n", "memory", cli_bytes(cli_number(memory, "total")).text,
           cli_bytes(cli_number(memory, "free")).text,
           json_is_true(json_object_get(memory, "unified")) ? "; shared with the CPU" : "");
    printf("  %-16s%.1f GB/s, %.0f us there and back\n", "link",
           cli_number(memory, "link_bytes_per_second") / 1e9, cli_number(memory, "round_trip_seconds") * 1e6);
}

static void print_device(const json_t *device) {
    printf("%s: %s\n  %-16s%s\n", cli_text(device, "name"), cli_text(device, "description"), "plugin",
           cli_text(device, "plugin"));
    if (*cli_text(device, "variant"))
        printf("  %-16s%s (of %s)\n", "kernels", cli_text(device, "variant"), cli_text(device, "variants"));
    if (*cli_text(device, "error")) {
        printf("  %-16s%s\n\n", "error", cli_text(device, "error"));
        return;
    }
    if (json_is_object(json_object_get(device, "memory")))
        print_memory(json_object_get(device, "memory"));
    print_rate(device, "Q4_K products", "operations_per_second", "GOP/s");
    print_rate(device, "attention", "attention_operations_per_second", "GOP/s");
    print_rate(device, "reading weights", "bytes_per_second", "GB/s");
    putchar('\n');
}

static void print_text(const json_t *report) {
    size_t index;
    const json_t *item;
    json_array_foreach(json_object_get(report, "devices"), index, item) {
        print_device(item);
    }
    printf("Threads: %.0f for decoding, %.0f for prompts\nMemory available: %s\n",
           cli_number(report, "threads"), cli_number(report, "threads_batch"),
           cli_bytes(cli_number(report, "memory_available")).text);
    json_array_foreach(json_object_get(report, "unused"), index, item) {
        printf("Used only if named: %s (%s), as %s\n", cli_text(item, "name"), cli_text(item, "description"),
               cli_text(item, "reason"));
    }
    json_array_foreach(json_object_get(report, "plugins"), index, item) {
        if (*cli_text(item, "skipped"))
            printf("Skipped %s: %s\n", cli_text(item, "path"), cli_text(item, "skipped"));
    }
    json_array_foreach(json_object_get(report, "advice"), index, item) {
        printf("Advice: %s\n", json_string_value(item));
    }
}

static int devices(const cli_call *call, sluice_error *err) {
    int as_json = cli_choice(call, "output", err);
    if (as_json < 0)
        return CLI_USAGE;
    json_t *report = cli_parse_report(sluice_devices_report(call->config, err), err);
    bool ok = report && (!as_json || cli_print_json(report, err));
    if (ok && !as_json)
        print_text(report);
    json_decref(report);
    return cli_status(ok);
}

const cli_command devices_command = {
    .name = "devices",
    .summary = "List the plugins and devices, with their measured speed",
    .flags = flags,
    .purposes = SLUICE_FOR_THREADS | SLUICE_FOR_DEVICES,
    .run = devices,
};
