/* A thread that reads parts of a mapped file before they are needed, for a model that is larger than memory.
 */
#ifndef SLUICE_WEIGHTS_READ_AHEAD_H
#define SLUICE_WEIGHTS_READ_AHEAD_H

#include "base/error.h"

typedef struct read_ahead read_ahead;

read_ahead *read_ahead_new(sluice_error *err);
void read_ahead_free(read_ahead *r);
/* Never waits. If the reader is far behind, its oldest request is dropped, since that is being used by now.
 */
void read_ahead_ask(read_ahead *r, const void *address, uint64_t bytes);

#endif
