/* Choosing a site for each op: by the rules, and then by the choice. An op that neither puts anywhere goes to
 * the first device on host memory that takes it, and so does one that a GPU declines. */
#include "placement/plan.h"

#include "experts/split.h"

typedef struct {
    plan *plan;
    const sluice_config *config;
    const choice *choice;
    site *router; /* of the latest route op */
    sluice_error *err;
} assigner;

/* The share that has a layer, or NULL. Sets whether it has the layer's experts too. */
static const share *share_of_layer(const assigner *a, uint32_t layer, bool *resident) {
    const choice *c = a->choice;
    uint32_t layers = a->plan->model->dims.layers, end = 0;
    const share *found = NULL;
    for (size_t i = 1; !found && i < c->count; i++) {
        end += c->shares[i].layers;
        found = layer < end ? &c->shares[i] : NULL;
    }
    if (!found && c->count && layers - layer <= c->shares[0].layers) {
        found = c->shares;
        end = layers;
    }
    *resident = found && end - layer <= found->resident;
    return found;
}

/* NULL for host memory. */
static site *chosen_site(const assigner *a, const graph_node *node, bool *resident) {
    const choice *c = a->choice;
    *resident = false;
    if (node->layer >= 0) {
        const share *s = share_of_layer(a, (uint32_t)node->layer, resident);
        return s ? s->site : NULL;
    }
    return c->count && c->shares[0].layers && (node->role == ROLE_OUTPUT || c->embeds) ? c->shares[0].site
                                                                                       : NULL;
}

static site *wanted_site(const assigner *a, const graph_node *node, const ruling *rule, bool *resident) {
    site *chosen = chosen_site(a, node, resident);
    if (rule->any_gpu)
        return chosen ? chosen : a->choice->shares[0].site;
    return rule->site ? rule->site : chosen;
}

static bool note_declined(plan *p, declined_ops note, sluice_error *err) {
    declined_ops *notes = (declined_ops *)p->declined.data;
    for (size_t i = 0; i < p->declined.size / sizeof note; i++)
        if (notes[i].site == note.site && notes[i].kind == note.kind &&
            !strcmp(notes[i].reason.message, note.reason.message)) {
            notes[i].count++;
            return true;
        }
    return buffer_append(&p->declined, &note, sizeof note, err);
}

/* Leaves the node as it was if the site declines. */
static bool offer(assigner *a, graph_node *node, site *s, sluice_fault *why_not) {
    return graph_offer(&a->plan->graph, node, s, why_not) ||
           note_declined(a->plan, (declined_ops){s, node->op.kind, *why_not, 1}, a->err);
}

static bool assign_node(assigner *a, graph_node *node, site *wanted) {
    plan *p = a->plan;
    sluice_fault why_not;
    node->site = NULL;
    if (wanted && !offer(a, node, wanted, &why_not))
        return false;
    for (site *s = p->sites; !node->site && s <= p->cpu; s++) {
        bool may_have_it = s == p->cpu || (!site_home(s) && (!wanted || site_home(wanted)));
        if (may_have_it && s != wanted && !offer(a, node, s, &why_not))
            return false;
    }
    return node->site || FAIL(a->err, "no device can run this model's %s op: %s",
                              op_describe(node->op.kind)->name, why_not.message);
}

/* The two share a cache, so they must share a memory. */
static bool assign_cache_users(assigner *a, graph_node *store, graph_node *attention, site *wanted) {
    if (!assign_node(a, attention, wanted) ||
        !assign_node(a, store, wanted && site_home(wanted) ? site_home(attention->site) : wanted))
        return false;
    return site_home(store->site) == site_home(attention->site) || assign_node(a, attention, NULL);
}

static bool takes(assigner *a, const graph_node *node, site *s, bool *taken) {
    graph_node trial = *node;
    sluice_fault why_not;
    trial.site = NULL;
    bool ok = offer(a, &trial, s, &why_not);
    *taken = trial.site;
    return ok;
}

