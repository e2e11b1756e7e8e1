/* A model's sizes and constants, read from its GGUF keys. */
#ifndef SLUICE_MODELS_DIMENSIONS_H
#define SLUICE_MODELS_DIMENSIONS_H

#include "weights/gguf.h"

enum { MAX_HEAD_SIZE = 512 };

typedef struct {
    uint32_t layers, context, width, vocabulary;
    uint32_t heads, kv_heads, head_size;
    uint32_t rotated; /* dimensions of a head that the rope turns */
    uint32_t hidden;  /* of a dense feed-forward block */
    uint32_t experts, used_experts, expert_hidden;
    float epsilon;
} dimensions;

/* Reads the keys that start with an architecture's name. After the first failure, reads do nothing. */
typedef struct {
    const gguf *file;
    const char *architecture;
    bool failed;
    sluice_error *err;
} key_reader;

/* As a fallback, makes the key required. */
#define KEY_REQUIRED (-1)

uint32_t key_count(key_reader *keys, const char *name, int64_t min, int64_t max, int64_t fallback);
double key_real(key_reader *keys, const char *name, double min, double max, double fallback);
/* Empty if absent. */
gguf_string key_text(key_reader *keys, const char *name);

/* What every transformer has. */
void read_common_dimensions(key_reader *keys, dimensions *d);
void read_dense_dimensions(key_reader *keys, dimensions *d);
void read_expert_dimensions(key_reader *keys, dimensions *d);

#endif
