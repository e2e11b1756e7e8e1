/* Finding the model that a source names. */
#include "weights/source.h"

#include <string.h>
#include <unistd.h>

static char *existing_path(const char *source, sluice_error *err) {
    char *path = NULL;
    if (!source)
        FAIL(err, "no model given; name one with -m");
    else if (access(source, R_OK))
        FAIL_ERRNO(err, "cannot open %s", source);
    else if (!(path = strdup(source)))
        FAIL_MEMORY(err);
    return path;
}

char *source_resolve(const char *source, sluice_error *err) {
    return existing_path(source, err);
}

char *source_folder(const char *source, sluice_error *err) {
    return existing_path(source, err);
}
