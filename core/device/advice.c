/* Advice is given only on evidence: a file that cannot be read gives none. */
#include "device/advice.h"

#include "base/file.h"
#include "base/quota.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Less than this is idle programs, not pressure. */
#define NOTABLE_SWAP (256 * MIB)

/* Eight lanes of PCIe 3 and four of PCIe 4 carry less than this; sixteen of PCIe 3 carry half as much again.
 */
static const double NARROW_LINK = 8e9;

bool advice_on_link(const char *device_name, double bytes_per_second, sluice_error *line) {
    if (bytes_per_second <= 0 || bytes_per_second >= NARROW_LINK)
        return false;
    error_set(
        line,
        "the link to %s carries only %.1f GB/s, which slows loading and long prompts with experts in "
        "RAM; a slot with 16 lanes would be faster, and `sudo lspci -vv` shows the present one as LnkSta",
        device_name, bytes_per_second / 1e9);
    return true;
}

static bool read_text(const char *root, const char *name, buffer *text) {
    char path[PATH_MAX];
    sluice_error ignored;
    return snprintf(path, sizeof path, "%s/%s", root, name) < (int)sizeof path &&
           file_read(path, MIB, text, &ignored) && text->size;
}

typedef struct {
    long id;
    char name[32];
} power_mode;

/* The next line of the form "< POWER_MODEL ID=0 NAME=MAXN >". */
static bool next_power_mode(char **text, power_mode *mode) {
    for (char *line; (line = strsep(text, "\n"));) {
        char id[16];
        if (sscanf(line, " < POWER_MODEL ID=%15[0-9] NAME=%31[^ >]", id, mode->name) == 2) {
            mode->id = strtol(id, NULL, 10);
            return true;
        }
    }
    return false;
}

/* A Jetson's nvpmodel keeps its mode as "pmode:0002". The modes without a power cap have names that start
 * with MAXN. */
static void advise_on_power(char *modes, const char *status, advice *out) {
    const char *number = strstr(status, "pmode:");
    long id = number ? strtol(number + strlen("pmode:"), NULL, 10) : -1;
    power_mode current = {0}, best = {0};
    for (power_mode mode; next_power_mode(&modes, &mode);) {
        if (mode.id == id)
            current = mode;
        if (!strncmp(mode.name, "MAXN", 4))
            best = mode;
    }
    if (*current.name && *best.name && strncmp(current.name, "MAXN", 4) != 0)
        error_set(
            &out->lines[out->count++],
            "this Jetson is in power mode %s, which limits its clocks; `sudo nvpmodel -m %ld` selects %s",
            current.name, best.id, best.name);
}

advice advice_gather(const char *root, int threads, int default_threads) {
    advice out = {0};
    uint64_t swap = quota_used_swap(root);
    if (swap >= NOTABLE_SWAP)
        error_set(&out.lines[out.count++],
                  "%.1f GiB of swap is in use; if memory is still short, weights will be read from disk "
                  "again and again: close other programs, or take a smaller model or context",
                  (double)swap / GIB);
    if (threads > default_threads)
        error_set(&out.lines[out.count++],
                  "%d threads are set, but this process has %d performance cores; more threads than that are "
                  "seldom faster",
                  threads, default_threads);
    buffer modes = {0}, status = {0};
    if (read_text(root, "etc/nvpmodel.conf", &modes) && read_text(root, "var/lib/nvpmodel/status", &status))
        advise_on_power(modes.data, status.data, &out);
    buffer_free(&modes);
    buffer_free(&status);
    return out;
}
