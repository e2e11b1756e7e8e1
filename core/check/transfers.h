/* The cases of the memory, queues and timestamps extensions. Each is for a device that has that table, and
 * says in `why` what was wrong. */
#ifndef SLUICE_CHECK_TRANSFERS_H
#define SLUICE_CHECK_TRANSFERS_H

#include "check/rig.h"

enum { COPY_CASES = 4, QUEUE_CASES = 2, TIMESTAMP_CASES = 1 };

/* Odd copies among device, staging and imported buffers. */
bool transfers_check_copies(rig *r, size_t index, sluice_error *why);
/* Data that passes from one queue to the other and back, with no wait in between. */
bool transfers_check_order(rig *r, size_t index, sluice_error *why);
bool transfers_check_timestamps(rig *r, size_t index, sluice_error *why);

#endif
