/* Reads a device's settings from the environment: SIM1_MEMORY for sim1 alone, or else SIM_MEMORY. */
#include "simulated.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *text(uint32_t device, const char *name, const char *otherwise) {
    char variable[64];
    snprintf(variable, sizeof variable, "SIM%u_%s", device, name);
    const char *value = getenv(variable);
    snprintf(variable, sizeof variable, "SIM_%s", name);
    value = value ? value : getenv(variable);
    return value ? value : otherwise;
}

static double number(uint32_t device, const char *name, const char *otherwise) {
    char *suffix;
    double value = strtod(text(device, name, otherwise), &suffix);
    return value * (double)(*suffix == 'G' ? GIB : *suffix == 'M' ? MIB : *suffix == 'K' ? 1024 : 1);
}

/* The first of the words is the default. -1 for any other word. */
static int choice(uint32_t device, const char *name, const char *const words[3]) {
    for (int i = 0; i < 3; i++)
        if (!strcmp(text(device, name, words[0]), words[i]))
            return i;
    return -1;
}

uint32_t settings_device_count(void) {
    return (uint32_t)number(0, "DEVICES", "1");
}

bool settings_read(uint32_t device, settings *out, sluice_fault *fault) {
    int import = choice(device, "IMPORT", (const char *[]){"works", "refuses", "absent"});
    int failure = choice(device, "FAILURE", (const char *[]){"once", "lost", "later"});
    if (import < 0 || failure < 0)
        return refuse(fault, "SIM_IMPORT or SIM_FAILURE has an unknown value");
    *out = (settings){.memory = {.total_bytes = (uint64_t)number(device, "MEMORY", "1G"),
                                 .largest_buffer = (uint64_t)number(device, "LARGEST_BUFFER", "0"),
                                 .unified = number(device, "UNIFIED", "0") != 0,
                                 .reads_imported = number(device, "READS_IMPORTED", "0") != 0},
                      .link_bytes_per_second = number(device, "LINK", "0"),
                      .longest_delay = number(device, "DELAY", "0") * 1e-6,
                      .seed = (uint64_t)number(device, "SEED", "0"),
                      .import = import,
                      .missing = text(device, "MISSING", ""),
                      .declined = text(device, "DECLINE", ""),
                      .failing_call = text(device, "FAIL_CALL", NULL),
                      .fail_at = (uint64_t)number(device, "FAIL_AT", "0"),
                      .failure = failure,
                      .description = text(device, "DESCRIPTION", NULL),
                      .report = text(device, "REPORT", NULL)};
    return true;
}

bool settings_list_has(const char *list, const char *word) {
    for (size_t length; (length = strcspn(list, ",")); list += length + (list[length] == ','))
        if (length == strlen(word) && !memcmp(list, word, length))
            return true;
    return false;
}
