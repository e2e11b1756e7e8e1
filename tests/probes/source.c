/* probe-source resolve|folder [SOURCE]: prints the path, with logs and progress on standard error.
 * probe-source bytes URL SIZE: asks for a body of that size, and drops it. */
#include "source/source.h"
#include "source/download.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_log(void *user, sluice_log_level level, const char *line) {
    (void)user, (void)level;
    fprintf(stderr, "log: %s\n", line);
}

static void print_progress(void *user, const char *job, const char *unit, uint64_t done, uint64_t total) {
    (void)user;
    fprintf(stderr, "progress: %s %" PRIu64 " %" PRIu64 " %s\n", job, done, total, unit);
}

static bool drop(download_sink *sink, const char *bytes, size_t size, sluice_error *err) {
    (void)sink, (void)bytes, (void)size, (void)err;
    return true;
}

static int ask_for_bytes(const char *url, const char *size) {
    sluice_error err;
    downloader *d = download_open(NULL, 60, &err);
    bool ok = d && download_to_sink(
                       d, url, &(download_sink){.expected = strtoull(size, NULL, 10), .take = drop}, &err);
    download_close(d);
    return !ok;
}

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    sluice_observe(&(sluice_observer){.log = print_log, .progress = print_progress});
    if (argc == 4 && strcmp(argv[1], "bytes") == 0)
        return ask_for_bytes(argv[2], argv[3]);
    sluice_error err;
    char *path = (strcmp(argv[1], "folder") == 0 ? source_folder : source_resolve)(argv[2], &err);
    if (!path) {
        fprintf(stderr, "error: %s\n", err.message);
        return 1;
    }
    puts(path);
    free(path);
    return 0;
}
