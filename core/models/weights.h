/* Finding a model's weights by name while its graph is built. */
#ifndef SLUICE_MODELS_WEIGHTS_H
#define SLUICE_MODELS_WEIGHTS_H

#include "models/model.h"

/* Within a layer, names are written without their "blk.N.". */
bool has_weight(const model_builder *b, const char *name);
/* Fails the graph unless the tensor is there with this shape. */
sluice_tensor weight_stack(model_builder *b, const char *name, uint32_t in, uint32_t out, uint32_t matrices);
sluice_tensor weight_matrix(model_builder *b, const char *name, uint32_t in, uint32_t out);
/* A norm weight or bias, which must be F32. */
sluice_tensor weight_vector(model_builder *b, const char *name, uint32_t width);

#endif
