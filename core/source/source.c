/* Finding the model that a source names, and keeping converted models in our cache. */
#include "source/source.h"

#include "base/log.h"
#include "base/paths.h"
#include "convert/convert.h"
#include "source/hub.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define HUB_PREFIX "hf:"

typedef struct {
    const char *name;   /* OWNER/REPO, or the real path of a folder */
    const char *folder; /* where the files are */
    hub_choice choice;
} model_files;

static bool is_on_hub(const char *source) {
    return strncmp(source, HUB_PREFIX, strlen(HUB_PREFIX)) == 0;
}

static bool is_folder(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode);
}

static const char *before(arena *a, const char *text, const char *colon, sluice_error *err) {
    return colon ? arena_text(a, text, (size_t)(colon - text), err) : text;
}

static bool find_on_hub(arena *a, const char *source, hub_wish wish, model_files *out, sluice_error *err) {
    const char *name = source + strlen(HUB_PREFIX), *colon = strchr(name, ':');
    wish.quant = colon && colon[1] ? colon + 1 : NULL;
    if (wish.safetensors && wish.quant)
        return FAIL(err, "%s: leave out :%s, and give the type with --type", source, wish.quant);
    out->name = before(a, name, colon, err);
    out->folder = out->name ? hub_fetch(a, out->name, &wish, &out->choice, err) : NULL;
    return out->folder || FAIL_WITHIN(err, "%s", source);
}

static bool fail_absent(const char *source, sluice_error *err) {
    FAIL_ERRNO(err, "cannot open %s", source);
    const char *slash = strchr(source, '/');
    if (strstr(source, "://"))
        return FAIL(err, "%s; for a model on Hugging Face, write hf:OWNER/REPO", err->message);
    if (slash && !strchr("./~", *source) && !strchr(slash + 1, '/') && !strcasestr(source, ".gguf"))
        return FAIL(err, "%s; for a model on Hugging Face, write hf:%s", err->message, source);
    return false;
}

static bool find_in_folder(arena *a, const char *source, hub_wish wish, model_files *out, sluice_error *err) {
    const char *colon = wish.safetensors || !access(source, F_OK) ? NULL : strrchr(source, ':');
    wish.quant = colon && colon[1] ? colon + 1 : NULL;
    wish.no_default = true; /* unlike a repository, a folder may hold unrelated models */
    if (!(out->folder = before(a, source, colon, err)))
        return false;
    char *real = realpath(out->folder, NULL);
    if (!real)
        return fail_absent(source, err);
    out->name = arena_text(a, real, strlen(real), err);
    free(real);
    if (!is_folder(out->folder))
        return FAIL(err, "%s is a file, where a Hugging Face folder is needed", out->folder);
    hub_files files = {0};
    return out->name && hub_files_scan(a, out->folder, 0, &files, err) &&
           (hub_choose(a, &files, &wish, &out->choice, err) || FAIL_WITHIN(err, "%s", out->folder));
}

static bool find_files(arena *a, const char *source, hub_wish wish, model_files *out, sluice_error *err) {
    if (!source || !*source)
        return FAIL(err, "no model is given; name a GGUF file, a folder or hf:OWNER/REPO with -m");
    return (is_on_hub(source) ? find_on_hub : find_in_folder)(a, source, wish, out, err);
}

/* Changes when an input or the converter does. The change time catches a copy that kept size and date. */
static bool fingerprint(arena *a, const model_files *model, uint64_t *sum, sluice_error *err) {
    *sum = XXH64(SLUICE_VERSION, sizeof SLUICE_VERSION, 0);
    for (size_t i = 0; i < model->choice.files.count; i++) {
        const char *name = model->choice.files.at[i].path;
        const char *path = arena_printf(a, err, "%s/%s", model->folder, name);
        struct stat status;
        if (!path)
            return false;
        if (stat(path, &status))
            return FAIL_ERRNO(err, "cannot read %s", path);
        int64_t facts[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
        *sum = XXH64(facts, sizeof facts, XXH64(name, strlen(name), *sum));
    }
    return true;
}

/* Replaces what `folder` holds: a conversion of older inputs, or the remains of one that was killed. */
static bool convert_afresh(arena *a, const model_files *model, const char *folder, const char *path,
                           sluice_error *err) {
    hub_files stale = {0};
    if (!paths_make_parents(path, err) || !hub_files_scan(a, folder, 0, &stale, err))
        return false;
    for (size_t i = 0; i < stale.count; i++) {
        const char *old = arena_printf(a, err, "%s/%s", folder, stale.at[i].path);
        if (!old)
            return false;
        if (unlink(old))
            return FAIL_ERRNO(err, "cannot remove %s", old);
    }
    log_line(SLUICE_LOG_INFO, "converting %s to %s, once, in %s", model->name, model->choice.type, folder);
    return convert_folder(model->folder, path, model->choice.type, 0, err);
}

/* converted/NAME-TYPE-ORIGIN/FINGERPRINT.gguf */
static const char *converted_path(arena *a, const model_files *model, sluice_error *err) {
    uint64_t origin = XXH64(model->name, strlen(model->name), 0), inputs;
    const char *cache = paths_cache(a, "converted", err);
    if (!cache || !fingerprint(a, model, &inputs, err))
        return NULL;
    const char *folder = arena_printf(a, err, "%s/%.100s-%s-%016" PRIx64, cache, paths_name(model->name),
                                      model->choice.type, origin);
    const char *path = folder ? arena_printf(a, err, "%s/%016" PRIx64 ".gguf", folder, inputs) : NULL;
    if (!path || !access(path, F_OK))
        return path;
    const char *lock_path = arena_printf(a, err, "%s/.lock", folder);
    int lock = lock_path ? paths_lock(lock_path, "converting the same model", err) : -1;
    if (lock < 0)
        return NULL;
    bool ok = !access(path, F_OK) || convert_afresh(a, model, folder, path, err);
    close(lock);
    return ok ? path : NULL;
}

static const char *gguf_path(arena *a, const char *source, sluice_error *err) {
    struct stat status;
    if (source && !is_on_hub(source) && (stat(source, &status) ? errno == EIO : !S_ISDIR(status.st_mode)))
        return source;
    model_files model = {0};
    if (!find_files(a, source, (hub_wish){0}, &model, err))
        return NULL;
    if (model.choice.type)
        return converted_path(a, &model, err);
    return arena_printf(a, err, "%s/%s", model.folder, model.choice.files.at[0].path);
}

/* Copies a result out of the arena, and ends the arena. */
static char *hand_over(arena *a, const char *path, sluice_error *err) {
    char *copy = path ? strdup(path) : NULL;
    if (path && !copy)
        FAIL_MEMORY(err);
    arena_free(a);
    return copy;
}

char *source_resolve(const char *source, sluice_error *err) {
    arena memory = {0};
    return hand_over(&memory, gguf_path(&memory, source, err), err);
}

char *source_folder(const char *source, sluice_error *err) {
    arena memory = {0};
    model_files model = {0};
    bool ok = find_files(&memory, source, (hub_wish){.safetensors = true}, &model, err);
    return hand_over(&memory, ok ? model.folder : NULL, err);
}
