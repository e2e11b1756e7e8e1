/* What the shortcuts need to know. */
#ifndef SIMULATED_SHORTCUTS_H
#define SIMULATED_SHORTCUTS_H

#include "base/file.h"

/* From now on, large copies from this file are of weights. */
void shortcuts_set_weights(const mapping *file);

#endif
