/* Times the real engine on a described machine, by the virtual clock.
 *
 * Usage: probe-clocked MACHINE TESTS [SETTING VALUE]...
 * TESTS is a list such as p512,p16,g32: prompts and generations of so many tokens, run in turn on one engine,
 * each from an empty sequence. Standard output gets a JSON line for each. */
#include "models/model.h"
#include "shortcuts.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

typedef struct {
    sluice_engine *engine;
    const double *seconds, *uploaded_bytes;
    float *logits;
} driver;

static bool evaluate(const driver *d, size_t count, sluice_error *err) {
    int32_t *tokens = allocate(count, sizeof *tokens, err);
    bool ok =
        tokens && sluice_engine_eval(d->engine, &(sluice_input){0, tokens, count, 1, d->logits}, 1, err);
    free(tokens);
    return ok;
}

static bool run_test(const driver *d, const char *test, sluice_error *err) {
    size_t count = strtoul(test + 1, NULL, 10), calls = *test == 'g' ? count : 1;
    double start = *d->seconds, uploaded = *d->uploaded_bytes;
    sluice_engine_truncate(d->engine, 0, 0);
    for (size_t i = 0; i < calls; i++)
        if (!evaluate(d, count / calls, err))
            return false;
    const sluice_engine_info *info = sluice_engine_describe(d->engine);
    printf("{\"test\": \"%s\", \"seconds\": %.9g, \"uploaded_bytes\": %.0f, \"chunk\": %d, \"devices\": "
           "\"%s\"}\n",
           test, *d->seconds - start, *d->uploaded_bytes - uploaded, info->chunk, info->devices);
    return true;
}

static bool drive(driver *d, char *tests, size_t logits, sluice_error *err) {
    void *library = dlopen(CLOCKED_PLUGIN, RTLD_NOW | RTLD_NOLOAD);
    if (!library)
        return FAIL(err, "the clocked plugin is not loaded");
    d->seconds = *(const double **)dlsym(library, "clocked_seconds");
    d->uploaded_bytes = *(const double **)dlsym(library, "clocked_uploaded_bytes");
    d->logits = allocate(logits, sizeof *d->logits, err);
    bool ok = d->logits;
    while (ok && tests)
        ok = run_test(d, strsep(&tests, ","), err);
    free(d->logits);
    dlclose(library);
    return ok;
}

static bool configure(sluice_config *config, int argc, char **argv, sluice_error *err) {
    bool ok = (!setenv("CLOCKED_MACHINE", argv[1], true) || FAIL_MEMORY(err)) &&
              sluice_config_set(config, "machine", argv[1], err) &&
              sluice_config_set(config, "plugin", CLOCKED_PLUGIN, err) &&
              sluice_config_set(config, "threads", "1", err);
    for (int i = 3; ok && i + 1 < argc; i += 2)
        ok = sluice_config_set(config, argv[i], argv[i + 1], err);
    return ok;
}

int main(int argc, char **argv) {
    sluice_error err = {"too few arguments"};
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* large buffers are touched only here and there */
    sluice_config *config = argc >= 3 ? sluice_config_new(&err) : NULL;
    sluice_model *model =
        config && configure(config, argc, argv, &err) ? sluice_model_open(config, &err) : NULL;
    if (model)
        shortcuts_set_weights(&model->file->shards[0]);
    driver d = {.engine = model ? sluice_engine_new(model, config, &err) : NULL};
    bool ok = d.engine && drive(&d, argv[2], (size_t)sluice_model_describe(model)->logits, &err);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    sluice_engine_free(d.engine);
    sluice_model_close(model);
    sluice_config_free(config);
    return !ok;
}
