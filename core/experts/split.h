/* One layer's experts, shared between devices.
 *
 * The layer's own node, the head, stays on the main site, where its input is made and its output is needed.
 * On a GPU it computes the experts that are in that GPU's pool already. The others are uploaded and computed
 * in waves, or computed by the CPU where they lie, or by the helper sites that rules pinned them to. Each
 * part is an experts op with a slot table, so the sharing changes from pass to pass while the graph does not.
 * The sums are added to the head's output in a fixed order. */
#ifndef SLUICE_EXPERTS_SPLIT_H
#define SLUICE_EXPERTS_SPLIT_H

#include "experts/cache.h"
#include "experts/policy.h"
#include "graph/pass.h"

enum { SPLIT_IDS, SPLIT_X, SPLIT_WEIGHTS, SPLIT_INPUTS };
enum { EXPERT_PIECES = 6 }; /* gate, up and down, and their biases */

/* One tensor's share of an expert. */
typedef struct {
    sluice_tensor stack; /* as stored in host memory; absent if the model has none */
    uint64_t stride, bytes;
    uint64_t offset; /* within a slot */
} expert_piece;

typedef struct split_helper {
    struct split_helper *next;
    graph_node *sends[SPLIT_INPUTS], *work, *fetch, *deliver;
} split_helper;

typedef struct expert_split expert_split;
struct expert_split {
    graph_node *head;
    site **homes; /* of each expert that is pinned; NULL for the others */
    uint32_t experts;
    expert_piece pieces[EXPERT_PIECES];
    uint64_t expert_bytes;
    double forced; /* for prompts, as split_costs has it */
    bool imported; /* the main site reads the stored experts without staging */

    /* Where the main site is the CPU, `cpu` is the head and there are no fetches, waves or `deliver`. */
    graph_node *fetches[SPLIT_INPUTS], *wave, *cpu, *deliver, *add;
    split_helper *helpers;
    expert_split *before; /* the main site's previous split, or its last if this is the first */

    /* Room for a pass's work, and what is left of it. */
    uint32_t *loads;
    expert_load *missing;
    int32_t *table;
    uint64_t arrival;     /* the transfer ticket of the latest upload */
    double spare_seconds; /* of the link, that the cache may use for the next admissions */
};

/* split_build.c. Counting comes first, for every layer whose experts could be shared. */

/* `homes` may be NULL. */
void split_count(const graph_node *node, site *main, site *const *homes);
/* Marks a node as shared, before the graph is partitioned. */
void split_mark(graph *g, graph_node *node, site *main, site *const *homes, double forced);
/* After that: gives the sites their pools and each split its parts. */
bool splits_build(graph *g, site *cpu, sluice_error *err);
expert_speed split_speed(const expert_split *s, const site *on);
split_costs split_costs_of(const expert_split *s, uint32_t tokens, bool is_prompt);

/* split_upload.c */

/* Once the graph has memory: uploads the pinned experts, and fills the caches. */
bool splits_load(graph *g, sluice_error *err);
/* Holds the transfer queue back until a claimed slot is free. `ordered` is the compute ticket that it is
 * known to wait for. */
bool split_await_slot(const site *to, slot_claim claim, uint64_t *ordered, sluice_error *err);
/* Queues an expert's pieces on the transfer queue. */
bool split_upload(const expert_split *s, const site *to, uint32_t expert, int32_t slot, sluice_error *err);

/* split_run.c */

bool split_run(pass *p, expert_split *s, sluice_error *err);

#endif
