/* How a simulated device is set up. README.md lists the environment variables. */
#ifndef SIMULATED_SETTINGS_H
#define SIMULATED_SETTINGS_H

#include "sluice_extensions.h"

typedef enum { IMPORT_WORKS, IMPORT_REFUSES, IMPORT_ABSENT } import_kind;

typedef enum {
    FAILURE_ONCE, /* the call fails, and the device goes on */
    FAILURE_LOST, /* it and every later call fail */
    FAILURE_LATER /* the call succeeds; the next work that a queue runs fails, and so does every later wait */
} failure_kind;

typedef struct {
    sluice_memory_info memory;
    double link_bytes_per_second; /* 0 for no limit */
    double longest_delay;
    uint64_t seed;
    import_kind import;
    const char *missing, *declined; /* lists */
    const char *failing_call;
    uint64_t fail_at; /* 0 for never */
    failure_kind failure;
    const char *description; /* or NULL */
    const char *report;      /* or NULL */
} settings;

uint32_t settings_device_count(void);
bool settings_read(uint32_t device, settings *out, sluice_fault *fault);
bool settings_list_has(const char *list, const char *word);

#endif
