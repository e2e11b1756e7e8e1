/* Every loop waits for its slowest thread, so efficiency cores are left out. Favoured cores have a higher
 * turbo than others of their kind, so cores are compared by strength, not by rank. */
#include "base/cores.h"

#include "base/common.h"
#include "base/kernel_files.h"

#include <limits.h>
#include <stdlib.h>

/* As shares of the strongest core. */
static const double PERFORMANCE = 0.85, INTEL_ATOM = 0.7, MIDDLING = 0.5;
enum { MOST_PRIME_CORES = 2, MOST_CACHES = 8 };

typedef struct {
    const char *root;
    cpu_set_t cores, atoms; /* `cores` has one processor of each */
    double strengths[CPU_SETSIZE], weakest, strongest;
} survey;

static uint64_t processor_number(const char *root, int processor, const char *name, uint64_t otherwise) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu%d", root, processor);
    return read_number(folder, name, "", 0, otherwise);
}

/* Whether no processor so far has shared what the file `list` names the sharers of. */
static bool is_first_sharer(const char *root, int processor, const char *list, cpu_set_t *seen) {
    uint64_t lowest = processor_number(root, processor, list, (uint64_t)processor);
    bool first = !CPU_ISSET(lowest, seen);
    CPU_SET(lowest, seen);
    return first;
}

/* The file is a list such as 2-9,14-21. */
static void find_atoms(survey *s) {
    char list[256] = "", *at = list;
    FILE *file = open_in(s->root, "sys/devices/cpu_atom/cpus");
    for (bool more = file && fgets(list, sizeof list, file) && *list != '\n'; more; more = *at++ == ',') {
        unsigned long first = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (; first <= last && first < CPU_SETSIZE; first++)
            CPU_SET(first, &s->atoms);
    }
    if (file)
        fclose(file);
}

/* Atoms do less per cycle, which a frequency does not show. */
static void measure_by(survey *s, const char *name, double atom_share) {
    s->weakest = s->strongest = 0;
    for (int i = 0; i < CPU_SETSIZE; i++) {
        if (!CPU_ISSET(i, &s->cores))
            continue;
        double value =
            (double)processor_number(s->root, i, name, 1) * (CPU_ISSET(i, &s->atoms) ? atom_share : 1);
        s->strengths[i] = value;
        s->weakest = s->weakest ? MIN(s->weakest, value) : value;
        s->strongest = MAX(s->strongest, value);
    }
}

int cores_worth_using(const char *root, const cpu_set_t *allowed) {
    survey s = {.root = root};
    cpu_set_t seen = {0};
    for (int i = 0; i < CPU_SETSIZE; i++)
        if (CPU_ISSET(i, allowed) && is_first_sharer(root, i, "topology/thread_siblings_list", &seen))
            CPU_SET(i, &s.cores);
    find_atoms(&s);
    measure_by(&s, "cpu_capacity", 1);
    if (s.weakest == s.strongest)
        measure_by(&s, "cpufreq/cpuinfo_max_freq", INTEL_ATOM);
    int strong = 0, middling = 0;
    for (int i = 0; i < CPU_SETSIZE; i++) {
        double value = s.strengths[i];
        strong += CPU_ISSET(i, &s.cores) && value >= PERFORMANCE * s.strongest;
        middling += CPU_ISSET(i, &s.cores) && (value >= MIDDLING * s.strongest || value > s.weakest);
    }
    /* One or two prime cores alone would leave most of the chip idle. */
    return strong > MOST_PRIME_CORES ? strong : middling;
}

uint64_t cores_cache_bytes(const char *root, const cpu_set_t *allowed) {
    uint64_t total = 0;
    cpu_set_t seen = {0};
    for (int i = 0; i < CPU_SETSIZE; i++) {
        uint64_t kibibytes = 0;
        for (int index = MOST_CACHES; CPU_ISSET(i, allowed) && !kibibytes && index--;) {
            char name[64];
            snprintf(name, sizeof name, "cache/index%d/size", index);
            kibibytes = processor_number(root, i, name, 0);
            snprintf(name, sizeof name, "cache/index%d/shared_cpu_list", index);
            if (kibibytes && is_first_sharer(root, i, name, &seen))
                total += kibibytes << 10;
        }
    }
    return total;
}
