/* The architectures: each is a NAME_architecture in a file here, and one entry in this list. */
#ifndef SLUICE_MODELS_ARCHITECTURES_H
#define SLUICE_MODELS_ARCHITECTURES_H

#include "models/blocks.h"

/* clang-format off */
#define ARCHITECTURES(X)                                                          \
    X(llama) X(qwen2) X(qwen3) X(qwen3moe) X(qwen3next) X(qwen35) X(qwen35moe)    \
    X(gpt_oss) X(gemma3) X(glm4moe) X(granitemoe)
/* clang-format on */

#define DECLARE_ARCHITECTURE(name) extern const architecture name##_architecture;
ARCHITECTURES(DECLARE_ARCHITECTURE)

#endif
