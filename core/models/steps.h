/* The steps that blocks share: each adds an op or two to the graph and returns the result. */
#ifndef SLUICE_MODELS_STEPS_H
#define SLUICE_MODELS_STEPS_H

#include "models/weights.h"

#define ABSENT ((sluice_tensor){0})

/* A temporary with the rows of `x`. */
sluice_tensor floats_like(model_builder *b, sluice_tensor x, uint32_t width);
/* A view of `width` columns of `x`. */
sluice_tensor columns(sluice_tensor x, uint32_t first, uint32_t width);

sluice_tensor step_pick_rows(model_builder *b, sluice_tensor table, sluice_tensor ids);
/* By NAME.weight. */
sluice_tensor step_norm(model_builder *b, sluice_tensor x, const char *name);
/* residual + scale * x * sigmoid(gate). Adds no op where that is `x` itself. */
sluice_tensor step_combine(model_builder *b, sluice_tensor x, float scale, sluice_tensor gate,
                           sluice_tensor residual);
/* Gathers into `out` the `size` columns from `first` on of every `period`. */
sluice_tensor step_slice(model_builder *b, sluice_tensor x, sluice_tensor out, uint32_t first, uint32_t size,
                         uint32_t period);

/* NAME.weight, with NAME.bias if the file has one. Adds no op. */
sluice_projection projection_of(model_builder *b, sluice_tensor x, const char *name, uint32_t width,
                                bool needs_bias);
sluice_tensor step_project(model_builder *b, sluice_tensor x, sluice_projection p);

/* A block's last op adds the stream `x` by itself, where nothing comes between. It takes as its residual what
 * the first of these returns, and the second finishes the sum. */
sluice_tensor fused_residual(const model_builder *b, sluice_tensor x, const char *after_norm);
sluice_tensor step_join(model_builder *b, sluice_tensor x, sluice_tensor result, const char *after_norm);
/* Ends a block that mixes tokens: projects `mixed` by NAME and joins it to the stream. */
sluice_tensor step_mixer_output(model_builder *b, sluice_tensor x, sluice_tensor mixed, const char *name,
                                bool needs_bias, const char *after_norm);

#endif
