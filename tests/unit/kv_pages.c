/* The bookkeeping of pages, windows and snapshots, against a plain record of which token lies in which slot.
 */
#include "state/sequences.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { PAGE = SLUICE_PAGE_TOKENS, CHUNK = 2 * PAGE + 5, MOST_SEQUENCES = 9 };

typedef struct {
    sequences s;
    model_capacity capacity;
    int32_t window, slots;
    kv_pages *kv;
    int32_t *owners;                   /* of each slot */
    int32_t snapshots[MOST_SEQUENCES]; /* the latest that has not been cut off */
} record;

static void start(record *r, int32_t context, int32_t count, int32_t window) {
    static sluice_model model;
    model.dims = (dimensions){
        .layers = 2, .window = window, .states = {STATE_FULL, window ? STATE_WINDOW : STATE_FULL}};
    *r = (record){.capacity = {.chunk = CHUNK, .sequences = count, .context = context}, .window = window};
    sluice_error err;
    static plan planned;
    static executor unused = {.plan = &planned};
    planned = (plan){.model = &model, .capacity = r->capacity};
    cr_assert(sequences_init(&r->s, &unused, &err));
    r->kv = &r->s.caches[window ? STATE_WINDOW : STATE_FULL];
    r->slots = r->kv->free_count * PAGE;
    r->owners = calloc(r->slots, sizeof *r->owners);
    cr_assert(r->owners);
}

static void finish(record *r) {
    for (int32_t sequence = 0; sequence < r->s.count; sequence++)
        sequences_truncate(&r->s, sequence, -1);
    cr_expect_eq(r->kv->free_count * PAGE, r->slots);
    cr_expect_eq(r->s.held, 0);
    free(r->owners);
    sequences_free(&r->s);
}

static int32_t append(record *r, int32_t sequence) {
    int32_t position = r->s.each[sequence].length, slots[CACHE_KINDS];
    if (position % PAGE == 0 && !r->kv->free_count)
        cr_assert_fail("the pool is empty");
    sequences_append(&r->s, sequence, slots);
    int32_t slot = slots[r->kv - r->s.caches];
    r->owners[slot] = position * MOST_SEQUENCES + sequence;
    return slot;
}

/* Everything is in place that the tokens from `first` on see. */
static void check_view(const record *r, int32_t sequence, int32_t first) {
    for (int32_t at = r->window ? MAX(0, first - r->window + 1) : 0; at < r->s.each[sequence].length; at++) {
        int32_t page = kv_pages_row(r->kv, sequence)[at / PAGE];
        if (page < 0 || r->owners[page * PAGE + at % PAGE] != at * MOST_SEQUENCES + sequence)
            cr_assert_fail("token %d of sequence %d is lost", at, sequence);
    }
}

static void cut(record *r, int32_t sequence, int32_t length) {
    int32_t kept = sequences_truncate(&r->s, sequence, length), *snapshot = &r->snapshots[sequence];
    *snapshot = *snapshot <= length ? *snapshot : 0;
    if (kept > length || kept < (r->window ? *snapshot : length))
        cr_assert_fail("%d tokens of %d were kept, with a snapshot at %d", kept, length, *snapshot);
}

static void run_pass(record *r, unsigned *seed) {
    int32_t before[MOST_SEQUENCES] = {0};
    for (int32_t sequence = 0; sequence < r->s.count; sequence++)
        before[sequence] = r->s.each[sequence].length;
    for (int left = CHUNK, sequence = 0; left && r->s.held < (int32_t)r->capacity.context; left--) {
        sequence = rand_r(seed) % 40 ? sequence : rand_r(seed) % r->s.count;
        append(r, sequence);
    }
    for (int32_t sequence = 0; sequence < r->s.count; sequence++) {
        check_view(r, sequence, before[sequence]);
        sequences_recycle(&r->s, sequence);
    }
}

static void append_and_cut(int32_t context, int32_t count, int32_t window) {
    record r;
    start(&r, context, count, window);
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        int32_t sequence = rand_r(&seed) % count, length = r.s.each[sequence].length;
        int action = rand_r(&seed) % (window ? 30 : 3);
        if (action < 2)
            cut(&r, sequence, rand_r(&seed) % (length + 1));
        else if (action < 10)
            sequences_snapshot(&r.s, sequence);
        r.snapshots[sequence] = action >= 2 && action < 10 ? length : r.snapshots[sequence];
        run_pass(&r, &seed);
    }
    finish(&r);
}

Test(kv_pages, no_token_overwrites_another) {
    append_and_cut(1, 1, 0);
    append_and_cut(PAGE, 9, 0);
    append_and_cut(4 * PAGE, 1, 0);
    append_and_cut(5 * PAGE + 1, 4, 0);
}

Test(kv_pages, windows_and_snapshots_keep_what_they_see_within_the_pool) {
    const int32_t windows[] = {1, 2, PAGE - 1, PAGE, PAGE + 1, PAGE + 2, 200};
    for (size_t i = 0; i < COUNT_OF(windows); i++) {
        append_and_cut(100000, 1, windows[i]);
        append_and_cut(100000, 3, windows[i]);
        append_and_cut(7 * PAGE, 2, windows[i]);
    }
}

Test(kv_pages, a_window_touches_few_pages_and_rewinds_a_little) {
    enum { WINDOW = 100, LENGTH = 50000 };
    record r;
    start(&r, LENGTH, 1, WINDOW);
    for (int i = 0; i < LENGTH; i++) {
        if (append(&r, 0) >= WINDOW + REWIND_TOKENS + 2 * PAGE)
            cr_assert_fail("token %d takes a new page", i);
        sequences_recycle(&r.s, 0);
    }
    cr_expect_eq(sequences_truncate(&r.s, 0, LENGTH - REWIND_TOKENS), LENGTH - REWIND_TOKENS);
    cr_expect_eq(sequences_truncate(&r.s, 0, LENGTH / 2), 0);
    finish(&r);
}

Test(kv_pages, the_most_wasteful_lengths_fit) {
    enum { SEQUENCES = 5 };
    record r;
    start(&r, SEQUENCES * (PAGE + 1), SEQUENCES, 0);
    for (uint32_t i = 0; i < r.capacity.context; i++)
        append(&r, (int32_t)i % SEQUENCES);
    cr_expect_eq(r.kv->free_count, 0);
    finish(&r);
}

Test(kv_pages, touched_pages_are_used_again_first) {
    record r;
    start(&r, 100 * PAGE, 2, 0);
    for (int i = 0; i < 2 * PAGE; i++)
        append(&r, 0);
    sequences_truncate(&r.s, 0, -1);
    for (int i = 0; i < 2 * PAGE; i++)
        cr_assert_eq(append(&r, 1), i);
    finish(&r);
}
