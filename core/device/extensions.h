/* Finding the optional tables of an open device. */
#ifndef SLUICE_DEVICE_EXTENSIONS_H
#define SLUICE_DEVICE_EXTENSIONS_H

#include "device/devices.h"

/* Sets the device's tables. Fails if one is short, lacks a required call or lacks the table that it builds
 * on. */
bool extensions_find(device *d, sluice_error *err);

#endif
