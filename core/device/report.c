/* sluice_devices_report: the machine, its plugins and devices, and what the user could change for the better.
 */
#include "base/report.h"
#include "base/machine.h"
#include "device/advice.h"
#include "device/link.h"
#include "device/rates.h"

static const char *kind_name(uint32_t kind) {
    return kind == SLUICE_DEVICE_CPU ? "cpu" : kind == SLUICE_DEVICE_GPU ? "gpu" : "other";
}

/* Null for a device that works on host memory. */
static json_t *describe_memory(const device_set *set, const device *d, const sluice_memory_info *memory,
                               const device_rates *rates) {
    if (!d->memory)
        return json_null();
    return json_pack("{sI sI sb sf sf}", "total", (json_int_t)memory->total_bytes, "free",
                     (json_int_t)(memory->unified ? devices_host_memory(set) : memory->free_bytes), "unified",
                     memory->unified != 0, "link_bytes_per_second", rates->link_bytes_per_second,
                     "round_trip_seconds", rates->round_trip_seconds);
}

static json_t *describe_device(device_set *set, const device *d, json_t **advice_lines) {
    /* A device that fails is what this report is most needed for, so it is listed with its error. */
    device_rates rates = {0};
    sluice_memory_info memory;
    sluice_error failure, line;
    bool measured = device_describe_memory(d, &memory, &failure) && device_measure(set, d, &rates, &failure);
    if (d->info.kind == SLUICE_DEVICE_GPU && !memory.unified &&
        advice_on_link(d->info.name, rates.link_bytes_per_second, &line))
        report_append(advice_lines, report_string(line.message));
    return json_pack(
        "{ss ss so so so so sf sf sf so so}", "name", d->info.name, "kind", kind_name(d->info.kind),
        "description", report_string(d->info.description), "plugin", report_string(d->plugin_path), "variant",
        report_string(d->variant), "variants", report_string(d->info.variants), "operations_per_second",
        rates.operations_per_second, "attention_operations_per_second", rates.attention_operations_per_second,
        "bytes_per_second", rates.bytes_per_second, "memory", describe_memory(set, d, &memory, &rates),
        "error", report_string(measured ? NULL : failure.message));
}

static json_t *describe_plugin(const plugin *p) {
    return json_pack("{so so si so}", "path", report_string(p->path), "name",
                     report_string(p->backend ? p->backend->name : NULL), "devices", (int)p->device_count,
                     "skipped", report_string(p->skipped));
}

static json_t *describe_unused(const device_set *set) {
    json_t *list = json_array();
    const unused_device *unused;
    for (size_t i = 0; (unused = devices_unused(set, i)); i++)
        report_append(&list, json_pack("{ss so ss}", "name", unused->info->name, "description",
                                       report_string(unused->info->description), "reason", unused->reason));
    return list;
}

static json_t *describe_advice(const device_set *set) {
    advice found = advice_gather("", MAX(devices_threads(set, false), devices_threads(set, true)),
                                 machine_default_threads());
    json_t *list = json_array();
    for (size_t i = 0; i < found.count; i++)
        report_append(&list, report_string(found.lines[i].message));
    return list;
}

char *sluice_devices_report(const sluice_config *config, sluice_error *err) {
    device_set *set = devices_open(config, err);
    if (!set)
        return NULL;
    json_t *plugins = json_array(), *devices = json_array(), *advice_lines = describe_advice(set);
    for (const plugin *p = devices_plugins(set)->first; p; p = p->next)
        report_append(&plugins, describe_plugin(p));
    for (size_t i = 0; i < devices_count(set); i++)
        report_append(&devices, describe_device(set, devices_at(set, i), &advice_lines));
    json_t *report = json_pack("{si si sI so so so so}", "threads", devices_threads(set, false),
                               "threads_batch", devices_threads(set, true), "memory_available",
                               (json_int_t)devices_host_memory(set), "plugins", plugins, "devices", devices,
                               "unused", describe_unused(set), "advice", advice_lines);
    devices_close(set);
    return report_text(report, err);
}
