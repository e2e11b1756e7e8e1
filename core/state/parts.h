/* A model's state, wherever it lies, in the units that are copied and saved: one page of all the layers that
 * have one kind of cache, or one row of all recurrent layers. As bytes, a unit has its layers in order. */
#ifndef SLUICE_STATE_PARTS_H
#define SLUICE_STATE_PARTS_H

#include "executor/executor.h"

enum { STATE_KINDS = STATE_RECURRENT + 1 };

typedef struct {
    executor *executor;
    buffer parts[STATE_KINDS];
    size_t unit_bytes[STATE_KINDS]; /* 0 for a kind that the model lacks */
} state_parts;

/* Call state_parts_free even after a failure. */
bool state_parts_init(state_parts *p, const graph *g, executor *e, sluice_error *err);
void state_parts_free(state_parts *p);

/* Units are numbered as pages or rows are. */
bool state_parts_copy(const state_parts *p, state_kind kind, int32_t to, int32_t from, sluice_error *err);
bool state_parts_read(const state_parts *p, state_kind kind, uint8_t *to, int32_t unit, sluice_error *err);
bool state_parts_write(const state_parts *p, state_kind kind, int32_t unit, const uint8_t *from,
                       sluice_error *err);

#endif
