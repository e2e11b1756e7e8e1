/* A group's limit binds all groups below it, so each is read from ours up to the root. That also serves
 * containers, where the path of our group does not exist and its files are at the root. */
#include "base/quota.h"

#include "base/common.h"
#include "base/kernel_files.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNLIMITED UINT64_MAX

static uint64_t less(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

static uint64_t least(uint64_t a, uint64_t b) {
    return MIN(a, b);
}

static uint64_t group_processors(const char *folder, bool unified) {
    uint64_t time = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", "", 0, UNLIMITED);
    uint64_t period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", "", unified, 0);
    return time == UNLIMITED || !period ? UNLIMITED : time / period;
}

static uint64_t group_memory(const char *folder, bool unified) {
    uint64_t limit =
        least(read_number(folder, unified ? "memory.max" : "memory.limit_in_bytes", "", 0, UNLIMITED),
              read_number(folder, "memory.high", "", 0, UNLIMITED));
    if (limit == UNLIMITED)
        return UNLIMITED;
    uint64_t used = read_number(folder, unified ? "memory.current" : "memory.usage_in_bytes", "", 0, 0);
    uint64_t cached =
        read_number(folder, "memory.stat", unified ? "active_file " : "total_active_file ", 0, 0) +
        read_number(folder, "memory.stat", unified ? "inactive_file " : "total_inactive_file ", 0, 0);
    return less(limit, less(used, cached));
}

typedef uint64_t group_limit(const char *folder, bool unified);

/* `controller` is "" in the unified hierarchy. */
static uint64_t least_up_from(const char *root, const char *controller, const char *group,
                              group_limit *limit) {
    char folder[PATH_MAX];
    int length = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controller, group);
    if (length >= (int)sizeof folder)
        return UNLIMITED;
    char *below_mount = folder + length - strlen(group);
    uint64_t result = limit(folder, !*controller);
    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = 0;
        result = least(result, limit(folder, !*controller));
    }
    return result;
}

static bool lists(char *controllers, const char *wanted) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (!strcmp(name, wanted))
            return true;
    return false;
}

static uint64_t least_of_groups(const char *root, const char *controller, group_limit *limit) {
    uint64_t result = UNLIMITED;
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return result;
    /* Each line is NUMBER:CONTROLLERS:GROUP. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = 0;
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (group && !*controllers)
            result = least(result, least_up_from(root, "", group, limit));
        else if (group && lists(controllers, controller))
            result = least(result, least_up_from(root, controller, group, limit));
    }
    fclose(file);
    return result;
}

static uint64_t meminfo(const char *root, const char *key, uint64_t otherwise) {
    uint64_t kibibytes = read_number(root, "proc/meminfo", key, 0, UNLIMITED);
    return kibibytes == UNLIMITED ? otherwise : kibibytes * 1024;
}

uint64_t quota_processors(const char *root) {
    return least_of_groups(root, "cpu", group_processors);
}

uint64_t quota_memory(const char *root) {
    return least(meminfo(root, "MemAvailable:", UNLIMITED), least_of_groups(root, "memory", group_memory));
}

uint64_t quota_used_swap(const char *root) {
    return less(meminfo(root, "SwapTotal:", 0), meminfo(root, "SwapFree:", 0));
}
