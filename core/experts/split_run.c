/* One pass through a split. Everything that does not depend on the routing is queued before the host waits
 * for it, so the GPU and the link are busy during that round trip, and during the CPU's own share. */
#include "experts/split.h"

#include "graph/timing.h"

#include <math.h>

/* The share of the link's time that a step gives to filling the cache. Through staging it costs the CPU too.
 */
#define ADMISSION_SHARE 0.5
#define STAGED_ADMISSION_SHARE 0.1
/* In a prompt, an expert deserves a slot if it has this share of the tokens of the layer's average cached
 * one. */
#define WORTH_CACHING_SHARE 0.5
enum { MOST_SAVED_ADMISSIONS = 4 };

typedef struct {
    pass *pass;
    expert_split *split;
    site *main;
    int layer;
    uint32_t tokens;
    split_costs costs;
    uint32_t missing; /* entries of the split's list */
    bool has_inputs;  /* x and the weights are on their way to the host */
    uint64_t ordered; /* as split_upload has it */
    activity upload;  /* the batch of uploads in hand, if it has an amount */
    sluice_error *err;
} turn;

/* Uploads. */

static bool upload(turn *t, const expert_split *s, uint32_t expert, slot_claim claim) {
    if (t->upload.amount == 0) {
        t->upload = (activity){t->main, ACTIVITY_UPLOAD, s->head->layer, .amount = 0};
        if (!split_await_slot(t->main, claim, &t->ordered, t->err) ||
            !profile_begin(t->pass->profile, &t->upload, t->err))
            return false;
    }
    t->upload.amount += (double)s->expert_bytes;
    return split_await_slot(t->main, claim, &t->ordered, t->err) &&
           split_upload(s, t->main, expert, claim.slot, t->err);
}

static bool start_uploads(turn *t, expert_split *s) {
    bool ok =
        t->upload.amount == 0 || (profile_end(t->pass->profile, &t->upload, t->err) &&
                                  link_signal(t->main->link, SLUICE_QUEUE_TRANSFER, &s->arrival, t->err));
    t->upload.amount = 0;
    return ok;
}

/* Lists the experts that are nowhere but in host memory, with their real loads or else those expected. Sets
 * the time for the ones that are on the GPU. */
static void list_missing(turn *t, const uint32_t *loads) {
    const expert_split *s = t->split;
    const int32_t *slots = cache_slots(t->main->cache, t->layer);
    pick_totals *picks = &t->pass->profile->picks;
    double resident = 0, resident_tokens = 0;
    t->missing = 0;
    t->costs.gpu_free = 0;
    for (uint32_t e = 0; e < s->experts; e++) {
        float tokens = loads ? (float)loads[e] : (float)t->tokens * cache_chance(t->main->cache, t->layer, e);
        if (slots[e] != NO_SLOT) {
            t->costs.gpu_free += expert_seconds(t->costs.gpu, roundf(tokens));
            resident++;
            resident_tokens += tokens;
        } else if (!s->homes[e] && tokens >= 0.5f) {
            s->missing[t->missing++] = (expert_load){e, tokens};
        }
        picks->resident += loads && slots[e] != NO_SLOT && !s->homes[e] ? loads[e] : 0;
    }
    if (t->main->pool.caches && pass_reads_prompt(t->pass))
        t->costs.worth_caching = WORTH_CACHING_SHARE * resident_tokens / fmax(resident, 1);
    policy_sort(s->missing, t->missing);
}

/* While the GPU is still at this layer's attention, the link brings the experts that are likeliest to be
 * streamed anyway. */
static bool upload_likely(turn *t, uint32_t count) {
    uint32_t done = 0;
    for (; done < count; done++) {
        uint32_t expert = t->split->missing[done].expert;
        slot_claim claim = cache_claim(t->main->cache, t->layer, expert, false);
        if (claim.slot == NO_SLOT)
            break;
        if (!upload(t, t->split, expert, claim))
            return false;
    }
    t->costs.link_free = fmax(0, done * t->costs.upload - t->pass->link_idle_seconds);
    return start_uploads(t, t->split);
}

/* In a step, it brings what the layer before has just missed, for the steps to come. */
static bool admit(turn *t) {
    expert_split *before = t->split->before;
    double share = before->imported ? ADMISSION_SHARE : STAGED_ADMISSION_SHARE;
    double spare = share * t->pass->link_idle_seconds + before->spare_seconds, used = 0;
    while (used + t->costs.upload <= spare) {
        uint32_t expert;
        slot_claim claim = cache_admit(t->main->cache, before->head->layer, before->homes, &expert);
        if (claim.slot == NO_SLOT)
            break;
        if (!upload(t, before, expert, claim))
            return false;
        used += t->costs.upload;
    }
    t->split->spare_seconds = fmin(spare - used, MOST_SAVED_ADMISSIONS * t->costs.upload);
    t->costs.link_free = fmax(0, used - t->pass->link_idle_seconds);
    return start_uploads(t, before);
}

