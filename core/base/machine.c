/* The running machine's topology and limits. */
#include "base/machine.h"

#include "base/common.h"
#include "base/cores.h"
#include "base/quota.h"

#include <unistd.h>

/* NULL on failure. Reading caches is most of the time that loading takes. */
static hwloc_topology_t load_topology(bool caches) {
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology))
        return NULL;
    /* Without the flag, hwloc moves this thread to every processor in turn. */
    if (!hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING) &&
        (caches || !hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE)) &&
        !hwloc_topology_load(topology))
        return topology;
    hwloc_topology_destroy(topology);
    return NULL;
}

int machine_default_threads(void) {
    hwloc_topology_t topology = load_topology(false);
    if (!topology)
        return 1;
    hwloc_cpuset_t mask = hwloc_bitmap_alloc();
    bool bound = mask && !hwloc_get_cpubind(topology, mask, HWLOC_CPUBIND_THREAD);
    uint64_t cores = cores_worth_using(topology, bound ? mask : hwloc_topology_get_allowed_cpuset(topology));
    hwloc_bitmap_free(mask);
    hwloc_topology_destroy(topology);
    /* A quota is rounded down: threads spin, so one too many gets them all throttled. */
    uint64_t quota = quota_processors("");
    return (int)MAX(1, MIN(cores, quota));
}

uint64_t machine_available_memory(void) {
    uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t quota = quota_memory("");
    return MIN(installed, quota);
}

uint64_t machine_cache_bytes(void) {
    hwloc_topology_t topology = load_topology(true);
    if (!topology)
        return 0;
    uint64_t bytes = 0;
    for (int depth = 0; !bytes && depth < hwloc_topology_get_depth(topology); depth++)
        for (hwloc_obj_t object = NULL; (object = hwloc_get_next_obj_by_depth(topology, depth, object));)
            bytes += hwloc_obj_type_is_dcache(object->type) ? object->attr->cache.size : 0;
    hwloc_topology_destroy(topology);
    return bytes;
}
