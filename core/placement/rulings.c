/* What the user's rules say of each node. An op goes where the rules put its weights. */
#include "placement/plan.h"

#include "base/log.h"

#include <stdlib.h>
#include <strings.h>

typedef struct {
    site *site; /* NULL for a rule about a GPU that is not there */
    bool matched;
} rule_state;

typedef struct {
    plan *plan;
    const sluice_config *config;
    rule_state *states;
    sluice_error *err;
    bool lacked_memory; /* to match a regular expression */
} reader;

site *plan_find_site(const plan *p, const char *name) {
    bool any_gpu = !strncmp(name, "gpu", 3) && !name[3 + strspn(name + 3, "0123456789")];
    long gpus_to_skip = any_gpu ? strtol(name + 3, NULL, 10) : -1;
    for (site *s = p->sites; s < p->sites + p->site_count; s++) {
        const sluice_device_info *info = &s->device->info;
        if (!strcasecmp(info->name, name) || (info->kind == SLUICE_DEVICE_GPU && gpus_to_skip-- == 0))
            return s;
    }
    return NULL;
}

static bool refuse_device(const plan *p, const char *origin, const char *name, sluice_error *err) {
    FAIL(err, "%s: there is no device '%s' in use; the devices are:", origin, name);
    for (size_t i = 0; i < p->site_count; i++)
        FAIL(err, "%s %s", err->message, p->sites[i].device->info.name);
    return false;
}

static bool find_sites(reader *r) {
    const sluice_config *config = r->config;
    for (size_t i = 0; i < config->device_settings_count; i++) {
        const device_settings *settings = &config->device_settings[i];
        if (!plan_find_site(r->plan, settings->name))
            return refuse_device(r->plan, settings->origin, settings->name, r->err);
    }
    const placement_rule *ignored = NULL;
    for (size_t i = 0; i < config->rule_count; i++) {
        const placement_rule *rule = &config->rules[i];
        r->states[i].site = plan_find_site(r->plan, rule->device);
        if (!r->states[i].site && !rule->optional)
            return refuse_device(r->plan, rule->origin, rule->device, r->err);
        ignored = r->states[i].site ? ignored : rule;
    }
    if (ignored)
        log_line(SLUICE_LOG_INFO,
                 "%s has no effect, as there is no such GPU; `sluice devices` says what was found",
                 ignored->origin);
    return true;
}

static bool matches(reader *r, size_t index, const graph_node *node, const char *tensor) {
    const placement_rule *rule = &r->config->rules[index];
    /* What merely scales the experts' sum stays where that sum is added up. */
    tensor_role role = node->role == ROLE_EXPERTS && !*tensor ? ROLE_FFN : node->role;
    bool found =
        r->states[index].site && (rule->role != ROLE_PATTERN || *tensor) &&
        rule_matches(rule, tensor, node->layer, (int)r->plan->model->dims.layers, role, &r->lacked_memory);
    r->states[index].matched |= found;
    return found;
}

/* One more than the index of the last rule that matches the whole tensor, or 0. */
static size_t last_match(reader *r, const graph_node *node, const char *tensor) {
    size_t last = 0;
    for (size_t i = 0; i < r->config->rule_count; i++)
        last = matches(r, i, node, tensor) && !r->config->rules[i].experts.count ? i + 1 : last;
    return last;
}

static bool deciding_rule(reader *r, const graph_node *node, size_t *decider) {
    graph_value *values[MOST_OPERANDS + 1];
    const char *decided_by = NULL;
    bool has_weights = false;
    for (size_t i = 0, count = graph_values_of(node, values); i < count; i++) {
        const gguf_tensor *weight = values[i]->weight;
        size_t rule = weight ? last_match(r, node, weight->name) : 0;
        has_weights |= weight != NULL;
        if (!rule)
            continue;
        const site *earlier = decided_by ? r->states[*decider - 1].site : NULL,
                   *here = r->states[rule - 1].site;
        if (earlier && earlier != here)
            return FAIL(r->err,
                        "%s: the rules put %s on %s and %s on %s, but one op reads both; place them together",
                        r->config->rules[MAX(rule, *decider) - 1].origin, decided_by,
                        earlier->device->info.name, weight->name, here->device->info.name);
        *decider = MAX(*decider, rule);
        decided_by = weight->name;
    }
    *decider = has_weights ? *decider : last_match(r, node, "");
    return true;
}

static bool check_single_experts(const reader *r, const placement_rule *rule) {
    uint32_t experts = r->plan->model->dims.experts;
    for (size_t i = 0; i < rule->experts.count; i++) {
        index_range range = rule->experts.ranges[i];
        if ((uint32_t)(range.last == INT32_MAX ? range.first : range.last) >= experts)
            return FAIL(r->err, "%s: the model's experts are numbered 0 to %u", rule->origin, experts - 1);
    }
    return true;
}

/* Rules from `first` on are not overridden by one for the whole layer. */
static bool rule_single_experts(reader *r, const graph_node *node, size_t first, ruling *out) {
    uint32_t experts = r->plan->model->dims.experts;
    for (size_t i = 0; i < r->config->rule_count; i++) {
        const placement_rule *rule = &r->config->rules[i];
        if (!rule->experts.count || !matches(r, i, node, "experts"))
            continue;
        if (!check_single_experts(r, rule))
            return false;
        if (i < first)
            continue;
        if (!out->experts && !(out->experts = arena_alloc(&r->plan->memory, experts, sizeof(void *), r->err)))
            return false;
        for (uint32_t e = 0; e < experts; e++)
            out->experts[e] = index_set_has(rule->experts, (int32_t)e) ? r->states[i].site : out->experts[e];
    }
    return true;
}

static bool rule_node(reader *r, const graph_node *node, ruling *out) {
    size_t decider = 0;
    if (!deciding_rule(r, node, &decider))
        return false;
    if (decider) {
        out->site = r->states[decider - 1].site;
        out->any_gpu = site_home(out->site) && !strcmp(r->config->rules[decider - 1].device, "gpu");
    }
    return node->role != ROLE_EXPERTS || node->op.kind != SLUICE_OP_EXPERTS ||
           rule_single_experts(r, node, decider, out);
}

/* -cmoe asks for nothing when the model is dense, and llama.cpp lets it pass. */
static bool must_match(const placement_rule *rule) {
    return !rule->optional && (rule->source == RULE_FROM_FILE || rule->role != ROLE_EXPERTS);
}

bool plan_read_rules(plan *p, const sluice_config *config, sluice_error *err) {
    size_t count = 0;
    for (const graph_node *node = p->graph.nodes; node; node = node->next)
        count++;
    reader r = {p, config, allocate(config->rule_count, sizeof(rule_state), err), err, false};
    ruling *next = p->rulings = arena_alloc(&p->memory, count, sizeof *p->rulings, err);
    bool ok = r.states && next && find_sites(&r);
    for (const graph_node *node = p->graph.nodes; ok && node; node = node->next)
        ok = rule_node(&r, node, next++);
    if (r.lacked_memory)
        ok = FAIL_MEMORY(err);
    for (size_t i = 0; ok && i < config->rule_count; i++)
        if (!r.states[i].matched && must_match(&config->rules[i]))
            ok = FAIL(err, "%s: this rule matches no tensor of the model, whose layers are 0 to %u",
                      config->rules[i].origin, p->model->dims.layers - 1);
    free(r.states);
    return ok;
}
