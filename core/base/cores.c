/* Every loop waits for its slowest thread, so efficiency cores are left out. hwloc's kinds are finer than
 * that (a favoured core with a higher turbo is a kind of its own), so kinds are compared by strength, not by
 * rank. */
#include "base/cores.h"

#include "base/common.h"

#include <stdlib.h>
#include <string.h>

/* As shares of the strongest core. */
static const double PERFORMANCE = 0.85, INTEL_ATOM = 0.7, MIDDLING = 0.5;
enum { MOST_PRIME_CORES = 2 };

typedef struct {
    hwloc_topology_t topology;
    hwloc_const_cpuset_t allowed;
    const char *measure; /* the attribute that tells strong from weak */
    double weakest, strongest;
} survey;

static const char *attribute(const survey *s, hwloc_obj_t core, const char *name) {
    int kind = hwloc_cpukinds_get_by_cpuset(s->topology, core->cpuset, 0);
    unsigned count = 0;
    struct hwloc_info_s *infos = NULL;
    if (kind < 0 || hwloc_cpukinds_get_info(s->topology, (unsigned)kind, NULL, NULL, &count, &infos, 0))
        return "";
    for (unsigned i = 0; i < count; i++)
        if (!strcmp(infos[i].name, name))
            return infos[i].value;
    return "";
}

static double strength(const survey *s, hwloc_obj_t core) {
    double measured = MAX(1, strtod(attribute(s, core, s->measure), NULL));
    /* These do less per cycle, which a frequency does not show. */
    bool atom = !strcmp(attribute(s, core, "CoreType"), "IntelAtom");
    return atom ? measured * INTEL_ATOM : measured;
}

static hwloc_obj_t next_core(const survey *s, hwloc_obj_t core) {
    int depth = hwloc_get_type_or_below_depth(s->topology, HWLOC_OBJ_CORE);
    return hwloc_get_next_obj_covering_cpuset_by_depth(s->topology, s->allowed, depth, core);
}

static void measure_by(survey *s, const char *measure) {
    s->measure = measure;
    s->weakest = s->strongest = 0;
    for (hwloc_obj_t core = NULL; (core = next_core(s, core));) {
        double value = strength(s, core);
        s->weakest = s->weakest ? MIN(s->weakest, value) : value;
        s->strongest = MAX(s->strongest, value);
    }
}

int cores_worth_using(hwloc_topology_t topology, hwloc_const_cpuset_t allowed) {
    survey s = {.topology = topology, .allowed = allowed};
    measure_by(&s, "LinuxCapacity");
    if (s.weakest == s.strongest)
        measure_by(&s, "FrequencyMaxMHz");
    int strong = 0, middling = 0;
    for (hwloc_obj_t core = NULL; (core = next_core(&s, core));) {
        double value = strength(&s, core);
        strong += value >= PERFORMANCE * s.strongest;
        middling += value >= MIDDLING * s.strongest || value > s.weakest;
    }
    /* One or two prime cores alone would leave most of the chip idle. */
    return strong > MOST_PRIME_CORES ? strong : middling;
}
