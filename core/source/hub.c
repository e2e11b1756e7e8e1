/* Hugging Face's cache, in which a repository is the folder models--OWNER--REPO:
 *
 *   blobs/HASH              a file's bytes
 *   snapshots/COMMIT/PATH   a relative link to its blob, or the file itself where there can be no links
 *   refs/main               the commit
 *
 * A snapshot has only the files that someone has asked for, so it cannot tell what else the repository offers
 * or whether a model is complete. For that, each commit's tree is saved in our own cache. */
#include "source/hub.h"

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "convert/convert.h"
#include "source/hub_client.h"
#include "source/hub_settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { MAX_NAME_BYTES = 96, SNAPSHOT_DEPTH = 4 };
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

typedef struct {
    arena *memory;
    const char *repository;
    const hub_wish *wish;
    const char *root, *locks, *main_ref; /* in Hugging Face's cache */
    const char *trees;                   /* in ours */
    hub_client client;
} hub;

typedef struct {
    const char *commit, *folder;
    hub_choice choice;
} snapshot;

static bool is_name(const char *name, char end) {
    size_t length = strspn(name, NAME_LETTERS);
    return length && length <= MAX_NAME_BYTES && name[length] == end && *name != '.' && !strstr(name, "--");
}

static bool find_folders(hub *h, sluice_error *err) {
    arena *a = h->memory;
    const char *slash = strchr(h->repository, '/');
    if (!slash || !is_name(h->repository, '/') || !is_name(slash + 1, 0))
        return FAIL(err,
                    "this is not a repository's name; write hf:OWNER/REPO or hf:OWNER/REPO:QUANT, with names "
                    "of up to %d letters",
                    MAX_NAME_BYTES);
    const char *name =
        arena_printf(a, err, "models--%.*s--%s", (int)(slash - h->repository), h->repository, slash + 1);
    const char *cache = name ? hub_cache_folder(a, err) : NULL;
    const char *trees = cache ? paths_cache(a, "trees", err) : NULL;
    return trees && (h->root = arena_printf(a, err, "%s/%s", cache, name)) &&
           (h->locks = arena_printf(a, err, "%s/.locks/%s", cache, name)) &&
           (h->main_ref = arena_printf(a, err, "%s/refs/main", h->root)) &&
           (h->trees = arena_printf(a, err, "%s/%s", trees, name));
}

static bool name_snapshot(const hub *h, const char *commit, snapshot *s, sluice_error *err) {
    *s = (snapshot){.commit = commit};
    return (s->folder = arena_printf(h->memory, err, "%s/snapshots/%s", h->root, commit));
}

static bool choose_in_tree(const hub *h, const json_t *tree, snapshot *s, sluice_error *err) {
    hub_files files = {0};
    return hub_tree_files(h->memory, tree, &files, err) &&
           hub_choose(h->memory, &files, h->wish, &s->choice, err);
}

/* Looking in the cache. Whatever goes wrong here only means that the model is not found. */

static bool stat_in(const hub *h, const char *folder, const char *name, struct stat *status) {
    sluice_error ignored;
    const char *path = arena_printf(h->memory, &ignored, "%s/%s", folder, name);
    return path && !stat(path, status);
}

static bool is_present(const hub *h, const snapshot *s, const hub_file *file) {
    struct stat status;
    return stat_in(h, s->folder, file->path, &status) && (uint64_t)status.st_size == file->size;
}

static bool all_present(const hub *h, const snapshot *s) {
    for (size_t i = 0; i < s->choice.files.count; i++)
        if (!is_present(h, s, &s->choice.files.at[i]))
            return false;
    return true;
}

static const char *main_commit(const hub *h) {
    sluice_error ignored;
    buffer text = {0};
    const char *commit = NULL;
    if (file_read(h->main_ref, 64, &text, &ignored))
        commit = arena_text(h->memory, text.data, strcspn(text.data, "\r\n"), &ignored);
    buffer_free(&text);
    return hub_is_commit(commit) ? commit : NULL;
}

static bool choose_in_saved_tree(const hub *h, const char *commit, snapshot *s) {
    sluice_error ignored;
    const char *path = arena_printf(h->memory, &ignored, "%s/%s", h->trees, commit);
    json_t *tree = path ? json_load_file(path, 0, NULL) : NULL;
    bool chosen = tree && name_snapshot(h, commit, s, &ignored) && choose_in_tree(h, tree, s, &ignored);
    json_decref(tree);
    return chosen;
}

