#include "state/archive.h"

#include "base/log.h"
#include "base/paths.h"
#include "config/config.h"

#include <xxhash.h>

enum {
    PAGE = SLUICE_PAGE_TOKENS,
    SAMPLE_BYTES = 4096, /* of each tensor */
    STAMP_STEP = 1000,   /* nanoseconds earlier for each page, so that a text's end is removed first */
    HEAVIEST_PASSING = 64,
    CHECKPOINTS_HELD = 64, /* that the default budget has room for, beside the KV cache twice */
};
#define LARGEST_DEFAULT_BUDGET (8 * GIB)

static const char kind_letters[STATE_KINDS] = {
    [STATE_FULL] = 'f', [STATE_WINDOW] = 'w', [STATE_RECURRENT] = 'r'};

static bool add_fact(buffer *facts, uint64_t fact, sluice_error *err) {
    return buffer_append(facts, &fact, sizeof fact, err);
}

/* Hashing every weight would read the whole model at each start. A file is known instead by its size, its
 * time, its header, and a sample of each tensor. */
static bool describe_weights(const gguf *file, buffer *facts, sluice_error *err) {
    uint64_t header_bytes = file->shards[0].size;
    bool ok = true;
    for (const mapping *shard = file->shards; ok && shard < file->shards + file->shard_count; shard++)
        ok = add_fact(facts, shard->size, err) && add_fact(facts, shard->modified, err);
    for (const gguf_tensor *t = file->tensors; ok && t < file->tensors + file->tensor_count; t++) {
        header_bytes = t->shard ? header_bytes : MIN(header_bytes, t->offset);
        ok = add_fact(facts,
                      XXH3_64bits(file->shards[t->shard].data + t->offset, MIN(t->bytes, SAMPLE_BYTES)), err);
    }
    return ok && add_fact(facts, XXH3_64bits(file->shards[0].data, header_bytes), err);
}

static bool find_root(archive *a, const sluice_model *model, const sluice_config *config, sluice_error *err) {
    buffer facts = {0};
    bool ok = add_fact(&facts, STORE_VERSION, err) && add_fact(&facts, config->key_format, err) &&
              add_fact(&facts, config->value_format, err) && describe_weights(model->file, &facts, err) &&
              (state_key_of(facts.data, facts.size, &a->root) || FAIL_MEMORY(err));
    buffer_free(&facts);
    return ok;
}

static store *open_store(const sluice_config *config) {
    sluice_error err;
    arena memory = {0};
    const char *folder = paths_cache(&memory, "conversations", &err);
    store *disk = folder ? store_open(folder, config->store_size, &err) : NULL;
    if (!disk)
        log_line(SLUICE_LOG_WARNING, "conversations will not outlast a restart: %s", err.message);
    arena_free(&memory);
    return disk;
}

static size_t unit_bytes(const archive *a, state_kind kind) {
    return a->sequences->parts.unit_bytes[kind];
}

/* Half of the spare memory, within what this model can make use of, and never too little for a turn's
 * records. */
static uint64_t default_budget(const archive *a, uint64_t spare_memory) {
    const kv_pages *caches = a->sequences->caches;
    uint64_t checkpoint = unit_bytes(a, STATE_FULL) + unit_bytes(a, STATE_RECURRENT) +
                          unit_bytes(a, STATE_WINDOW) * (howmany(caches[STATE_WINDOW].window, PAGE) + 1);
    uint64_t useful =
        2 * unit_bytes(a, STATE_FULL) * caches[STATE_FULL].row_pages + CHECKPOINTS_HELD * checkpoint;
    return MAX(MIN(MIN(useful, LARGEST_DEFAULT_BUDGET), spare_memory / 2), 3 * checkpoint);
}

bool archive_init(archive *a, const sequences *s, const sluice_model *model, const sluice_config *config,
                  uint64_t spare_memory, sluice_error *err) {
    *a = (archive){.sequences = s};
    if (!config->no_store && !find_root(a, model, config, err))
        return false;
    size_t largest = 0;
    for (state_kind kind = 0; kind < (state_kind)STATE_KINDS; kind++)
        largest = MAX(largest, unit_bytes(a, kind));
    uint64_t budget = config->state_memory ? config->state_memory : default_budget(a, spare_memory);
    a->shelf = shelf_open(budget, config->no_store ? NULL : open_store(config), largest, err);
    return a->shelf;
}

