/* Getting experts from host memory into pools: at start-up, and one at a time afterwards. */
#include "experts/split.h"

#include "base/log.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct {
    const uint8_t *begin, *end;
} host_range;

static const uint8_t *stored_at(const expert_piece *piece, uint32_t expert) {
    return (const uint8_t *)graph_address(piece->stack, LANE_LONG) + expert * piece->stride;
}

bool split_upload(const expert_split *s, const site *to, uint32_t expert, int32_t slot, sluice_error *err) {
    place start = place_plus(to->pool.value->places[LANE_LONG], (uint64_t)slot * to->pool.slot_bytes);
    for (const expert_piece *piece = s->pieces; piece < s->pieces + EXPERT_PIECES; piece++)
        if (piece->bytes && !link_write(to->link, SLUICE_QUEUE_TRANSFER, place_plus(start, piece->offset),
                                        stored_at(piece, expert), piece->bytes, err))
            return false;
    return true;
}

bool split_await_slot(const site *to, slot_claim claim, uint64_t *ordered, sluice_error *err) {
    bool known = claim.ticket <= *ordered;
    *ordered = MAX(*ordered, claim.ticket);
    return known || link_order(to->link, SLUICE_QUEUE_TRANSFER, claim.ticket, err);
}

static int by_address(const void *a, const void *b) {
    const host_range *x = a, *y = b;
    return (x->begin > y->begin) - (x->begin < y->begin);
}

/* The pages of the stored weights of the site's splits, from the first of those on. */
static bool list_ranges(const graph_node *first, buffer *ranges, sluice_error *err) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    for (const graph_node *node = first; node; node = node->next)
        for (size_t i = 0; node->split && node->site == first->site && i < EXPERT_PIECES; i++) {
            const expert_piece *piece = &node->split->pieces[i];
            if (!piece->bytes)
                continue;
            host_range range = {stored_at(piece, 0),
                                stored_at(piece, node->split->experts - 1) + piece->bytes};
            range.begin -= (uintptr_t)range.begin % page;
            range.end += -(uintptr_t)range.end % page;
            if (!buffer_append(ranges, &range, sizeof range, err))
                return false;
        }
    return true;
}

/* Whatever cannot be imported goes through staging. */
static bool import_experts(const graph_node *first, sluice_error *err) {
    buffer list = {0};
    bool ok = list_ranges(first, &list, err), imported = ok;
    host_range *ranges = (host_range *)list.data;
    size_t count = list.size / sizeof *ranges;
    if (count)
        qsort(ranges, count, sizeof *ranges, by_address);
    sluice_error why_not;
    for (size_t i = 0; imported && i < count;) {
        host_range joined = ranges[i++];
        for (; i < count && ranges[i].begin <= joined.end; i++)
            joined.end = MAX(joined.end, ranges[i].end);
        imported =
            link_import(first->site->link, joined.begin, (uint64_t)(joined.end - joined.begin), &why_not);
    }
    if (ok && !imported)
        log_line(SLUICE_LOG_DEBUG, "experts are uploaded through staging memory: %s", why_not.message);
    buffer_free(&list);
    return ok;
}

static bool open_cache(site *s, const graph *g, const expert_split *split, sluice_error *err) {
    int layers = 0;
    for (const graph_node *node = g->nodes; !s->cache && node; node = node->next)
        layers = MAX(layers, node->layer + 1);
    if (!s->cache)
        s->cache =
            cache_new(&s->pool, (uint32_t)layers, split->experts, split->head->op.experts.ids.shape[0], err);
    return s->cache;
}

/* A cache starts with the same share of every layer, leaving free the room that a long prompt streams
 * through. */
static uint32_t first_fill(const expert_split *s) {
    const expert_pool *pool = &s->head->site->pool;
    uint64_t filled =
        pool->slots == pool->movable ? pool->slots : pool->slots - MIN(pool->slots, 2 * s->experts);
    uint32_t movable = 0;
    for (uint32_t e = 0; e < s->experts; e++)
        movable += !s->homes[e];
    return pool->caches && filled ? (uint32_t)(filled * movable / pool->movable) : 0;
}

static bool load(const graph *g, expert_split *s, sluice_error *err) {
    site *main = s->head->site;
    int layer = s->head->layer;
    uint32_t to_cache = first_fill(s);
    if (site_home(main) && !open_cache(main, g, s, err))
        return false;
    for (uint32_t e = 0; e < s->experts; e++) {
        site *to = s->homes[e] ? site_home(s->homes[e]) : to_cache ? main : NULL;
        if (!to)
            continue;
        if (!open_cache(to, g, s, err))
            return false;
        to_cache -= !s->homes[e];
        slot_claim claim =
            s->homes[e] ? cache_pin(to->cache, layer, e) : cache_claim(to->cache, layer, e, false);
        if (!split_upload(s, to, e, claim.slot, err))
            return false;
    }
    place found;
    if (main->cache)
        cache_used(main->cache, cache_slots(main->cache, layer), 0);
    s->imported = link_find_import(main->link, stored_at(&s->pieces[0], 0), s->pieces[0].bytes, &found);
    return true;
}

bool splits_load(graph *g, sluice_error *err) {
    uint64_t total = 0, done = 0;
    for (const graph_node *node = g->nodes; node; node = node->next)
        total += node->split ? node->split->experts * node->split->expert_bytes : 0;
    for (const graph_node *node = g->nodes; node; node = node->next) {
        expert_split *s = node->split;
        if (!s)
            continue;
        bool is_first = s->before->head->layer >= node->layer;
        if ((is_first && node->site->imports_experts && !import_experts(node, err)) || !load(g, s, err))
            return false;
        done += s->experts * s->expert_bytes;
        log_progress("placing the experts", "B", done, total);
    }
    return true;
}
