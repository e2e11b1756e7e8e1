/* The checks of a device's extensions. */
#ifndef SLUICE_CHECK_EXTENSIONS_H
#define SLUICE_CHECK_EXTENSIONS_H

#include "check/tally.h"

typedef enum {
    EXTENSION_MEMORY,
    EXTENSION_QUEUES,
    EXTENSION_TIMESTAMPS,
    EXTENSION_SEQUENCES,
    EXTENSION_CHECKS
} extension_part;

const char *extension_check_name(extension_part which);
/* Adds nothing to the tally if the device lacks that extension. `format` is that of the sequences' weights,
 * or NULL for all, of which `quick` takes a few. `activity` is as tally_announce's `err`. */
void extension_check(extension_part which, rig *r, const format_info *format, bool quick, tally *t,
                     sluice_error *activity);

#endif