/* Shares. */

static bool run_with_table(turn *t, const graph_node *node, sluice_op *op, const int32_t *slots) {
    const expert_split *s = t->split;
    uint32_t present = 0;
    for (uint32_t e = 0; e < s->experts; e++)
        present += slots[e] != NO_SLOT;
    /* The op's cost supposes tokens for every matrix, but only so many are named. */
    double share = (double)present / op->experts.gate.shape[2];
    return link_write(node->site->link, SLUICE_QUEUE_COMPUTE, place_of(&op->experts.slots), slots,
                      s->experts * sizeof *slots, t->err) &&
           pass_run_op(t->pass, node, op, share, t->err);
}

static bool run_share(turn *t, const graph_node *node, const int32_t *slots) {
    sluice_op op;
    graph_bind(node, t->pass->lane, t->pass->size, &op);
    return run_with_table(t, node, &op, slots);
}

/* Runs experts of the main site's pool, once they have arrived. */
static bool run_pooled(turn *t, const graph_node *node, const int32_t *slots) {
    uint64_t ticket;
    if (!link_order(t->main->link, SLUICE_QUEUE_COMPUTE, t->split->arrival, t->err) ||
        !run_share(t, node, slots) || !link_signal(t->main->link, SLUICE_QUEUE_COMPUTE, &ticket, t->err))
        return false;
    t->split->arrival = 0;
    cache_used(t->main->cache, slots, ticket);
    return true;
}

static int32_t *empty_table(const expert_split *s) {
    for (uint32_t e = 0; e < s->experts; e++)
        s->table[e] = NO_SLOT;
    return s->table;
}

/* The table of a site that reads the stored experts. `home` is NULL for those that are not pinned. */
static const int32_t *stored_table(const expert_split *s, const site *home) {
    for (uint32_t e = 0; e < s->experts; e++)
        s->table[e] = s->homes[e] == home ? (int32_t)e : NO_SLOT;
    return s->table;
}

static bool has_tokens(const expert_split *s, const split_helper *h) {
    uint32_t e = 0;
    while (e < s->experts && (s->homes[e] != h->work->site || !s->loads[e]))
        e++;
    return e < s->experts;
}

static bool start_helpers(turn *t) {
    for (const split_helper *h = t->split->helpers; h; h = h->next) {
        const site *s = h->work->site;
        if (!has_tokens(t->split, h))
            continue;
        bool ok = true;
        for (size_t i = 0; ok && i < SPLIT_INPUTS; i++)
            ok = pass_run(t->pass, h->sends[i], t->err);
        uint64_t ticket;
        if (!ok ||
            !run_share(t, h->work, s->cache ? cache_slots(s->cache, t->layer) : stored_table(t->split, s)) ||
            !link_signal(s->link, SLUICE_QUEUE_COMPUTE, &ticket, t->err))
            return false;
    }
    return true;
}

static bool gather_helpers(turn *t) {
    for (const split_helper *h = t->split->helpers; h; h = h->next)
        if (has_tokens(t->split, h) &&
            !(pass_run(t->pass, h->fetch, t->err) && pass_finish_reads(t->pass, h->work->site, t->err) &&
              pass_run(t->pass, h->deliver, t->err) && pass_run(t->pass, t->split->add, t->err)))
            return false;
    return true;
}

static bool run_wave(turn *t, uint32_t first, uint32_t end) {
    int32_t *table = empty_table(t->split);
    for (const expert_load *load = t->split->missing + first; load < t->split->missing + end; load++) {
        slot_claim claim = cache_claim(t->main->cache, t->layer, load->expert, true);
        table[load->expert] = claim.slot;
        t->pass->profile->picks.streamed += (uint64_t)load->tokens;
        if (!upload(t, t->split, load->expert, claim))
            return false;
    }
    return start_uploads(t, t->split) && run_pooled(t, t->split->wave, table) &&
           pass_run(t->pass, t->split->add, t->err);
}

/* Slice `index` of `count` of the experts from `first` on. The op's residual and output swap roles each time,
 * and end in their own. */
static bool run_slice(turn *t, uint32_t first, uint32_t index, uint32_t count) {
    const expert_split *s = t->split;
    int32_t *table = empty_table(s);
    for (uint32_t i = first + index; i < t->missing; i += count) {
        table[s->missing[i].expert] = (int32_t)s->missing[i].expert;
        t->pass->profile->picks.on_cpu += (uint64_t)s->missing[i].tokens;
    }
    sluice_op op;
    graph_bind(s->cpu, t->pass->lane, t->pass->size, &op);
    if ((count - index) % 2 == 0) {
        sluice_tensor out = op.experts.out;
        op.experts.out = op.experts.residual;
        op.experts.residual = out;
    }
    if (!index)
        memset(sluice_row(&op.experts.residual, 0, 0), 0, tensor_bytes(&op.experts.residual));
    return run_with_table(t, s->cpu, &op, table);
}

