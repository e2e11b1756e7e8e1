/* Reading the GGUF keys that start with an architecture's name. */
#ifndef SLUICE_MODELS_KEYS_H
#define SLUICE_MODELS_KEYS_H

#include "weights/gguf.h"

/* After the first failure, reads do nothing. */
typedef struct {
    const gguf *file;
    const char *architecture;
    uint64_t handled; /* one bit for each key that keys_refuse_unhandled knows, set once it is read */
    bool failed;
    sluice_error *err;
} key_reader;

/* As a fallback, makes the key required. */
#define KEY_REQUIRED (-1)

uint32_t key_count(key_reader *keys, const char *name, int64_t min, int64_t max, int64_t fallback);
double key_real(key_reader *keys, const char *name, double min, double max, double fallback);
/* Empty if absent. */
gguf_string key_text(key_reader *keys, const char *name);
/* NULL unless the key is an array, which must then hold at least `count` numbers. */
const gguf_value *key_list(key_reader *keys, const char *name, uint32_t count);

/* Fails if the key is there with another value, since we would compute as if it had this one. */
void key_expect(key_reader *keys, const char *name, double expected);
/* Fails if a key that changes a model's result is in use, and has not been read. */
void keys_refuse_unhandled(key_reader *keys);

#endif
