/* Results that are slow to find, kept in the cache folder under a key. Whatever goes wrong is just a miss. */
#ifndef SLUICE_BASE_MEMO_H
#define SLUICE_BASE_MEMO_H

#include <stddef.h>

/* These are sluice_host's `recall` and `remember`. */
size_t memo_recall(const char *key, void *data, size_t capacity);
void memo_remember(const char *key, const void *data, size_t size);

#endif
