/* The backend of devices that are only described: it takes every op and has memory, but runs nothing. */
#ifndef SLUICE_DEVICE_DESCRIBED_H
#define SLUICE_DEVICE_DESCRIBED_H

#include "device/machine_file.h"

extern const sluice_backend described_backend;
/* In place of that table's `open` and `extension`. Returns true. */
bool described_open(device *d);

/* Adds, as a plugin with this path, the machine's devices that no plugin in the list has. */
bool described_add(plugin_list *list, const char *path, const described_machine *machine, sluice_error *err);

#endif
