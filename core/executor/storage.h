/* Gives a laid-out graph its memory, and puts the weights where they belong. */
#ifndef SLUICE_EXECUTOR_STORAGE_H
#define SLUICE_EXECUTOR_STORAGE_H

#include "graph/layout.h"
#include "weights/residence.h"

/* In host memory; the sites' links own the rest. */
typedef struct {
    residence weights;
    region regions[USES];
} storage;

/* The sites' links are open. Call storage_free even after a failure, once those are closed. */
bool storage_init(storage *s, graph *g, const graph_layout *layout, const gguf *file, residence_terms terms,
                  sluice_error *err);
void storage_free(storage *s);

#endif
