/* The architectures: each is one file here that defines NAME_architecture, and one entry in this list. */
#ifndef SLUICE_MODELS_ARCHITECTURES_H
#define SLUICE_MODELS_ARCHITECTURES_H

#include "models/blocks.h"

#define ARCHITECTURES(X) X(llama) X(qwen2) X(qwen3) X(qwen3moe)

#define DECLARE_ARCHITECTURE(name) extern const architecture name##_architecture;
ARCHITECTURES(DECLARE_ARCHITECTURE)

#endif
