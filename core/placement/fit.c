/* The memory that a plan takes, and the memory that there is. Unified memory is the host's, and is counted
 * once. */
#include "placement/plan.h"

#include "experts/split.h"

#include <inttypes.h>

/* Left to the rest of the machine, and to a GPU's driver, where the amount is ours to choose. */
#define HOST_SPARE (512 * MIB)
#define DEVICE_SPARE (256 * MIB)
/* Staging for loading and activations, and for streaming experts too. */
#define LEAST_STAGING (96 * UINT64_C(1024))
#define LOADING_STAGING (48 * MIB)
#define STREAMING_STAGING (288 * MIB)
/* Pinning more of the host's memory than this could starve the machine. */
#define MOST_PINNED_SHARE 0.8

static device_settings settings_of(const plan *p, const site *s, const sluice_config *config) {
    device_settings found = {0};
    for (size_t i = 0; i < config->device_settings_count; i++)
        if (plan_find_site(p, config->device_settings[i].name) == s)
            found = config->device_settings[i];
    return found;
}

/* A flag that names no device lands with the CPU. Those that only a GPU can use then hold for every GPU. */
static bool find_settings(plan *p, site *s, const sluice_config *config, sluice_error *err) {
    device_settings common = settings_of(p, p->cpu, config);
    s->settings = settings_of(p, s, config);
    if (s->settings.expert_cache == CACHE_AUTO)
        s->settings.expert_cache = common.expert_cache;
    if (common.maps_weights && !s->settings.maps_weights) {
        s->settings.maps_weights = s->memory.unified;
        s->settings.origin = s->settings.origin ? s->settings.origin : common.origin;
    }
    s->mapped = site_home(s) && s->settings.maps_weights;
    return !s->mapped || (s->memory.reads_imported && s->device->memory->import) ||
           FAIL(err, "%s: %s cannot read the weights where the file is mapped; use weights = copy",
                s->settings.origin, s->device->info.name);
}

bool plan_find_budgets(plan *p, const sluice_config *config, sluice_error *err) {
    p->budget = devices_host_memory(p->devices);
    p->budget -= MIN(p->budget, config->host_taken);
    for (site *s = p->sites; s <= p->cpu; s++) {
        if (!device_describe_memory(s->device, &s->memory, err) || !find_settings(p, s, config, err))
            return false;
        /* Of the devices that work on host memory, the smallest limit holds for all. */
        if (!site_home(s) && s->settings.memory && (!p->budget_origin || s->settings.memory < p->budget)) {
            p->budget = s->settings.memory;
            p->budget_origin = s->settings.origin;
        }
    }
    for (site *s = p->sites; s <= p->cpu; s++) {
        /* An integrated GPU's driver may allow it only a part of the RAM. */
        uint64_t free_bytes =
            s->memory.unified ? MIN(p->budget, s->memory.total_bytes) : s->memory.free_bytes;
        if (!site_home(s))
            s->budget = p->budget;
        else if (s->settings.memory)
            s->budget = MIN(s->settings.memory, free_bytes);
        else
            s->budget = free_bytes - (s->memory.unified ? 0 : MIN(DEVICE_SPARE, free_bytes / 16));
    }
    return true;
}

memory_use plan_memory(const plan *p, const site *home) {
    memory_use use = {.state = layout_bytes(&p->layout, home, USE_STATE),
                      .work = layout_bytes(&p->layout, home, USE_LONG_WORK) +
                              layout_bytes(&p->layout, home, USE_SHORT_WORK)};
    if (home) {
        uint64_t pinned = home->pool.pinned * home->pool.slot_bytes;
        use.weights = layout_bytes(&p->layout, home, USE_WEIGHTS) + pinned;
        use.cache = layout_bytes(&p->layout, home, USE_POOL) - pinned;
    }
    for (const graph_value *value = p->graph.values; (!home || home->mapped) && value; value = value->next)
        if (value->weight && value->home == home && !value->repeats && !value->buffers[LANE_LONG])
            use.weights += value->weight->bytes;
    for (const site *s = p->sites; !home && s < p->cpu; s++) {
        use.work += s->staging_bytes;
        use.weights -= MIN(use.weights, s->pool.pinned_bytes);
    }
    return use;
}

static int64_t total_of(memory_use use) {
    return (int64_t)(use.weights + use.state + use.cache + use.work);
}

