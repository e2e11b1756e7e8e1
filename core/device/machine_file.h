/* A machine described in an INI file, to plan for in place of the real one. docs/machines.md has the keys. */
#ifndef SLUICE_DEVICE_MACHINE_FILE_H
#define SLUICE_DEVICE_MACHINE_FILE_H

#include "device/rates.h"

enum { MOST_DESCRIBED_DEVICES = 16 };

typedef struct described_device {
    sluice_device_info info;
    sluice_memory_info memory; /* a unified device's is the CPU's */
    device_rates rates;
    int32_t cores; /* of the CPU; 0 if they are not given */
} described_device;

/* One of the devices is "cpu". */
typedef struct {
    described_device devices[MOST_DESCRIBED_DEVICES];
    size_t count;
} described_machine;

bool machine_file_read(const char *path, described_machine *out, sluice_error *err);
/* By its name in any letter case, or NULL. */
const described_device *machine_file_device(const described_machine *machine, const char *name);

#endif
