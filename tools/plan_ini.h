/* A plan's own choices, as the lines of a config file. */
#ifndef SLUICE_TOOLS_PLAN_INI_H
#define SLUICE_TOOLS_PLAN_INI_H

#include "cli.h"

/* Prints them commented out, so that the file still suits another machine. Nothing if the CPU has it all. */
void plan_print_choices(const json_t *plan);

#endif
