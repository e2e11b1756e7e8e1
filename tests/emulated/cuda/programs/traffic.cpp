/* Counts the memory that each launch touches, for tools/benchmarks/cuda_traffic.py. The kernels are compiled
 * to call these functions at every access. A line for each launch goes to standard error: the kernel's
 * address in the plugin, and the bytes of the distinct 32-byte sectors that it read and that it wrote. */
#include "machine.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unordered_map>

enum { SECTOR_BYTES = 32, GROUP_SECTORS = 64, RECENT_GROUPS = 4096 };

/* A bit for each sector. */
struct sector_set {
    std::unordered_map<uintptr_t, uint64_t> groups;
    struct {
        uintptr_t group;
        uint64_t *bits;
    } recent[RECENT_GROUPS];

    void add(uintptr_t sector) {
        uintptr_t group = sector / GROUP_SECTORS;
        auto &entry = recent[group % RECENT_GROUPS];
        if (entry.group != group)
            entry = {group, &groups[group]};
        *entry.bits |= UINT64_C(1) << sector % GROUP_SECTORS;
    }

    /* Empties the set. */
    size_t take_bytes() {
        size_t sectors = 0;
        for (const auto &group : groups)
            sectors += __builtin_popcountll(group.second);
        groups.clear();
        memset(recent, 0, sizeof recent);
        return sectors * SECTOR_BYTES;
    }
};

static sector_set read_sectors, written_sectors;

static void touch(sector_set &set, uintptr_t address, size_t bytes) {
    /* The host's code, shared memory and the thread's own stack do not count. */
    if (!emulated::shared_begin ||
        ((char *)address >= emulated::shared_begin && (char *)address < emulated::shared_end) ||
        address - (uintptr_t)__builtin_frame_address(0) < 64 << 10)
        return;
    for (uintptr_t sector = address / SECTOR_BYTES; sector * SECTOR_BYTES < address + bytes; sector++)
        set.add(sector);
}

void emulated::work_ended(const void *kernel) {
    Dl_info plugin;
    if (!kernel)
        fputs("copy\n", stderr);
    else if (dladdr(kernel, &plugin))
        fprintf(stderr, "launch %zx %zu %zu\n", (uintptr_t)kernel - (uintptr_t)plugin.dli_fbase,
                read_sectors.take_bytes(), written_sectors.take_bytes());
}

#define HOOKS(suffix, bytes, ...)                                           \
    void __asan_load##suffix##_noabort(uintptr_t address, ##__VA_ARGS__) {  \
        touch(read_sectors, address, bytes);                                \
    }                                                                       \
    void __asan_store##suffix##_noabort(uintptr_t address, ##__VA_ARGS__) { \
        touch(written_sectors, address, bytes);                             \
    }

extern "C" {
HOOKS(1, 1)
HOOKS(2, 2)
HOOKS(4, 4)
HOOKS(8, 8)
HOOKS(16, 16)
HOOKS(N, size, size_t size)
void __asan_handle_no_return() {}
}
