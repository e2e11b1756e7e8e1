/* Sizing a plan so that it fits in memory. */
#include "placement/plan.h"

#include "base/log.h"
#include "base/machine.h"

#include <inttypes.h>

enum {
    DEFAULT_CHUNK = 2048,
    OUTPUTS_PER_PASS = 256,
    LEAST_DEFAULT_CONTEXT = 4096, /* even where the weights alone fill the memory */
    MOST_CONTEXT = 1 << 24,
    SPARE_BYTES = 512 << 20, /* left to the rest of the machine when the context is ours to choose */
};

static bool plan_for_context(plan *p, const sluice_config *config, uint32_t context, sluice_error *err) {
    uint32_t chunk = MIN((uint32_t)config_chunk(config, DEFAULT_CHUNK), context);
    p->capacity = (model_capacity){.chunk = chunk,
                                   .outputs = MIN(chunk, OUTPUTS_PER_PASS),
                                   .sequences = (uint32_t)config->parallel,
                                   .context = context,
                                   .key_format = config->key_format,
                                   .value_format = config->value_format};
    graph_free(&p->graph);
    buffer_free(&p->declined);
    return model_build(p->model, p->capacity, &p->graph, &p->ports, err) && plan_assign(p, config, err) &&
           graph_lay_out(&p->graph, &p->layout, err);
}

/* All devices work on host memory, so the smallest limit given for any of them holds. */
static const device_settings *tightest_limit(const sluice_config *config) {
    const device_settings *tightest = NULL;
    for (size_t i = 0; i < config->device_settings_count; i++) {
        const device_settings *settings = &config->device_settings[i];
        if (settings->memory && (!tightest || settings->memory < tightest->memory))
            tightest = settings;
    }
    return tightest;
}

/* The longest context, up to the present one, that leaves the weights room to stay in memory. */
static uint32_t affordable_context(const plan *p, uint64_t spare) {
    const graph_layout *layout = &p->layout;
    uint64_t fixed = p->model->info.bytes + layout->work_bytes + layout->state_bytes - layout->growing_bytes;
    double room = (double)p->budget - (double)(fixed + spare);
    double tokens = room / (double)MAX(layout->growing_bytes, 1) * p->capacity.context;
    if (tokens >= p->capacity.context)
        return p->capacity.context;
    return MIN(p->capacity.context, (uint32_t)MAX(tokens, LEAST_DEFAULT_CONTEXT) / 1024 * 1024);
}

static bool check_fit(const plan *p, const sluice_config *config, const device_settings *limit,
                      sluice_error *err) {
    /* Mapped weights need not fit, as the system reads them again, unless the user set a limit. */
    bool held = config->no_mmap || config->mlock || limit;
    uint64_t own = p->layout.state_bytes + p->layout.work_bytes, all = own + p->model->info.bytes;
    uint64_t needed = held ? all : own;
    if (needed > p->budget) {
        FAIL(err,
             "the plan does not fit: %sthe KV cache for %u tokens and the working memory take %.2f GiB of "
             "%.2f GiB, "
             "%" PRIu64 " bytes too many; lower -c or -ub",
             held ? "the weights, " : "", p->capacity.context, (double)needed / GIB, (double)p->budget / GIB,
             needed - p->budget);
        return limit && FAIL_WITHIN(err, "%s", limit->origin);
    }
    if (all > p->budget)
        log_line(SLUICE_LOG_WARNING,
                 "the model needs up to %.1f GiB and %.1f GiB are available, so weights may be read from "
                 "disk again and again",
                 (double)all / GIB, (double)p->budget / GIB);
    return true;
}

bool plan_make(plan *p, const sluice_model *model, const sluice_config *config, sluice_error *err) {
    const device_settings *limit = tightest_limit(config);
    *p = (plan){.model = model, .budget = limit ? limit->memory : machine_available_memory()};
    uint32_t context = config->context ? (uint32_t)config->context : MIN(model->dims.context, MOST_CONTEXT);
    p->devices = devices_open(config, err);
    if (!p->devices || !plan_for_context(p, config, context, err))
        return false;
    uint32_t affordable = affordable_context(p, limit ? 0 : SPARE_BYTES);
    if (!config->context && affordable < context) {
        log_line(SLUICE_LOG_INFO,
                 "using a context of %u of the model's %u tokens, to fit in memory; -c sets it", affordable,
                 model->dims.context);
        if (!plan_for_context(p, config, affordable, err))
            return false;
    }
    if (context / p->capacity.sequences > model->dims.context)
        log_line(SLUICE_LOG_WARNING, "the model was trained on %u tokens; text beyond that will be poor",
                 model->dims.context);
    return check_fit(p, config, limit, err);
}

void plan_free(plan *p) {
    graph_free(&p->graph);
    buffer_free(&p->declined);
    devices_close(p->devices);
}

bool plan_uses(const plan *p, const device *d) {
    const graph_node *node = p->graph.nodes;
    while (node && node->device != d)
        node = node->next;
    return node;
}

const char *plan_device_names(plan *p, sluice_error *err) {
    const char *names = "";
    for (size_t i = 0; names && i < devices_count(p->devices); i++) {
        const device *d = devices_at(p->devices, i);
        if (plan_uses(p, d))
            names = arena_printf(&p->graph.memory, err, d->variant ? "%s%s%s (%s)" : "%s%s%s%.0s", names,
                                 *names ? ", " : "", d->info.name, d->variant ? d->variant : "");
    }
    return names;
}
