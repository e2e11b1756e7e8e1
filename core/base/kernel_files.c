#include "base/kernel_files.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path ? fopen(path, "re") : NULL;
}

uint64_t read_number(const char *folder, const char *name, const char *key, int index, uint64_t otherwise) {
    FILE *file = open_in(folder, name);
    if (!file)
        return otherwise;
    char line[256], *word = NULL, *rest = NULL;
    while (!word && fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key)))
            word = strtok_r(line + strlen(key), " ", &rest);
    fclose(file);
    for (; word && index; index--)
        word = strtok_r(NULL, " ", &rest);
    return word && isdigit((unsigned char)*word) ? strtoull(word, NULL, 10) : otherwise;
}
