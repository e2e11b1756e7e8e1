/* Settings of the machine that cost speed. */
#ifndef SLUICE_DEVICE_ADVICE_H
#define SLUICE_DEVICE_ADVICE_H

#include "base/error.h"

typedef struct {
    size_t count;
    sluice_error lines[3]; /* one for each kind of advice */
} advice;

/* `root` is put before every path: "" for the running system. */
advice advice_gather(const char *root, int threads, int default_threads);

/* False if a link of this rate, between the host and a GPU with memory of its own, is wide enough. */
bool advice_on_link(const char *device_name, double bytes_per_second, sluice_error *line);

#endif
