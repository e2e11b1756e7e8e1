/* Building a graph, laying out its memory and binding it to a pass. */
#include "graph/layout.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { TOKENS = 24, NODES = 60 };

static graph empty_graph(void) {
    return (graph){.capacity = {{{TOKENS, 4, 1}}, {{TOKENS / 3, 2, 1}}}};
}

static sluice_tensor project(graph *g, sluice_tensor x, uint32_t width, sluice_tensor residual) {
    sluice_projection p = {.weight =
                               graph_fixed(g, VALUE_STATE, tensor_make(SLUICE_F32, x.shape[0], width, 1)),
                           .residual = residual,
                           .out = graph_like(g, x, SLUICE_F32, width)};
    graph_add(g, (sluice_op){.kind = SLUICE_OP_LINEAR, .linear = {x, {p}, 1}});
    return p.out;
}

static graph_layout lay_out(graph *g) {
    graph_layout layout;
    sluice_error err;
    cr_assert(!g->failed, "%s", g->error.message);
    cr_assert(graph_lay_out(g, &layout, &err));
    return layout;
}

/* Memory, and the nodes from the first that needs it to the last. */
typedef struct {
    uint64_t begin, end;
    int first, last;
    const graph_buffer *buffer;
} claim;

static int node_number(const graph *g, const graph_node *wanted) {
    int number = 0;
    for (const graph_node *node = g->nodes; node != wanted; node = node->next)
        number++;
    return number;
}

static size_t list_claims(const graph *g, lane in, claim *claims) {
    size_t count = 0;
    for (const graph_value *v = g->values; v; v = v->next) {
        bool brief = v->kind == VALUE_TEMPORARY;
        uint64_t offset = v->places[in].offset;
        claims[count++] = (claim){offset, offset + v->bytes[in], brief ? node_number(g, v->first_use) : 0,
                                  brief ? node_number(g, v->last_use) : NODES, v->buffers[in]};
    }
    return count;
}

static bool clash(const claim *a, const claim *b) {
    return a->buffer == b->buffer && a->first <= b->last && b->first <= a->last && a->begin < b->end &&
           b->begin < a->end;
}

static void build_at_random(graph *g, unsigned seed, site *home) {
    sluice_tensor values[NODES + 1] = {graph_rows(g, VALUE_PORT, SLUICE_F32, 32, PER_TOKEN)};
    for (int i = 1; i <= NODES; i++) {
        sluice_tensor x = values[rand_r(&seed) % i], residual = values[rand_r(&seed) % i];
        values[i] = rand_r(&seed) % 2 ? project(g, x, residual.shape[0], residual)
                                      : project(g, x, 1 + rand_r(&seed) % 700, (sluice_tensor){0});
        uint64_t bytes = i % 3 ? rand_r(&seed) % 30000 : 0;
        g->last_node->scratch =
            graph_add_value(g, &(graph_value){.kind = VALUE_TEMPORARY, .bytes = {bytes, bytes / 2}});
    }
    for (graph_value *v = g->values; v; v = v->next)
        v->home = home;
}

/* Odd seeds are on a device whose buffers are small. */
Test(graph, what_is_needed_together_never_overlaps) {
    site narrow = {.memory.largest_buffer = 100000};
    for (unsigned seed = 0; seed < 40; seed++) {
        graph g = empty_graph();
        build_at_random(&g, seed, seed % 2 ? &narrow : NULL);
        cr_expect_null(lay_out(&g).cramped);
        claim claims[3 * NODES + 1];
        size_t count = list_claims(&g, seed / 2 % LANES, claims), faults = 0;
        for (const claim *a = claims; a < claims + count; a++) {
            faults += a->begin % SCRATCH_ALIGNMENT != 0 || a->end > a->buffer->bytes;
            faults +=
                seed % 2 && a->buffer->bytes > narrow.memory.largest_buffer && (a->begin || !a->buffer->unit);
            for (const claim *b = claims; b < a; b++)
                faults += clash(a, b);
        }
        cr_expect_eq(faults, 0, "seed %u", seed);
        graph_free(&g);
    }
}

static uint64_t work_for_layers(int layers) {
    graph g = empty_graph();
    sluice_tensor x = graph_rows(&g, VALUE_PORT, SLUICE_F32, 256, PER_TOKEN);
    for (int i = 0; i < layers; i++)
        x = project(&g, project(&g, x, 768, (sluice_tensor){0}), 256, x);
    graph_layout layout = lay_out(&g);
    uint64_t bytes = layout_bytes(&layout, NULL, USE_LONG_WORK);
    graph_free(&g);
    return bytes;
}

Test(graph, more_layers_need_no_more_working_memory) {
    cr_expect_eq(work_for_layers(100), work_for_layers(4));
}

Test(graph, a_pass_sets_the_rows_and_skips_ops_without_any) {
    graph g = empty_graph();
    project(&g, graph_rows(&g, VALUE_PORT, SLUICE_F32, 8, PER_OUTPUT), 16, (sluice_tensor){0});
    lay_out(&g);
    sluice_op op;
    cr_assert(graph_bind(g.nodes, LANE_LONG, (pass_size){{[PER_TOKEN] = 9, [PER_OUTPUT] = 3}}, &op));
    const sluice_projection *p = op.linear.projections;
    cr_expect(op.linear.x.shape[1] == 3 && p->out.shape[1] == 3 && p->weight.shape[1] == 16);
    cr_expect_not(graph_bind(g.nodes, LANE_LONG, (pass_size){{[PER_TOKEN] = 9}}, &op));
    graph_free(&g);
}

Test(graph, the_first_failure_ends_the_building) {
    graph g = empty_graph();
    g.layer = 7;
    sluice_tensor x = graph_rows(&g, VALUE_PORT, SLUICE_F32, 8, PER_TOKEN);
    sluice_tensor later = project(&g, project(&g, x, 16, x), 8, x);
    graph_fail(&g, "another cause");
    cr_expect(g.failed && !g.nodes && !sluice_present(&later));
    cr_expect(strstr(g.error.message, "layer 7: ") && strstr(g.error.message, "residual"), "%s",
              g.error.message);
    graph_free(&g);
}
