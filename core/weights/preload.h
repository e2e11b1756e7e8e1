/* Threads that bring a model's weights into memory from the start, at the speed of the disk. Otherwise
 * each expert would be fetched, in the middle of a pass, by the first token that needs it. */
#ifndef SLUICE_WEIGHTS_PRELOAD_H
#define SLUICE_WEIGHTS_PRELOAD_H

#include "weights/gguf.h"

/* A multiple of every page size. */
#define HUGE_PAGE (2 * MIB)

typedef struct preload preload;

/* Reads the `needed` tensors to `shards`: for each shard, its mapping or else room for a copy of it. */
preload *preload_start(const gguf *file, const bool *needed, const uint8_t *const *shards, sluice_error *err);
/* These accept NULL. The first reports progress; the second abandons what is not yet read. */
void preload_wait(preload *p);
void preload_free(preload *p);

#endif
