/* A plan's life, and the building of one choice. */
#include "placement/plan.h"

#include "base/log.h"
#include "experts/split.h"
#include "graph/partition.h"

enum { OUTPUTS_PER_PASS = 256 };

static bool build_model(plan *p, const sluice_config *config, uint32_t context, uint32_t chunk,
                        sluice_error *err) {
    chunk = MIN((uint32_t)config_chunk(config, (int32_t)chunk), context);
    p->capacity = (model_capacity){.chunk = chunk,
                                   .outputs = MIN(chunk, OUTPUTS_PER_PASS),
                                   .sequences = (uint32_t)config->parallel,
                                   .context = context,
                                   .key_format = config->key_format,
                                   .value_format = config->value_format};
    graph_free(&p->graph);
    buffer_free(&p->declined);
    return model_build(p->model, p->capacity, &p->graph, &p->ports, err);
}

bool plan_build(plan *p, const sluice_config *config, const choice *c, sluice_error *err) {
    for (site *s = p->sites; s <= p->cpu; s++)
        s->pool = (expert_pool){.caches = s->settings.expert_cache != CACHE_OFF};
    for (size_t i = 0; i < c->count; i++)
        c->shares[i].site->pool.slots = c->shares[i].slots;
    p->layout = (graph_layout){0};
    if (!build_model(p, config, c->context, c->chunk, err) || !plan_assign(p, config, c, err))
        return false;
    for (site *s = p->sites; s <= p->cpu; s++)
        s->pool.slots = MIN(s->pool.slots, s->pool.movable);
    if (!graph_partition(&p->graph, err) || !splits_build(&p->graph, p->cpu, err) ||
        !graph_lay_out(&p->graph, &p->layout, err))
        return false;
    plan_staging(p, config);
    return true;
}

static bool open_sites(plan *p, const sluice_config *config, sluice_error *err) {
    p->devices = devices_open(config, err);
    p->site_count = p->devices ? devices_count(p->devices) : 0;
    p->sites = p->devices ? arena_alloc(&p->memory, p->site_count, sizeof *p->sites, err) : NULL;
    if (!p->sites)
        return false;
    for (size_t i = 0; i < p->site_count; i++)
        p->sites[i].device = devices_at(p->devices, i);
    p->cpu = &p->sites[p->site_count - 1];
    return true;
}

static void tell_user(const plan *p, const sluice_config *config) {
    uint32_t trained = p->model->dims.context;
    if (!config->context && p->capacity.context < trained)
        log_line(SLUICE_LOG_INFO,
                 "using a context of %u of the model's %u tokens, to fit in memory; -c sets it",
                 p->capacity.context, trained);
    if (p->capacity.context / p->capacity.sequences > trained)
        log_line(SLUICE_LOG_WARNING, "the model was trained on %u tokens; text beyond that will be poor",
                 trained);
    if (p->exceeds_memory)
        log_line(
            SLUICE_LOG_WARNING,
            "the model needs more than the %.1f GiB that are available, so weights will be read from disk "
            "again and again",
            (double)p->budget / GIB);
    const declined_ops *notes = (const declined_ops *)p->declined.data;
    for (size_t i = 0; i < p->declined.size / sizeof *notes; i++)
        if (notes[i].site->device->memory)
            log_line(SLUICE_LOG_WARNING, "%s leaves %s to the CPU: %s", notes[i].site->device->info.name,
                     op_describe(notes[i].kind)->name, notes[i].reason.message);
    for (const site *s = p->sites; s < p->cpu; s++)
        if (s->left_out)
            log_line(SLUICE_LOG_INFO, "not using %s: %s", s->device->info.name, s->left_out);
}

bool plan_make(plan *p, const sluice_model *model, const sluice_config *config, sluice_error *err) {
    *p = (plan){.model = model};
    if (!open_sites(p, config, err) || !build_model(p, config, 1, 1, err) ||
        !plan_read_rules(p, config, err) || !plan_find_budgets(p, config, err) ||
        !plan_search(p, config, err) || !plan_check_fit(p, config, err))
        return false;
    for (site *s = p->sites; s < p->cpu; s++) {
        s->left_out = plan_uses(p, s) ? NULL : s->left_out;
        /* The policy shares experts out by these rates. */
        if (s->pool.slots && !(plan_measure(p, s, err) && plan_measure(p, p->cpu, err)))
            return false;
    }
    tell_user(p, config);
    return true;
}

void plan_free(plan *p) {
    graph_free(&p->graph);
    buffer_free(&p->declined);
    arena_free(&p->memory);
    devices_close(p->devices);
}

bool plan_uses(const plan *p, const site *s) {
    for (const graph_node *node = p->graph.nodes; node; node = node->next)
        for (const graph_node *part = node; part; part = graph_next_part(node, part))
            if (part->site == s)
                return true;
    return false;
}

const char *plan_device_names(plan *p, sluice_error *err) {
    const char *names = "";
    for (const site *s = p->sites; names && s <= p->cpu; s++) {
        const device *d = s->device;
        if (plan_uses(p, s))
            names = arena_printf(&p->memory, err, d->variant ? "%s%s%s (%s)" : "%s%s%s%.0s", names,
                                 *names ? ", " : "", d->info.name, d->variant ? d->variant : "");
    }
    return names;
}