/* The newest of the commits that we have listed in which the model is complete. */
static bool find_by_saved_trees(const hub *h, snapshot *out) {
    sluice_error ignored;
    hub_files saved = {0};
    if (!hub_files_scan(h->memory, h->trees, 0, &saved, &ignored))
        return false;
    bool found = false;
    time_t newest = 0;
    for (size_t i = 0; i < saved.count; i++) {
        const char *commit = saved.at[i].path;
        struct stat status;
        snapshot s;
        if (hub_is_commit(commit) && stat_in(h, h->trees, commit, &status) &&
            (!found || status.st_mtime > newest) && choose_in_saved_tree(h, commit, &s) &&
            all_present(h, &s)) {
            *out = s;
            newest = status.st_mtime;
            found = true;
        }
    }
    return found;
}

/* What another client has put in a snapshot whose tree we have never seen. */
static bool find_by_scan(const hub *h, snapshot *s) {
    sluice_error ignored;
    const char *commit = main_commit(h);
    struct stat status;
    hub_files files = {0};
    return commit && !stat_in(h, h->trees, commit, &status) && name_snapshot(h, commit, s, &ignored) &&
           hub_files_scan(h->memory, s->folder, SNAPSHOT_DEPTH, &files, &ignored) &&
           hub_choose(h->memory, &files, h->wish, &s->choice, &ignored);
}

/* Filling the cache. */

static const char *blob_path(const hub *h, const hub_file *file, const char *suffix, sluice_error *err) {
    if (file->hash)
        return arena_printf(h->memory, err, "%s/blobs/%s%s", h->root, file->hash, suffix);
    FAIL(err, "the hub gives no checksum for %s; if the repository is gated, " HUB_GET_ACCESS, file->path);
    return NULL;
}

/* -1 if there is no such file. */
static int64_t size_of(const char *path) {
    struct stat status;
    return stat(path, &status) ? -1 : status.st_size;
}

static bool check_space(const hub *h, const char *blob, uint64_t needed, sluice_error *err) {
    struct statvfs disk;
    if (!paths_make_parents(blob, err))
        return false;
    /* Some network file systems report no size at all. */
    if (statvfs(h->root, &disk) || !disk.f_blocks)
        return true;
    uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
    return needed <= available || FAIL(err,
                                       "the download needs %.2f GiB, but %s has only %.2f GiB free; free "
                                       "some space, or point HF_HOME "
                                       "at a larger disk",
                                       (double)needed / GIB, h->root, (double)available / GIB);
}

/* Adds up the files whose blobs are missing, and checks that the rest of each has room. */
static bool measure(const hub *h, const snapshot *s, const hub_files *files, uint64_t *total,
                    sluice_error *err) {
    uint64_t needed = 0;
    const char *blob = NULL;
    for (const hub_file *file = files->at; file < files->at + files->count; file++) {
        if (is_present(h, s, file))
            continue;
        const char *partial = blob_path(h, file, DOWNLOAD_PARTIAL_SUFFIX, err);
        if (!partial || !(blob = blob_path(h, file, "", err)))
            return false;
        if (size_of(blob) == (int64_t)file->size)
            continue;
        int64_t held = size_of(partial);
        *total += file->size;
        needed += file->size - (held > 0 ? MIN((uint64_t)held, file->size) : 0);
    }
    return !blob || check_space(h, blob, needed, err);
}

/* A blob that `is_new` has no other links yet, so it may move. */
static bool place_blob(const hub *h, const snapshot *s, const hub_file *file, const char *blob, bool is_new,
                       sluice_error *err) {
    const char *link = arena_printf(h->memory, err, "%s/%s", s->folder, file->path);
    const char *target = arena_printf(h->memory, err, "../../blobs/%s", file->hash);
    for (const char *slash = strchr(file->path, '/'); target && slash; slash = strchr(slash + 1, '/'))
        target = arena_printf(h->memory, err, "../%s", target);
    if (!link || !target || !paths_make_parents(link, err))
        return false;
    if (!is_new || !hub_avoids_links()) {
        if ((!unlink(link) || errno == ENOENT) && !symlink(target, link))
            return true;
        /* These are the answers of file systems without links, such as exFAT and some network shares. */
        if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS)
            return FAIL_ERRNO(err, "cannot create the link %s", link);
    }
    return !rename(blob, link) || FAIL_ERRNO(err, "cannot move %s to %s", blob, link);
}