/* Mapped weights need not fit, as the system reads them again, unless the user holds them or set a limit. */
static bool holds_weights(const plan *p, const sluice_config *config) {
    return config->no_mmap || config->mlock || p->budget_origin;
}

static int64_t host_bytes(const plan *p, bool with_weights) {
    memory_use use = plan_memory(p, NULL);
    int64_t bytes = total_of(use) - (with_weights ? 0 : (int64_t)use.weights);
    for (const site *s = p->sites; s < p->cpu; s++)
        bytes += s->memory.unified ? total_of(plan_memory(p, s)) : 0;
    return bytes;
}

static int64_t host_spare(const plan *p) {
    return p->budget_origin ? 0 : (int64_t)MIN(HOST_SPARE, p->budget / 8);
}

int64_t plan_host_room(const plan *p, const sluice_config *config, bool comfortably) {
    return (int64_t)p->budget - host_bytes(p, comfortably || holds_weights(p, config)) -
           (comfortably ? host_spare(p) : 0);
}

int64_t plan_room(const plan *p, const site *home) {
    int64_t room = (int64_t)home->budget - total_of(plan_memory(p, home));
    if (home->memory.unified)
        room = MIN(room, (int64_t)p->budget - host_bytes(p, false) - host_spare(p));
    return p->layout.cramped == home ? MIN(room, -1) : room;
}

void plan_staging(plan *p, const sluice_config *config) {
    for (site *s = p->sites; s < p->cpu; s++) {
        uint64_t most = s->pool.slots ? STREAMING_STAGING : LOADING_STAGING;
        most = s->memory.largest_buffer ? MIN(most, 3 * s->memory.largest_buffer) : most;
        bool is_staged = site_home(s) && plan_uses(p, s);
        s->staging_bytes = is_staged ? MAX(LEAST_STAGING, MIN(most, p->model->info.bytes / 16)) : 0;
    }
    int64_t bytes = host_bytes(p, true);
    p->exceeds_memory = !holds_weights(p, config) && bytes > (int64_t)p->budget;
    for (site *s = p->sites; s < p->cpu; s++)
        s->imports_experts =
            s->pool.slots && !s->mapped && (double)bytes <= MOST_PINNED_SHARE * (double)p->budget;
    for (const graph_node *node = p->graph.nodes; node; node = node->next)
        if (node->split)
            node->split->imported =
                node->site->imports_experts || node->site->mapped; /* until it has been tried */
}

static bool refuse(const plan *p, const char *what, const char *where, uint64_t budget, int64_t room,
                   const char *remedy, const char *origin, sluice_error *err) {
    FAIL(err,
         "the plan does not fit%s%s: %sthe KV cache for %u tokens and the working memory take %.2f GiB of "
         "%.2f "
         "GiB, %" PRId64 " bytes too many; %s",
         *where ? " on " : "", where, what, p->capacity.context, ((double)budget - (double)room) / GIB,
         (double)budget / GIB, -room, remedy);
    return origin && FAIL_WITHIN(err, "%s", origin);
}

/* The setting or the last rule that bears on the site. */
static const char *origin_for(const plan *p, const sluice_config *config, const site *s) {
    const char *origin = s->settings.origin;
    for (size_t i = 0; !s->settings.memory && i < config->rule_count; i++)
        origin = plan_find_site(p, config->rules[i].device) == s ? config->rules[i].origin : origin;
    return origin;
}

bool plan_check_fit(const plan *p, const sluice_config *config, sluice_error *err) {
    if (p->layout.cramped)
        return FAIL(err, "a chunk of %u tokens needs a larger buffer than %s can have; lower -ub",
                    p->capacity.chunk, p->layout.cramped->device->info.name);
    for (site *s = p->sites; s < p->cpu; s++)
        if (site_home(s) && plan_uses(p, s) && plan_room(p, s) < 0)
            return refuse(p, s->pool.slots ? "the weights, the expert cache, " : "the weights, ",
                          s->device->info.name, s->budget, plan_room(p, s),
                          "place less there, or lower -c or -ub", origin_for(p, config, s), err);
    int64_t room = plan_host_room(p, config, false);
    return room >= 0 || refuse(p, holds_weights(p, config) ? "the weights, " : "", "", p->budget, room,
                               "lower -c or -ub", p->budget_origin, err);
}