/* The host queues only as much as it can without waiting for staging, and computes while that is carried. */
static uint32_t wave_size(const turn *t, uint32_t streamed) {
    const expert_split *s = t->split;
    uint32_t slots = t->main->pool.slots, size = slots >= s->experts ? streamed : slots / 2;
    if (!s->imported && streamed < t->missing)
        size = (uint32_t)MIN(size, link_staging_bytes(t->main->link) / s->expert_bytes);
    return MAX(size, 1);
}

static bool run_missing(turn *t, uint32_t streamed) {
    uint32_t size = wave_size(t, streamed), waves = howmany(streamed, size);
    uint32_t slices = MIN(t->missing - streamed, t->split->imported ? 1 : MAX(waves, 1));
    uint32_t rounds = MAX(waves, slices);
    for (uint32_t round = 0; round < rounds; round++) {
        if (round < waves && !run_wave(t, round * size, MIN(streamed, (round + 1) * size)))
            return false;
        if (round + slices >= rounds && !run_slice(t, streamed, round + slices - rounds, slices))
            return false;
    }
    return !slices ||
           (pass_run(t->pass, t->split->deliver, t->err) && pass_run(t->pass, t->split->add, t->err));
}

/* The turn. */

static bool fetch_inputs(turn *t) {
    t->has_inputs = true;
    return pass_run(t->pass, t->split->fetches[SPLIT_X], t->err) &&
           pass_run(t->pass, t->split->fetches[SPLIT_WEIGHTS], t->err);
}

static void count_routing(const turn *t) {
    sluice_op op;
    graph_bind(t->split->cpu, t->pass->lane, t->pass->size, &op);
    count_loads(&op.experts.ids, t->split->experts, t->split->loads);
}

static bool before_routing(turn *t) {
    expert_split *s = t->split;
    bool is_prompt = pass_reads_prompt(t->pass);
    split_forecast forecast = {.needs_cpu = true};
    if (is_prompt) {
        list_missing(t, NULL);
        forecast = policy_forecast(t->costs, s->missing, t->missing, t->pass->link_idle_seconds);
    }
    uint64_t ticket;
    /* Staging keeps the host busy, so the GPU is set going first. */
    return (s->imported || link_signal(t->main->link, SLUICE_QUEUE_COMPUTE, &ticket, t->err)) &&
           (is_prompt ? upload_likely(t, forecast.uploads) : admit(t)) &&
           pass_run(t->pass, s->fetches[SPLIT_IDS], t->err) &&
           (!(forecast.needs_cpu || s->helpers) || fetch_inputs(t)) &&
           link_start_reads(t->main->link, t->err) &&
           run_pooled(t, s->head, cache_slots(t->main->cache, t->layer));
}

static bool after_routing(turn *t) {
    expert_split *s = t->split;
    count_routing(t);
    cache_observe(t->main->cache, t->layer, s->loads, t->tokens);
    list_missing(t, s->loads);
    t->costs.gpu_free += t->costs.link_free;
    t->costs.cpu_free = t->has_inputs ? 0 : t->costs.gpu_free + t->costs.fetch;
    split_choice choice = policy_choose(&t->costs, s->missing, t->missing);
    t->pass->link_idle_seconds = policy_link_idle(choice);
    if (!choice.streamed)
        s->spare_seconds += (s->imported ? ADMISSION_SHARE : STAGED_ADMISSION_SHARE) * choice.cpu_done;
    if (choice.streamed < t->missing && !t->has_inputs &&
        !(fetch_inputs(t) && pass_finish_reads(t->pass, t->main, t->err)))
        return false;
    return start_helpers(t) && run_missing(t, choice.streamed) && gather_helpers(t);
}

bool split_run(pass *p, expert_split *s, sluice_error *err) {
    const graph_value *x = s->head->op.experts.x.buffer;
    turn t = {p, s, s->head->site, s->head->layer, p->size.rows[x->rows], .err = err};
    if (!t.tokens)
        return true;
    if (!site_home(t.main)) {
        count_routing(&t);
        return start_helpers(&t) && run_share(&t, s->head, stored_table(s, NULL)) && gather_helpers(&t);
    }
    t.costs = split_costs_of(s, t.tokens, pass_reads_prompt(p));
    cache_begin_layer(t.main->cache, t.layer);
    bool ok = before_routing(&t) && pass_finish_reads(p, t.main, err) && after_routing(&t);
    cache_end_layer(t.main->cache, t.layer);
    return ok;
}