/* `order` carries the progress from file to file. The lock is the one that Hugging Face's clients take. */
static bool fetch_file(hub *h, const snapshot *s, const hub_file *file, download_order *order,
                       sluice_error *err) {
    order->path = blob_path(h, file, "", err);
    order->size = file->size;
    order->hash = file->hash;
    const char *lock_path =
        order->path ? arena_printf(h->memory, err, "%s/%s.lock", h->locks, file->hash) : NULL;
    if (!lock_path)
        return false;
    bool counted = size_of(order->path) != (int64_t)file->size;
    int lock = paths_lock(lock_path, "downloading the same file", err);
    if (lock < 0)
        return false;
    bool is_new = size_of(order->path) != (int64_t)file->size;
    bool ok = is_present(h, s, file) ||
              ((!is_new || hub_client_download(&h->client, s->commit, file->path, *order, err)) &&
               (is_present(h, s, file) || place_blob(h, s, file, order->path, is_new, err)));
    close(lock);
    order->job_done += counted ? file->size : 0;
    return ok;
}

static bool fetch_files(hub *h, const snapshot *s, const hub_files *files, sluice_error *err) {
    download_order order = {0};
    if (!measure(h, s, files, &order.job_total, err))
        return false;
    if (order.job_total >= MIB) {
        order.job = "downloading";
        log_line(SLUICE_LOG_INFO, "downloading %.0f MiB of %s to %s", (double)order.job_total / MIB,
                 h->repository, h->root);
    }
    for (const hub_file *file = files->at; file < files->at + files->count; file++)
        if (!is_present(h, s, file) && !fetch_file(h, s, file, &order, err))
            return false;
    if (order.job)
        log_progress(order.job, "B", order.job_total, order.job_total);
    return true;
}

/* Finds out before the weights are fetched that they cannot be converted. */
static bool check_convertible(hub *h, const snapshot *s, sluice_error *err) {
    hub_files config = {.at = s->choice.files.at, .count = 1};
    const char *path = arena_printf(h->memory, err, "%s/%s", s->folder, config.at->path);
    if (!path || !fetch_files(h, s, &config, err) || !convert_check_config(path, err))
        return false;
    const char *lacking = !hub_files_has(&s->choice.files, "tokenizer.json") ? "tokenizer.json"
                          : !hub_files_has(&s->choice.files, "model.safetensors?(.index.json)")
                              ? "model.safetensors or index of its shards"
                              : NULL;
    return !lacking ||
           FAIL(err, "it has no %s, which conversion needs; look for a GGUF repository of it", lacking);
}

static bool save_tree(const hub *h, const char *commit, const json_t *tree, sluice_error *err) {
    const char *path = arena_printf(h->memory, err, "%s/%s", h->trees, commit);
    char *text = json_dumps(tree, JSON_COMPACT);
    bool ok = path && (text ? paths_replace(path, text, err) : FAIL_MEMORY(err));
    free(text);
    return ok;
}

static bool point_main_at(const hub *h, const char *commit, sluice_error *err) {
    const char *present = main_commit(h);
    return (present && strcmp(present, commit) == 0) || paths_replace(h->main_ref, commit, err);
}

static bool fetch_commit(hub *h, const char *commit, snapshot *s, sluice_error *err) {
    json_t *tree = hub_client_tree(&h->client, commit, err);
    bool ok = tree && name_snapshot(h, commit, s, err) && choose_in_tree(h, tree, s, err) &&
              save_tree(h, commit, tree, err);
    json_decref(tree);
    return ok && (!s->choice.type || check_convertible(h, s, err)) &&
           fetch_files(h, s, &s->choice.files, err) && point_main_at(h, commit, err);
}

static bool find_or_fetch(hub *h, snapshot *s, sluice_error *err) {
    bool scanned = find_by_scan(h, s);
    if ((scanned && s->choice.best) || find_by_saved_trees(h, s))
        return true;
    if (hub_offline_setting())
        return scanned || FAIL(err, "it is not in the cache at %s; unset %s to download it", h->root,
                               hub_offline_setting());
    if (!hub_client_open(&h->client, h->memory, h->repository, err))
        return false;
    const char *commit = hub_client_commit(&h->client, err);
    if (commit)
        return fetch_commit(h, commit, s, err);
    if (scanned)
        log_line(SLUICE_LOG_WARNING, "using what is cached of %s: %s", h->repository, err->message);
    return scanned;
}

const char *hub_fetch(arena *a, const char *repository, const hub_wish *wish, hub_choice *choice,
                      sluice_error *err) {
    hub h = {.memory = a, .repository = repository, .wish = wish};
    snapshot s = {0};
    bool ok = find_folders(&h, err) && find_or_fetch(&h, &s, err);
    hub_client_close(&h.client);
    *choice = s.choice;
    return ok ? s.folder : NULL;
}
