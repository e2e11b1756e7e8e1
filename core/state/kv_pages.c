#include "state/kv_pages.h"

#include <stdlib.h>

bool kv_pages_init(kv_pages *kv, int32_t capacity, int32_t sequences, sluice_error *err) {
    *kv = (kv_pages){.capacity = capacity,
                     .row_pages = kv_pages_needed(capacity, 1),
                     .free_count = kv_pages_needed(capacity, sequences)};
    kv->table = allocate((size_t)sequences * kv->row_pages, sizeof *kv->table, err);
    kv->lengths = allocate(sequences, sizeof *kv->lengths, err);
    kv->free_pages = allocate(kv->free_count, sizeof *kv->free_pages, err);
    if (!kv->table || !kv->lengths || !kv->free_pages)
        return false;
    for (int32_t i = 0; i < kv->free_count; i++)
        kv->free_pages[i] = kv->free_count - 1 - i;
    return true;
}

void kv_pages_free(kv_pages *kv) {
    free(kv->table);
    free(kv->lengths);
    free(kv->free_pages);
}

int32_t kv_pages_append(kv_pages *kv, int32_t sequence) {
    int32_t position = kv->lengths[sequence]++, within = position % SLUICE_PAGE_TOKENS;
    int32_t *page = &kv->table[(size_t)sequence * kv->row_pages + position / SLUICE_PAGE_TOKENS];
    if (!within)
        *page = kv->free_pages[--kv->free_count];
    kv->held++;
    return *page * SLUICE_PAGE_TOKENS + within;
}

void kv_pages_truncate(kv_pages *kv, int32_t sequence, int32_t length) {
    int32_t old = kv->lengths[sequence];
    length = MAX(0, MIN(length, old));
    const int32_t *row = &kv->table[(size_t)sequence * kv->row_pages];
    for (int32_t page = howmany(old, SLUICE_PAGE_TOKENS); page > howmany(length, SLUICE_PAGE_TOKENS); page--)
        kv->free_pages[kv->free_count++] = row[page - 1];
    kv->held -= old - length;
    kv->lengths[sequence] = length;
}