/* The main site of a split also adds up the shares. */
static bool can_be_main(assigner *a, const graph_node *node, site *s, bool *taken) {
    sluice_tensor sum = node->op.experts.out;
    graph_node adding = {.op = {.size = sizeof adding.op,
                                .kind = SLUICE_OP_COMBINE,
                                .combine = {sum, .residual = sum, .out = sum, .scale = 1}},
                         .layer = node->layer};
    return takes(a, node, s, taken) && (!*taken || takes(a, &adding, s, taken));
}

/* Each expert's site, with NULL for the CPU, which also gets those that their own sites decline. */
static site **expert_homes(assigner *a, const graph_node *node, const ruling *rule, site *others) {
    plan *p = a->plan;
    uint32_t experts = p->model->dims.experts;
    site **homes = graph_alloc(&p->graph, experts, sizeof(void *));
    if (!graph_ok(&p->graph, a->err))
        return NULL;
    for (site *s = p->sites; s < p->cpu; s++) {
        bool asked = false, taken = false;
        for (uint32_t e = 0; e < experts; e++) {
            if ((rule->experts[e] ? rule->experts[e] : others) != s)
                continue;
            if (!asked && !takes(a, node, s, &taken))
                return NULL;
            asked = true;
            homes[e] = taken ? s : NULL;
        }
    }
    return homes;
}

static uint32_t count_at(site *const *homes, uint32_t experts, const site *s) {
    uint32_t count = 0;
    for (uint32_t e = 0; e < experts; e++)
        count += (homes ? homes[e] : NULL) == s;
    return count;
}

/* Experts in host memory belong to the GPU that routes them, if that has slots or some of them for good. */
static bool assign_experts(assigner *a, graph_node *node, const ruling *rule) {
    plan *p = a->plan;
    uint32_t experts = p->model->dims.experts;
    bool resident;
    site *wanted = wanted_site(a, node, rule, &resident), *gpu = site_home(a->router), **homes = NULL;
    wanted = rule->site || (resident && wanted == gpu) ? wanted : NULL;
    if (rule->experts) {
        homes = expert_homes(a, node, rule, wanted);
        if (!homes)
            return false;
        wanted = count_at(homes, experts, homes[0]) == experts && homes[0] ? homes[0] : p->cpu;
    }
    if (wanted && wanted != p->cpu)
        return assign_node(a, node, wanted);
    bool taken = false;
    if (gpu && !can_be_main(a, node, gpu, &taken))
        return false;
    split_count(node, taken ? gpu : p->cpu, homes);
    if (taken && (gpu->pool.slots || count_at(homes, experts, gpu)))
        split_mark(&p->graph, node, gpu, homes, a->config->streamed_share);
    else if (count_at(homes, experts, NULL) < experts)
        split_mark(&p->graph, node, p->cpu, homes, 0);
    else
        return assign_node(a, node, wanted);
    return true;
}

bool plan_assign(plan *p, const sluice_config *config, const choice *c, sluice_error *err) {
    assigner a = {p, config, c, p->cpu, err};
    const ruling *rule = p->rulings;
    bool ok = true, resident;
    for (graph_node *node = p->graph.nodes; ok && node; node = node->next, rule++) {
        if (node->op.kind == SLUICE_OP_KV_STORE)
            ok = assign_cache_users(&a, node, node->next, wanted_site(&a, node->next, rule + 1, &resident));
        else if (node->op.kind == SLUICE_OP_EXPERTS && node->role == ROLE_EXPERTS)
            ok = assign_experts(&a, node, rule);
        else if (!node->site)
            ok = assign_node(&a, node, wanted_site(&a, node, rule, &resident));
        a.router = node->op.kind == SLUICE_OP_ROUTE ? node->site : a.router;
    }
    return ok && graph_ok(&p->graph, err);
}
