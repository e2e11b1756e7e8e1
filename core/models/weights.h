/* Finding a model's weights by name while its graph is built. */
#ifndef SLUICE_MODELS_WEIGHTS_H
#define SLUICE_MODELS_WEIGHTS_H

#include "models/model.h"

typedef struct {
    char text[96];
} tensor_name;

tensor_name weight_name(const char *format, ...) PRINTF_LIKE(1, 2);

/* Within a layer, names are written without their "blk.N.". */
bool has_weight(const model_builder *b, const char *name);
/* Fails the graph unless the tensor is there with this shape. */
sluice_tensor weight_stack(model_builder *b, const char *name, uint32_t in, uint32_t out, uint32_t matrices);
sluice_tensor weight_matrix(model_builder *b, const char *name, uint32_t in, uint32_t out);
/* Small weights that ops read as they are, which must be F32. */
sluice_tensor weight_floats(model_builder *b, const char *name, uint32_t width, uint32_t rows);
sluice_tensor weight_vector(model_builder *b, const char *name, uint32_t width);
/* STEM.bias; absent if it is neither required nor in the file. */
sluice_tensor weight_bias(model_builder *b, const char *stem, uint32_t width, uint32_t rows, bool required);

#endif
