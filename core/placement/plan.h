/* A plan: the model's graph, sized for the settings and the memory, with a device for every op. */
#ifndef SLUICE_PLACEMENT_PLAN_H
#define SLUICE_PLACEMENT_PLAN_H

#include "base/buffer.h"
#include "graph/layout.h"
#include "models/model.h"

/* Ops of one kind that a device declined for one reason, and that run on another. */
typedef struct {
    const device *device;
    sluice_op_kind kind;
    sluice_fault reason;
    int count;
} declined_ops;

typedef struct {
    const sluice_model *model;
    device_set *devices;
    model_capacity capacity;
    graph graph;
    model_ports ports;
    graph_layout layout;
    buffer declined; /* of declined_ops */
    uint64_t budget; /* of host memory, which all devices share */
} plan;

/* Reads no weights. Call plan_free even after a failure. */
bool plan_make(plan *p, const sluice_model *model, const sluice_config *config, sluice_error *err);
void plan_free(plan *p);

/* Gives each node of the graph a device and its scratch size, by the rules first and then by preference. */
bool plan_assign(plan *p, const sluice_config *config, sluice_error *err);
/* NULL if no open device has the name. */
const device *plan_find_device(const plan *p, const char *name);
bool plan_uses(const plan *p, const device *d);
/* The devices in use, as "cpu (avx2)". The text belongs to the plan. */
const char *plan_device_names(plan *p, sluice_error *err);

#endif
