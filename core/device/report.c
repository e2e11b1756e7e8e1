/* sluice_devices_report: the machine, its plugins and devices, and what the user could change for the better.
 */
#include "base/machine.h"
#include "device/advice.h"
#include "device/findings.h"
#include "device/rates.h"

static const char *kind_name(uint32_t kind) {
    return kind == SLUICE_DEVICE_CPU ? "cpu" : kind == SLUICE_DEVICE_GPU ? "gpu" : "other";
}

static bool add_device(device_set *set, const device *d, json_t *devices, sluice_error *err) {
    /* A device that fails is what this report is most needed for, so it is listed with its error. */
    device_rates rates;
    sluice_error failure;
    bool measured = device_measure(set, d, &rates, &failure);
    json_t *entry =
        json_pack("{ss ss so so so so sf sf sf so}", "name", d->info.name, "kind", kind_name(d->info.kind),
                  "description", findings_text(d->info.description), "plugin", findings_text(d->plugin_path),
                  "variant", findings_text(d->variant), "variants", findings_text(d->info.variants),
                  "operations_per_second", rates.operations_per_second, "attention_operations_per_second",
                  rates.attention_operations_per_second, "bytes_per_second", rates.bytes_per_second, "error",
                  findings_text(measured ? NULL : failure.message));
    return findings_append(devices, entry, err);
}

static bool add_plugin(const plugin *p, json_t *plugins, sluice_error *err) {
    json_t *entry = json_pack("{so so si so}", "path", findings_text(p->path), "name",
                              findings_text(p->backend ? p->backend->name : NULL), "devices",
                              (int)p->device_count, "skipped", findings_text(p->skipped));
    return findings_append(plugins, entry, err);
}

static bool add_advice(const device_set *set, json_t *list, sluice_error *err) {
    advice found = advice_gather("", MAX(devices_threads(set, false), devices_threads(set, true)),
                                 machine_default_threads());
    for (size_t i = 0; i < found.count; i++)
        if (!findings_append(list, findings_text(found.lines[i].message), err))
            return false;
    return true;
}

static bool fill_report(device_set *set, json_t *report, sluice_error *err) {
    bool ok = report || FAIL_MEMORY(err);
    for (const plugin *p = devices_plugins(set)->first; ok && p; p = p->next)
        ok = add_plugin(p, json_object_get(report, "plugins"), err);
    for (size_t i = 0; ok && i < devices_count(set); i++)
        ok = add_device(set, devices_at(set, i), json_object_get(report, "devices"), err);
    return ok && add_advice(set, json_object_get(report, "advice"), err);
}

char *sluice_devices_report(const sluice_config *config, sluice_error *err) {
    device_set *set = devices_open(config, err);
    if (!set)
        return NULL;
    json_t *report = json_pack("{si si sI s[] s[] s[]}", "threads", devices_threads(set, false),
                               "threads_batch", devices_threads(set, true), "memory_available",
                               (json_int_t)machine_available_memory(), "plugins", "devices", "advice");
    bool ok = fill_report(set, report, err);
    devices_close(set);
    if (ok)
        return findings_finish(report, err);
    json_decref(report);
    return NULL;
}