void archive_free(archive *a) {
    shelf_close(a->shelf);
}

typedef enum { LOOK, SAVE, SAVE_PASSING, LOAD } errand;

typedef struct {
    const state_parts *parts;
    state_kind kind;
    int32_t unit;
    const uint8_t *copy; /* of the unit, if it is not to be read there */
} unit_place;

static bool read_unit(void *context, void *bytes) {
    const unit_place *at = context;
    sluice_error ignored; /* a device that has failed says so in the next pass */
    if (at->copy)
        return memcpy(bytes, at->copy, at->parts->unit_bytes[at->kind]);
    return state_parts_read(at->parts, at->kind, bytes, at->unit, &ignored);
}

static bool write_unit(void *context, void *bytes) {
    const unit_place *at = context;
    sluice_error ignored;
    return state_parts_write(at->parts, at->kind, at->unit, bytes, &ignored);
}

/* Of checkpoints a page apart, every second one goes first, then every fourth: they thin out evenly. */
static uint32_t passing_weight(int32_t length) {
    uint32_t page = (uint32_t)length / PAGE | HEAVIEST_PASSING;
    return page & -page;
}

static bool visit_record(archive *a, errand what, archive_user user, state_kind kind, int32_t length) {
    int32_t page = (length - 1) / PAGE;
    record_label label = {.size = unit_bytes(a, kind),
                          .stamp = user.stamp - (what == SAVE_PASSING ? 0 : (int64_t)STAMP_STEP * (page + 1)),
                          .passing_weight = what == SAVE_PASSING ? passing_weight(length) : 0,
                          .text_tokens = user.text->count,
                          .replaces = length > user.trusted};
    if (!label.size)
        return true;
    if (!transcript_key(user.text, &a->root, length, kind_letters[kind], &label.key))
        return false;
    if (what == LOOK)
        return shelf_has(a->shelf, &label.key);
    unit_place at = {&a->sequences->parts, kind, user.sequence, kind == STATE_RECURRENT ? user.rows : NULL};
    if (kind != STATE_RECURRENT)
        at.unit = kv_pages_row(&a->sequences->caches[kind], user.sequence)[page];
    if (at.unit == NO_PAGE)
        return false;
    if (what == LOAD)
        return shelf_get(a->shelf, &label, write_unit, &at);
    shelf_put(a->shelf, &label, read_unit, &at);
    return true;
}

static bool visit_checkpoint(archive *a, errand what, archive_user user, int32_t length) {
    const kv_pages *window = &a->sequences->caches[STATE_WINDOW];
    bool ok = visit_record(a, what, user, STATE_RECURRENT, length);
    for (int32_t page = (length - 1) / PAGE;
         ok && window->window && page >= kv_pages_first_seen(window, length); page--)
        ok = visit_record(a, what, user, STATE_WINDOW, MIN(length, (page + 1) * PAGE));
    return ok;
}

int32_t archive_find(archive *a, transcript *text, int32_t held, int32_t least, int32_t most) {
    archive_user user = {.text = text};
    int32_t whole = held / PAGE * PAGE;
    while (whole + PAGE <= most && visit_record(a, LOOK, user, STATE_FULL, whole + PAGE))
        whole += PAGE;
    for (int32_t length = MIN(most, whole + PAGE - 1); length > least; length--)
        if (visit_checkpoint(a, LOOK, user, length) &&
            (length <= held || length % PAGE == 0 || visit_record(a, LOOK, user, STATE_FULL, length)))
            return length;
    return least;
}

void archive_save_page(archive *a, archive_user user, int32_t length) {
    visit_record(a, SAVE, user, STATE_FULL, length);
}

bool archive_load_page(archive *a, archive_user user, int32_t length) {
    return visit_record(a, LOAD, user, STATE_FULL, length);
}

void archive_save_checkpoint(archive *a, archive_user user, int32_t length, bool is_passing) {
    errand what = is_passing ? SAVE_PASSING : SAVE;
    visit_checkpoint(a, what, user, length);
    /* Whole pages are saved in their turn. */
    if (length % PAGE)
        visit_record(a, what, user, STATE_FULL, length);
}

bool archive_load_checkpoint(archive *a, archive_user user, int32_t length) {
    return visit_checkpoint(a, LOAD, user, length);
}
