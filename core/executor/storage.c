#include "executor/storage.h"

#include "base/log.h"

#include <stdlib.h>
#include <unistd.h>

/* Weights go to a device in pieces of this size, each dropped from the mapping before the next is read. */
#define UPLOAD_PIECE (64 * MIB)

static bool allocate_buffers(storage *s, const graph_layout *layout, sluice_error *err) {
    static const char *const purposes[USES] = {"weights", "the KV cache", "experts", "working memory",
                                               "working memory"};
    for (graph_buffer *b = layout->buffers; b; b = b->next) {
        if (b->home)
            b->handle = link_allocate(b->home->link, b->bytes, b->unit, purposes[b->use], err);
        else if (region_new(&s->regions[b->use], b->bytes, b->use != USE_STATE, purposes[b->use], err))
            b->handle = s->regions[b->use].data;
        if (!b->handle)
            return false;
    }
    return true;
}

static bool is_copied(const graph_value *value) {
    return value->weight && value->buffers[LANE_LONG];
}

static bool hold_host_weights(storage *s, const graph *g, const gguf *file, residence_terms terms,
                              sluice_error *err) {
    bool *needed = allocate(file->tensor_count, sizeof *needed, err);
    for (const graph_value *value = g->values; needed && value; value = value->next)
        if (value->weight && !is_copied(value))
            needed[value->weight - file->tensors] = true;
    bool ok = needed && residence_init(&s->weights, file, needed, terms, err);
    free(needed);
    return ok;
}

/* Imports a window when one of its weights is first needed. */
static bool find_mapped(const site *home, const uint8_t *shard, uint64_t shard_bytes, const gguf_tensor *t,
                        place *found, sluice_error *err) {
    uint64_t window = site_window_bytes(home), begin = t->offset / window * window;
    uint64_t pages = roundup(MIN(window, shard_bytes - begin), (uint64_t)sysconf(_SC_PAGESIZE));
    return link_find_import(home->link, shard + t->offset, t->bytes, found) ||
           (link_import(home->link, shard + begin, pages, err) &&
            link_find_import(home->link, shard + t->offset, t->bytes, found)) ||
           FAIL(err, "%s; use weights = copy", err->message);
}

static bool locate(const storage *s, const gguf *file, graph_value *value, sluice_error *err) {
    const gguf_tensor *t = value->weight;
    for (lane in = 0; in < LANES; in++) {
        place *p = &value->places[in];
        if (value->buffers[in])
            p->buffer = value->buffers[in]->handle;
        else if (t && !value->home)
            *p = (place){(void *)s->weights.shards[t->shard], t->offset};
        else if (t && !find_mapped(value->home, s->weights.shards[t->shard], file->shards[t->shard].size, t,
                                   p, err))
            return false;
    }
    return true;
}

/* On unified memory the pages leave the page cache too, or they would take the room of the next buffer. */
static bool upload(const gguf *file, const graph_value *value, uint64_t *done, uint64_t total,
                   sluice_error *err) {
    const gguf_tensor *t = value->weight;
    const mapping *shard = &file->shards[t->shard];
    for (uint64_t at = 0; at < t->bytes; at += UPLOAD_PIECE) {
        uint64_t bytes = MIN(UPLOAD_PIECE, t->bytes - at);
        if (!link_write(value->home->link, SLUICE_QUEUE_TRANSFER, place_plus(value->places[LANE_LONG], at),
                        shard->data + t->offset + at, bytes, err))
            return false;
        file_drop(shard, t->offset + at, bytes, value->home->memory.unified);
        *done += bytes;
        log_progress("loading the weights", "B", *done, total);
    }
    return true;
}

static int by_file_order(const void *a, const void *b) {
    const graph_value *x = *(const graph_value *const *)a, *y = *(const graph_value *const *)b;
    if (x->weight->shard != y->weight->shard)
        return x->weight->shard < y->weight->shard ? -1 : 1;
    return (x->weight->offset > y->weight->offset) - (x->weight->offset < y->weight->offset);
}

static bool upload_weights(const graph *g, const gguf *file, sluice_error *err) {
    buffer list = {0};
    uint64_t total = 0, done = 0;
    bool ok = true;
    for (const graph_value *value = g->values; ok && value; value = value->next)
        if (is_copied(value) && !value->repeats) {
            ok = buffer_append(&list, &value, sizeof(void *), err);
            total += value->weight->bytes;
        }
    const graph_value **values = (const graph_value **)list.data;
    size_t count = list.size / sizeof(void *);
    if (count)
        qsort(values, count, sizeof(void *), by_file_order);
    for (size_t i = 0; ok && i < count; i++)
        ok = upload(file, values[i], &done, total, err);
    buffer_free(&list);
    return ok;
}

bool storage_init(storage *s, graph *g, const graph_layout *layout, const gguf *file, residence_terms terms,
                  sluice_error *err) {
    bool ok = allocate_buffers(s, layout, err) && hold_host_weights(s, g, file, terms, err);
    for (graph_value *value = g->values; ok && value; value = value->next)
        ok = locate(s, file, value, err);
    return ok && upload_weights(g, file, err);
}

void storage_free(storage *s) {
    residence_free(&s->weights);
    for (buffer_use use = 0; use < USES; use++)
        region_free(&s->regions[use]);
}
