/* Choosing a device for each op. An op goes where the rules put its weights; the rest go to the first device
 * that takes them. */
#include "placement/plan.h"

#include <stdlib.h>
#include <strings.h>

typedef struct {
    const device *device; /* NULL for a rule about a GPU that is not there */
    bool matched;
} rule_state;

typedef struct {
    plan *plan;
    const sluice_config *config;
    rule_state *states;
    sluice_error *err;
} assigner;

const device *plan_find_device(const plan *p, const char *name) {
    bool any_gpu = !strncmp(name, "gpu", 3) && !name[3 + strspn(name + 3, "0123456789")];
    long gpus_to_skip = any_gpu ? strtol(name + 3, NULL, 10) : -1;
    for (size_t i = 0; i < devices_count(p->devices); i++) {
        const device *d = devices_at(p->devices, i);
        if (!strcasecmp(d->info.name, name) || (d->info.kind == SLUICE_DEVICE_GPU && gpus_to_skip-- == 0))
            return d;
    }
    return NULL;
}

static bool refuse_device(const plan *p, const char *origin, const char *name, sluice_error *err) {
    FAIL(err, "%s: there is no device '%s' in use; the devices are:", origin, name);
    for (size_t i = 0; i < devices_count(p->devices); i++)
        FAIL(err, "%s %s", err->message, devices_at(p->devices, i)->info.name);
    return false;
}

static bool find_devices(assigner *a) {
    const sluice_config *config = a->config;
    for (size_t i = 0; i < config->device_settings_count; i++) {
        const device_settings *settings = &config->device_settings[i];
        if (!plan_find_device(a->plan, settings->name))
            return refuse_device(a->plan, settings->origin, settings->name, a->err);
    }
    for (size_t i = 0; i < config->rule_count; i++) {
        const placement_rule *rule = &config->rules[i];
        a->states[i].device = plan_find_device(a->plan, rule->device);
        if (!a->states[i].device && !rule->optional)
            return refuse_device(a->plan, rule->origin, rule->device, a->err);
    }
    return true;
}

static bool check_single_experts(assigner *a, size_t index, const rule_state *others) {
    const placement_rule *rule = &a->config->rules[index];
    uint32_t experts = a->plan->model->dims.experts;
    for (size_t i = 0; i < rule->experts.count; i++) {
        index_range range = rule->experts.ranges[i];
        if ((uint32_t)(range.last == INT32_MAX ? range.first : range.last) >= experts)
            return FAIL(a->err, "%s: the model's experts are numbered 0 to %u", rule->origin, experts - 1);
    }
    if (a->states[index].device != (others ? others->device : devices_at(a->plan->devices, 0)))
        return FAIL(a->err,
                    "%s: one layer's experts cannot be split between devices; place them all together",
                    rule->origin);
    return true;
}

/* Sets *ruled to the last rule that matches, if any does. */
static bool apply_rules(assigner *a, const graph_node *node, const char *tensor, const rule_state **ruled) {
    for (size_t i = 0; i < a->config->rule_count; i++) {
        const placement_rule *rule = &a->config->rules[i];
        if (!a->states[i].device || (rule->role == ROLE_PATTERN && !*tensor) ||
            !rule_matches(rule, tensor, node->layer, (int)a->plan->model->dims.layers, node->role))
            continue;
        a->states[i].matched = true;
        if (rule->experts.count && !check_single_experts(a, i, *ruled))
            return false;
        *ruled = &a->states[i];
    }
    return true;
}

static bool deciding_rule(assigner *a, const graph_node *node, const rule_state **ruled) {
    const char *decided_by = NULL;
    bool has_weights = false;
    for (size_t i = 0; i < op_describe(node->op.kind)->operand_count; i++) {
        const graph_value *value = graph_operand(node, i);
        const rule_state *rule = NULL;
        if (!value || !value->weight)
            continue;
        has_weights = true;
        if (!apply_rules(a, node, value->weight->name, &rule))
            return false;
        if (rule && decided_by && rule->device != (*ruled)->device)
            return FAIL(a->err,
                        "%s: the rules put %s on %s and %s on %s, but one op reads both; place them together",
                        a->config->rules[MAX(rule, *ruled) - a->states].origin, decided_by,
                        (*ruled)->device->info.name, value->weight->name, rule->device->info.name);
        if (rule) {
            *ruled = rule;
            decided_by = value->weight->name;
        }
    }
    return has_weights || apply_rules(a, node, "", ruled);
}

static bool note_declined(plan *p, declined_ops note, sluice_error *err) {
    declined_ops *notes = (declined_ops *)p->declined.data;
    for (size_t i = 0; i < p->declined.size / sizeof note; i++)
        if (notes[i].device == note.device && notes[i].kind == note.kind &&
            !strcmp(notes[i].reason.message, note.reason.message)) {
            notes[i].count++;
            return true;
        }
    return buffer_append(&p->declined, &note, sizeof note, err);
}

static bool assign_node(assigner *a, graph_node *node) {
    const rule_state *rule = NULL;
    if (!deciding_rule(a, node, &rule))
        return false;
    const device *ruled = rule ? rule->device : NULL;
    sluice_op op;
    graph_bind(node, a->plan->graph.capacity, &op);
    declined_ops note = {.kind = op.kind, .count = 1};
    uint64_t scratch_bytes;
    size_t count = devices_count(a->plan->devices);
    for (size_t i = 0; i < count; i++) {
        note.device = devices_at(a->plan->devices, i);
        if (ruled && ruled != note.device && i + 1 < count) /* the last, the CPU, takes what is declined */
            continue;
        if (device_supports(note.device, &op, &scratch_bytes, &note.reason)) {
            node->device = note.device;
            return tensor_scratch(scratch_bytes, &node->op.scratch, a->err);
        }
        if (!note_declined(a->plan, note, a->err))
            return false;
    }
    return FAIL(a->err, "no device can run this model's %s op: %s", op_describe(op.kind)->name,
                note.reason.message);
}

/* -cmoe asks for nothing when the model is dense, and llama.cpp lets it pass. */
static bool must_match(const placement_rule *rule) {
    return !rule->optional && (rule->source == RULE_FROM_FILE || rule->role != ROLE_EXPERTS);
}

bool plan_assign(plan *p, const sluice_config *config, sluice_error *err) {
    assigner a = {p, config, allocate(config->rule_count, sizeof(rule_state), err), err};
    bool ok = a.states && find_devices(&a);
    for (graph_node *node = p->graph.nodes; ok && node; node = node->next)
        ok = assign_node(&a, node);
    for (size_t i = 0; ok && i < config->rule_count; i++)
        if (!a.states[i].matched && must_match(&config->rules[i]))
            ok = FAIL(err, "%s: this rule matches no tensor of the model, whose layers are 0 to %u",
                      config->rules[i].origin, p->model->dims.layers - 1);
    free(a.states);
    return ok;
}
