/* The instruction levels. A port is a folder like x86/ or arm/, and a line in levels.c. */
#ifndef SLUICE_CPU_LEVELS_H
#define SLUICE_CPU_LEVELS_H

#include "kernels.h"

/* The levels that this processor can run, best first and between commas. */
void levels_list(char *out, size_t size);
/* `name` is NULL for the best. False if there is no such level here. */
bool levels_fill(const char *name, cpu_kernels *k);

#endif
