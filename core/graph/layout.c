#include "graph/layout.h"

/* In host memory, neighbours start at different places within a page, so that rows of a power-of-two width
 * that are read and written together do not compete for the same cache sets. */
enum { PAGE_BYTES = 4096, STAGGER_BYTES = 320, DEVICE_ALIGNMENT = 256 };

typedef struct {
    uint64_t begin, end;
} extent;

typedef struct {
    graph *graph;
    graph_layout *layout;
    sluice_error *err;
} planner;

static uint64_t padded(const graph_value *value, lane in) {
    uint64_t bytes = value->bytes[in];
    if (value->home)
        return roundup(MAX(bytes, 1), DEVICE_ALIGNMENT);
    return roundup(bytes, PAGE_BYTES) + (value->kind == VALUE_STATE ? 0 : STAGGER_BYTES);
}

/* The first gap that is large enough; returns the number of extents before it. */
static size_t find_gap(const graph_buffer *b, uint64_t bytes, uint64_t *offset) {
    const extent *live = (const extent *)b->live.data;
    size_t count = b->live.size / sizeof *live, at = 0;
    *offset = b->use < USE_LONG_WORK ? b->bytes : 0;
    for (; at < count && live[at].begin < *offset + bytes; at++)
        *offset = live[at].end;
    return at;
}

static graph_buffer *buffer_with_room(planner *p, const graph_value *value, buffer_use use, uint64_t bytes) {
    uint64_t limit =
        value->home && value->home->memory.largest_buffer ? value->home->memory.largest_buffer : UINT64_MAX;
    graph_buffer **end = &p->layout->buffers;
    for (; *end; end = &(*end)->next) {
        uint64_t offset;
        if ((*end)->home != value->home || (*end)->use != use)
            continue;
        find_gap(*end, bytes, &offset);
        if (offset + bytes <= limit)
            return *end;
    }
    if (bytes > limit && use >= USE_LONG_WORK)
        p->layout->cramped = value->home;
    *end = graph_alloc(p->graph, 1, sizeof **end);
    if (*end)
        **end = (graph_buffer){.home = value->home, .use = use, .unit = bytes > limit ? value->unit : 0};
    return graph_ok(p->graph, p->err) ? *end : NULL;
}

static bool take(planner *p, graph_value *value, buffer_use use, lane in) {
    uint64_t bytes = padded(value, in), offset;
    graph_buffer *b = buffer_with_room(p, value, use, bytes);
    if (!b)
        return false;
    size_t at = find_gap(b, bytes, &offset), count = b->live.size / sizeof(extent);
    value->buffers[in] = b;
    value->places[in].offset = offset;
    b->bytes = b->unit ? value->bytes[in] : MAX(b->bytes, offset + bytes); /* whole pieces, so no padding */
    if (use < USE_LONG_WORK)
        return true;
    if (!buffer_extend(&b->live, sizeof(extent), p->err))
        return false;
    extent *live = (extent *)b->live.data;
    memmove(live + at + 1, live + at, (count - at) * sizeof *live);
    live[at] = (extent){offset, offset + bytes};
    return true;
}

static void release(const graph_value *value, lane in) {
    buffer *extents = &value->buffers[in]->live;
    extent *live = (extent *)extents->data;
    size_t count = extents->size / sizeof *live, kept = 0;
    for (size_t i = 0; i < count; i++)
        if (live[i].begin != value->places[in].offset)
            live[kept++] = live[i];
    extents->size = kept * sizeof *live;
}

typedef bool value_visitor(planner *p, const graph_node *node, graph_value *value, lane in);

/* A node's parts count as the node itself, since they run at the same time. */
static bool visit_values(planner *p, const graph_node *node, lane in, value_visitor *visit) {
    for (const graph_node *part = node; part; part = graph_next_part(node, part)) {
        graph_value *values[MOST_OPERANDS + 1];
        for (size_t i = 0, count = graph_values_of(part, values); i < count; i++)
            if (!visit(p, node, values[i], in))
                return false;
    }
    return true;
}

static bool note_use(planner *p, const graph_node *node, graph_value *value, lane in) {
    (void)p, (void)in;
    value->first_use = value->first_use ? value->first_use : node;
    value->last_use = node;
    return true;
}

static bool take_at_first_use(planner *p, const graph_node *node, graph_value *value, lane in) {
    (void)node;
    return value->kind != VALUE_TEMPORARY || value->buffers[in] || take(p, value, USE_LONG_WORK + in, in);
}

static bool release_at_last_use(planner *p, const graph_node *node, graph_value *value, lane in) {
    (void)p;
    if (value->kind == VALUE_TEMPORARY && value->last_use == node)
        release(value, in);
    return true;
}

static bool lay_out_lane(planner *p, lane in) {
    bool ok = true;
    for (graph_value *value = p->graph->values; ok && value; value = value->next)
        ok = value->kind != VALUE_PORT || take(p, value, USE_LONG_WORK + in, in);
    for (const graph_node *node = p->graph->nodes; ok && node; node = node->next)
        ok = visit_values(p, node, in, take_at_first_use) && visit_values(p, node, in, release_at_last_use);
    return ok;
}

/* A tied embedding is two values of one weight, both outside the layers. */
static const graph_value *laid_out_already(const graph *g, const graph_value *value) {
    for (const graph_value *other = g->values; value->first_use->layer < 0 && other != value;
         other = other->next)
        if (other->weight == value->weight && other->home == value->home)
            return other;
    return NULL;
}

static bool lay_out_lasting(planner *p, graph_value *value) {
    if (value->kind == VALUE_PORT || value->kind == VALUE_TEMPORARY || !value->first_use)
        return true;
    const graph_value *same = value->weight ? laid_out_already(p->graph, value) : NULL;
    value->repeats = same;
    if (value->weight && (!value->home || site_maps(value->home, value->weight)))
        return true;
    buffer_use use = value->weight ? USE_WEIGHTS : value->kind == VALUE_POOL ? USE_POOL : USE_STATE;
    if (!same && !take(p, value, use, LANE_LONG))
        return false;
    same = same ? same : value;
    for (lane in = 0; in < LANES; in++) {
        value->buffers[in] = same->buffers[LANE_LONG];
        value->places[in] = same->places[LANE_LONG];
    }
    return true;
}

bool graph_lay_out(graph *g, graph_layout *layout, sluice_error *err) {
    planner p = {g, layout, err};
    bool ok = true;
    *layout = (graph_layout){0};
    for (const graph_node *node = g->nodes; node; node = node->next)
        visit_values(&p, node, LANE_LONG, note_use);
    for (graph_value *value = g->values; ok && value; value = value->next)
        ok = lay_out_lasting(&p, value);
    ok = ok && lay_out_lane(&p, LANE_LONG) && lay_out_lane(&p, LANE_SHORT);
    for (graph_buffer *b = layout->buffers; b; b = b->next)
        buffer_free(&b->live);
    return ok;
}

uint64_t layout_bytes(const graph_layout *layout, const site *home, buffer_use use) {
    uint64_t bytes = 0;
    for (const graph_buffer *b = layout->buffers; b; b = b->next)
        bytes += b->home == home && b->use == use ? b->bytes : 0;
    return bytes;
}
