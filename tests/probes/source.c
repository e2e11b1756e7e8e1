/* probe-source resolve|folder [SOURCE]: prints the path, with logs and progress on standard error. */
#include "source/source.h"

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

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    sluice_observe(&(sluice_observer){.log = print_log, .progress = print_progress});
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
