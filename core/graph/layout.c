#include "graph/layout.h"

#include "base/buffer.h"

/* Neighbours start at different places within a page, so that rows of a power-of-two width that are read
 * and written together do not compete for the same cache sets. */
enum { PAGE_BYTES = 4096, STAGGER_BYTES = 320 };

typedef struct {
    uint64_t begin, end;
} extent;

typedef struct {
    buffer live; /* extents in use, in rising order */
    uint64_t high_water;
} work_space;

/* Takes the first gap that is large enough. */
static bool take(work_space *space, uint64_t bytes, uint64_t *offset, sluice_error *err) {
    if (!buffer_extend(&space->live, sizeof(extent), err))
        return false;
    extent *live = (extent *)space->live.data;
    size_t count = space->live.size / sizeof *live - 1, at = 0;
    bytes = roundup(bytes, PAGE_BYTES) + STAGGER_BYTES;
    for (*offset = 0; at<count && * offset + bytes> live[at].begin; at++)
        *offset = live[at].end;
    memmove(live + at + 1, live + at, (count - at) * sizeof *live);
    live[at] = (extent){*offset, *offset + bytes};
    space->high_water = MAX(space->high_water, live[at].end);
    return true;
}

static void release(work_space *space, uint64_t offset) {
    extent *live = (extent *)space->live.data;
    size_t count = space->live.size / sizeof *live, kept = 0;
    for (size_t i = 0; i < count; i++)
        if (live[i].begin != offset)
            live[kept++] = live[i];
    space->live.size = kept * sizeof *live;
}

/* A temporary takes its place when an op writes it first, and gives it up after its last reader. */
static bool lay_out_node(work_space *space, graph_node *node, sluice_error *err) {
    const op_info *info = op_describe(node->op.kind);
    for (size_t i = 0; i < info->operand_count; i++) {
        graph_value *value = graph_operand(node, i);
        if (value && value->kind == VALUE_TEMPORARY && value->first_use == node &&
            !take(space, value->bytes, &value->offset, err))
            return false;
    }
    if (!take(space, tensor_bytes(&node->op.scratch), &node->op.scratch.offset, err))
        return false;
    release(space, node->op.scratch.offset);
    for (size_t i = 0; i < info->operand_count; i++) {
        const graph_value *value = graph_operand(node, i);
        if (value && value->kind == VALUE_TEMPORARY && value->last_use == node)
            release(space, value->offset);
    }
    return true;
}

bool graph_lay_out(graph *g, graph_layout *layout, sluice_error *err) {
    work_space space = {0};
    bool ok = true;
    *layout = (graph_layout){0};
    for (graph_value *value = g->values; ok && value; value = value->next) {
        if (value->kind == VALUE_PORT) {
            ok = take(&space, value->bytes, &value->offset, err);
        } else if (value->kind == VALUE_STATE) {
            value->offset = layout->state_bytes;
            layout->state_bytes += roundup(value->bytes, PAGE_BYTES);
            layout->growing_bytes += value->grows ? value->bytes : 0;
        }
    }
    for (graph_node *node = g->nodes; ok && node; node = node->next)
        ok = lay_out_node(&space, node, err);
    layout->work_bytes = space.high_water;
    buffer_free(&space.live);
    return ok;
}
