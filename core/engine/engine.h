/* What a service needs of an engine beyond the public calls. */
#ifndef SLUICE_ENGINE_ENGINE_H
#define SLUICE_ENGINE_ENGINE_H

#include "engine/step_costs.h"
#include "state/sequences.h"

static inline bool engine_needs_snapshots(const sluice_model *model) {
    return model_has_state(model, STATE_WINDOW) || model_has_state(model, STATE_RECURRENT);
}

/* As sluice_engine_new, and unless `costs` is NULL it also predicts those of its steps. */
sluice_engine *engine_new(const sluice_model *model, const sluice_config *config, step_costs *costs,
                          sluice_error *err);
sequences *engine_sequences(sluice_engine *engine);
/* For the background pass that has just begun. The stops must last until it ends. */
void engine_set_stops(sluice_engine *engine, const pass_stop *stops, size_t count);
/* Unless `tokens` is 0, sluice_engine_advance then ends after running one lengthy op for at most so many. */
void engine_set_pieces(sluice_engine *engine, int32_t tokens);
/* It does not change once the engine exists, so any thread may read it. */
const plan *engine_plan(const sluice_engine *engine);
pick_totals engine_picks(const sluice_engine *engine);
bool engine_uses_gpu(const sluice_engine *engine);
/* The host memory that the plan leaves over. */
uint64_t engine_spare_memory(const sluice_engine *engine, const sluice_config *config);

#endif
