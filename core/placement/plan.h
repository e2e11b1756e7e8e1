/* A plan: the model's graph, sized for the settings and the memory, with a device for every op.
 *
 * The user's rules fix what they name. A choice settles the rest in a few numbers, and the search tries
 * choices by building the whole plan for each, so what it measures is exactly what would run. */
#ifndef SLUICE_PLACEMENT_PLAN_H
#define SLUICE_PLACEMENT_PLAN_H

#include "graph/layout.h"
#include "models/model.h"

/* Ops of one kind that a device declined for one reason, and that run on another. */
typedef struct {
    const site *site;
    sluice_op_kind kind;
    sluice_fault reason;
    int count;
} declined_ops;

/* What the rules say of one node. */
typedef struct {
    site *site;     /* NULL if they leave it to the planner */
    bool any_gpu;   /* the planner picks which; `site` is the first */
    site **experts; /* optional: for single experts, with NULL for those that follow `site` */
} ruling;

enum { MOST_SHARES = 16 };
#define ALL_LAYERS UINT32_MAX

/* What a device with memory of its own gets, of what the rules leave open. */
typedef struct {
    site *site;
    uint32_t layers;   /* all of these but their experts */
    uint32_t resident; /* so many of them, from the last, with their experts too */
    uint32_t slots;    /* for the experts of the others */
} share;

/* The first share has the output and the last layers, the others have the first layers in turn, and the CPU
 * has any between. */
typedef struct {
    uint32_t context, chunk;
    bool embeds; /* the first share has the embedding */
    size_t count;
    share shares[MOST_SHARES];
} choice;

typedef struct {
    const sluice_model *model;
    device_set *devices;
    arena memory;
    site *sites, *cpu; /* in the devices' order, so the CPU is last */
    size_t site_count;
    ruling *rulings;           /* for each node of the model's own graph */
    uint64_t budget;           /* of host memory */
    const char *budget_origin; /* of the setting that limits it, or NULL */

    /* For the choice that was built last. */
    model_capacity capacity;
    graph graph;
    model_ports ports;
    graph_layout layout;
    buffer declined;     /* of declined_ops */
    bool exceeds_memory; /* mapped weights will be read from disk again and again */
} plan;

/* plan.c. Reads no weights. Call plan_free even after a failure. */

bool plan_make(plan *p, const sluice_model *model, const sluice_config *config, sluice_error *err);
void plan_free(plan *p);
/* Builds the graph for a choice, whether it fits or not. */
bool plan_build(plan *p, const sluice_config *config, const choice *c, sluice_error *err);
bool plan_uses(const plan *p, const site *s);
/* The devices in use, as "cpu (avx2)". The text belongs to the plan. */
const char *plan_device_names(plan *p, sluice_error *err);

/* rulings.c */

/* NULL if no open device has the name. */
site *plan_find_site(const plan *p, const char *name);
/* Applies the rules to the model's own graph, and checks that each names something. */
bool plan_read_rules(plan *p, const sluice_config *config, sluice_error *err);

/* assign.c */

/* Gives each node a site. */
bool plan_assign(plan *p, const sluice_config *config, const choice *c, sluice_error *err);

/* fit.c. `home` is NULL for host memory. */

typedef struct {
    uint64_t weights; /* with the pinned experts */
    uint64_t state, cache;
    uint64_t work; /* in host memory, with the staging */
} memory_use;

bool plan_find_budgets(plan *p, const sluice_config *config, sluice_error *err);
memory_use plan_memory(const plan *p, const site *home);
/* Bytes that the device could still take; negative if it has too many. */
int64_t plan_room(const plan *p, const site *home);
/* Likewise for the host. With `comfortably`, mapped weights and a margin count too. */
int64_t plan_host_room(const plan *p, const sluice_config *config, bool comfortably);
/* Decides how experts are uploaded, by what the host's memory allows. */
void plan_staging(plan *p, const sluice_config *config);
bool plan_check_fit(const plan *p, const sluice_config *config, sluice_error *err);

/* predict.c */

bool plan_measure(plan *p, site *s, sluice_error *err);
/* Measures the sites in use. */
bool plan_measure_used(plan *p, sluice_error *err);
/* Seconds for a prompt, or with 1 token for a step, from their rates. */
double plan_predict(const plan *p, uint32_t tokens);
/* The same for one pass, whose tokens come after `depth` others. */
double plan_predict_pass(const plan *p, pass_size size, uint32_t depth);

/* report.c */

/* As sluice_plan_report. With `predicts`, the sites in use must have been measured. */
char *plan_report(const plan *p, bool predicts, sluice_error *err);

/* search.c */

/* Leaves the best choice built, or one that does not fit if none does. */
bool plan_search(plan *p, const sluice_config *config, sluice_error *err);

#endif
