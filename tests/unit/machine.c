/* Default threads on made-up chips, and limits and advice from made-up /proc and /sys trees. */
#include "base/machine.h"
#include "base/cores.h"
#include "base/paths.h"
#include "base/quota.h"
#include "device/advice.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>

typedef struct {
    const char *processors, *attribute, *value, *core_type;
} kind;

#define CAPACITY(processors, value) \
    { processors, "LinuxCapacity", #value, "-" }
#define CLOCK(processors, value, type) \
    { processors, "FrequencyMaxMHz", #value, type }
#define CORES(shape, mask, ...) cores(shape, mask, (const kind[]){__VA_ARGS__, {0}})

static int cores(const char *shape, const char *mask, const kind *kinds) {
    hwloc_topology_t topology;
    cr_assert(!hwloc_topology_init(&topology) && !hwloc_topology_set_synthetic(topology, shape) &&
              !hwloc_topology_load(topology));
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    for (; kinds->processors; kinds++) {
        struct hwloc_info_s infos[] = {{(char *)kinds->attribute, (char *)kinds->value},
                                       {"CoreType", (char *)kinds->core_type}};
        cr_assert(!hwloc_bitmap_list_sscanf(set, kinds->processors));
        cr_assert(!hwloc_cpukinds_register(topology, set, -1, COUNT_OF(infos), infos, 0));
    }
    cr_assert(!hwloc_bitmap_list_sscanf(set, mask));
    int count = cores_worth_using(topology, set);
    hwloc_bitmap_free(set);
    hwloc_topology_destroy(topology);
    return count;
}

Test(cores, count_cores_not_hardware_threads) {
    cr_expect_eq(CORES("package:2 core:8 pu:2", "0-31", {0}), 16);
    cr_expect_eq(CORES("package:2 core:8 pu:2", "0,1,3,20", {0}), 3);
    cr_expect_eq(CORES("pu:4", "0-3", {0}), 4);
}

Test(cores, leave_out_efficiency_cores_but_not_unfavoured_ones) {
#define DESKTOP \
    CLOCK("0-1", 5800, "IntelCore"), CLOCK("2-7", 5500, "IntelCore"), CLOCK("8-23", 4300, "IntelAtom")
    cr_expect_eq(CORES("core:24 pu:1", "0-23", DESKTOP), 8);
    cr_expect_eq(CORES("core:24 pu:1", "8-19", DESKTOP), 12, "bound to efficiency cores, use those");
    cr_expect_eq(
        CORES("core:8 pu:1", "0-7", CLOCK("0-3", 4000, "IntelCore"), CLOCK("4-7", 3700, "IntelAtom")), 4);
    cr_expect_eq(CORES("core:8 pu:1", "0-7", CAPACITY("0-3", 414), CAPACITY("4-7", 1024)), 4);
    cr_expect_eq(CORES("core:6 pu:1", "0-5", CAPACITY("0-3", 485), CAPACITY("4-5", 1024)), 2);
}

Test(cores, do_not_stop_at_prime_cores) {
    cr_expect_eq(CORES("core:8 pu:1", "0-7", CAPACITY("0-3", 280), CAPACITY("4-6", 800), CAPACITY("7", 1024)),
                 4);
    cr_expect_eq(
        CORES("core:8 pu:1", "0-7", CAPACITY("0-3", 160), CAPACITY("4-5", 498), CAPACITY("6-7", 1024)), 4);
    cr_expect_eq(CORES("core:8 pu:1", "0-7", CAPACITY("0-5", 765), CAPACITY("6-7", 1024)), 8);
}

Test(machine, obeys_the_real_affinity_mask) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert(!sched_setaffinity(0, sizeof one, &one));
    cr_expect_eq(machine_default_threads(), 1);
    cr_expect_gt(machine_available_memory(), MIB);
}

static char root[] = "/tmp/sluice-root-XXXXXX";

static void make_root(void) {
    cr_assert(mkdtemp(root));
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_root(void) {
    nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text) {
    char path[256];
    sluice_error err;
    snprintf(path, sizeof path, "%s/%s", root, name);
    cr_assert(paths_replace(path, text, &err), "%s", err.message);
}

TestSuite(quota, .init = make_root, .fini = remove_root);

Test(quota, unified_groups_are_bound_by_their_parents) {
    cr_expect_eq(quota_processors(root), UINT64_MAX);
    put("proc/meminfo", "MemFree:  1 kB\nMemAvailable:    1000 kB\n");
    put("proc/self/cgroup", "0::/outer/in:ner\n");
    put("sys/fs/cgroup/outer/in:ner/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/outer/in:ner/memory.max", "max\n");
    cr_expect_eq(quota_processors(root), UINT64_MAX);
    cr_expect_eq(quota_memory(root), 1024000);
    put("sys/fs/cgroup/outer/cpu.max", "175000 50000\n");
    put("sys/fs/cgroup/outer/memory.max", "9000\n");
    put("sys/fs/cgroup/outer/memory.current", "8000\n");
    put("sys/fs/cgroup/outer/memory.stat", "anon 5000\ninactive_file 2000\nactive_file 500\n");
    cr_expect_eq(quota_processors(root), 3);
    cr_expect_eq(quota_memory(root), 3500);
    put("sys/fs/cgroup/outer/memory.high", "5000\n");
    cr_expect_eq(quota_memory(root), 0);
}

Test(quota, version_1_in_a_container) {
    put("proc/self/cgroup", "5:cpuset:/other\n4:memory:/docker/abc\n3:cpuacct,cpu:/docker/abc\n0::/\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    cr_expect_eq(quota_processors(root), UINT64_MAX);
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "4000\n");
    put("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 1000\n");
    cr_expect_eq(quota_processors(root), 4);
    cr_expect_eq(quota_memory(root), 6000);
}

TestSuite(advice, .init = make_root, .fini = remove_root);

Test(advice, is_given_only_where_it_applies) {
    put("proc/meminfo", "SwapTotal: 4194304 kB\nSwapFree: 4190000 kB\n");
    put("etc/nvpmodel.conf", "# < POWER_MODEL ID=9 NAME=MAXN_NOT >\n< POWER_MODEL ID=0 NAME=MAXN >\nGPU "
                             "MAX_FREQ -1\n< POWER_MODEL ID=2 NAME=MODE_30W >\n");
    put("var/lib/nvpmodel/status", "pmode:0000");
    cr_expect_eq(advice_gather(root, 4, 4).count, 0);
    put("proc/meminfo", "SwapTotal: 4194304 kB\nSwapFree: 1048576 kB\n");
    put("var/lib/nvpmodel/status", "pmode:0002 fmode:quiet");
    advice given = advice_gather(root, 8, 4);
    cr_assert_eq(given.count, 3);
    cr_expect(strstr(given.lines[0].message, "3.0 GiB of swap"));
    cr_expect(strstr(given.lines[1].message, "8 threads"));
    cr_expect(strstr(given.lines[2].message, "MODE_30W") && strstr(given.lines[2].message, "nvpmodel -m 0"));
}
