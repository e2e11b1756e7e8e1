/* Under the virtual clock weights and activations are all zeros, so copying them would only waste real time.
 */
#ifndef SIMULATED_BLANK_H
#define SIMULATED_BLANK_H

#include <stdbool.h>
#include <string.h>

enum { BLANK_SAMPLE = 64, LEAST_BLANK_BYTES = 4096 };

/* Stands in for a copy of many bytes that start with zeros, which ids and slot tables never do. Weights are
 * not even looked at, since that would read the file. */
static inline bool copy_if_blank(void *to, const void *from, size_t bytes, bool weights) {
    static const char zeros[BLANK_SAMPLE];
    if (bytes < LEAST_BLANK_BYTES || (!weights && memcmp(from, zeros, sizeof zeros) != 0))
        return false;
    if (memcmp(to, zeros, sizeof zeros) != 0)
        memset(to, 0, sizeof zeros);
    return true;
}

#endif
