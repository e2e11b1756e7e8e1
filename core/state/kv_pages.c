#include "state/kv_pages.h"

#include <stdlib.h>

bool kv_pages_init(kv_pages *kv, model_capacity capacity, uint32_t window, sluice_error *err) {
    *kv = (kv_pages){.window = (int32_t)window,
                     .row_pages = (int32_t)pages_per_sequence(capacity),
                     .free_count = (int32_t)pages_in_pool(capacity, window)};
    kv->table = allocate((size_t)capacity.sequences * kv->row_pages, sizeof *kv->table, err);
    kv->free_pages = allocate(kv->free_count, sizeof *kv->free_pages, err);
    if (!kv->table || !kv->free_pages)
        return false;
    for (int32_t i = 0; i < kv->free_count; i++)
        kv->free_pages[i] = kv->free_count - 1 - i;
    return true;
}

void kv_pages_free(kv_pages *kv) {
    free(kv->table);
    free(kv->free_pages);
}

int32_t *kv_pages_row(const kv_pages *kv, int32_t sequence) {
    return kv->table + (size_t)sequence * kv->row_pages;
}

int32_t kv_pages_append(kv_pages *kv, int32_t sequence, int32_t length) {
    int32_t *page = kv_pages_row(kv, sequence) + length / SLUICE_PAGE_TOKENS;
    int32_t within = length % SLUICE_PAGE_TOKENS;
    if (!within)
        *page = kv->free_pages[--kv->free_count];
    return *page * SLUICE_PAGE_TOKENS + within;
}

static void release(kv_pages *kv, int32_t *page) {
    if (*page != NO_PAGE)
        kv->free_pages[kv->free_count++] = *page;
    *page = NO_PAGE;
}

static int32_t pages_of(int32_t length) {
    return howmany(length, SLUICE_PAGE_TOKENS);
}

void kv_pages_truncate(kv_pages *kv, int32_t sequence, int32_t old_length, int32_t length) {
    for (int32_t page = pages_of(old_length); page > pages_of(length); page--)
        release(kv, kv_pages_row(kv, sequence) + page - 1);
}

int32_t kv_pages_first_seen(const kv_pages *kv, int32_t length) {
    return kv->window ? MAX(0, length - kv->window + 1) / SLUICE_PAGE_TOKENS : 0;
}

void kv_pages_extend(kv_pages *kv, int32_t sequence, int32_t old_length, int32_t length) {
    int32_t *row = kv_pages_row(kv, sequence);
    for (int32_t page = pages_of(old_length); page < pages_of(length); page++)
        row[page] = page < kv_pages_first_seen(kv, length) ? NO_PAGE : kv->free_pages[--kv->free_count];
}

void kv_pages_recycle(kv_pages *kv, int32_t sequence, int32_t length,
                      const int32_t snapshots[SLUICE_SNAPSHOTS]) {
    int32_t *row = kv_pages_row(kv, sequence);
    for (int32_t page = kv_pages_first_seen(kv, length - REWIND_TOKENS) - 1; page >= 0; page--) {
        bool needed = false;
        for (size_t i = 0; row[page] != NO_PAGE && i < SLUICE_SNAPSHOTS; i++)
            needed |= page >= kv_pages_first_seen(kv, snapshots[i]) && page < pages_of(snapshots[i]);
        if (!needed)
            release(kv, &row[page]);
    }
}

int32_t kv_pages_resumable(const kv_pages *kv, int32_t sequence, int32_t length) {
    const int32_t *row = kv_pages_row(kv, sequence);
    for (int32_t page = pages_of(length) - 1; kv->window && page >= kv_pages_first_seen(kv, length); page--)
        if (row[page] == NO_PAGE)
            length = page * SLUICE_PAGE_TOKENS;
    return length;
}
