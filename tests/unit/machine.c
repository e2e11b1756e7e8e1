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

TestSuite(cores, .init = make_root, .fini = remove_root);

static void describe(int first, int last, const char *name, const char *text) {
    for (char path[128]; first <= last; first++) {
        snprintf(path, sizeof path, "sys/devices/system/cpu/cpu%d/%s", first, name);
        put(path, text);
    }
}

static const cpu_set_t *processors(uint64_t mask) {
    static cpu_set_t set;
    CPU_ZERO(&set);
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1)
            CPU_SET(i, &set);
    return &set;
}

#define CORES(mask) cores_worth_using(root, processors(mask))
#define CAPACITY(first, last, value) describe(first, last, "cpu_capacity", #value "\n")
#define CLOCK(first, last, value) describe(first, last, "cpufreq/cpuinfo_max_freq", #value "000\n")

Test(cores, count_cores_not_hardware_threads) {
    cr_expect_eq(CORES(0xf), 4);
    for (int i = 0; i < 32; i++) {
        char list[16];
        snprintf(list, sizeof list, "%d,%d\n", i % 16, i % 16 + 16);
        describe(i, i, "topology/thread_siblings_list", list);
    }
    cr_expect_eq(CORES(0xffffffff), 16);
    cr_expect_eq(CORES(0x130001), 3);
}

Test(cores, leave_out_efficiency_cores_but_not_unfavoured_ones) {
    CAPACITY(0, 23, 1024), CLOCK(0, 1, 5800), CLOCK(2, 7, 5500), CLOCK(8, 23, 4300);
    put("sys/devices/cpu_atom/cpus", "8-23\n");
    cr_expect_eq(CORES(0xffffff), 8);
    cr_expect_eq(CORES(0xfff00), 12, "bound to efficiency cores, use those");
    CLOCK(0, 3, 4000), CLOCK(4, 7, 3700);
    put("sys/devices/cpu_atom/cpus", "4,5-7\n");
    cr_expect_eq(CORES(0xff), 4);
    CAPACITY(0, 3, 414);
    cr_expect_eq(CORES(0xff), 4);
    CAPACITY(0, 3, 485);
    cr_expect_eq(CORES(0x3f), 2);
}

Test(cores, do_not_stop_at_prime_cores) {
    CAPACITY(0, 3, 280), CAPACITY(4, 6, 800), CAPACITY(7, 7, 1024);
    cr_expect_eq(CORES(0xff), 4);
    CAPACITY(0, 3, 160), CAPACITY(4, 5, 498), CAPACITY(6, 7, 1024);
    cr_expect_eq(CORES(0xff), 4);
    CAPACITY(0, 5, 765);
    cr_expect_eq(CORES(0xff), 8);
}

Test(cores, add_up_each_last_cache_once) {
    cr_expect_eq(cores_cache_bytes(root, processors(0xf)), 0);
    describe(0, 3, "cache/index2/size", "512K\n"), describe(0, 3, "cache/index3/size", "32768K\n");
    describe(0, 1, "cache/index3/shared_cpu_list", "0-1\n");
    describe(2, 3, "cache/index3/shared_cpu_list", "2-3\n");
    cr_expect_eq(cores_cache_bytes(root, processors(0xf)), 64 * MIB);
    cr_expect_eq(cores_cache_bytes(root, processors(0x2)), 32 * MIB);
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
