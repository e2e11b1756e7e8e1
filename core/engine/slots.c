#include "engine/slots.h"

#include "base/clock.h"
#include "engine/engine.h"

#include <stdlib.h>

enum { PAGE = SLUICE_PAGE_TOKENS };

bool slots_init(slots *s, sluice_engine *engine, const sluice_model *model, const sluice_config *config,
                sluice_error *err) {
    const sluice_engine_info *info = sluice_engine_describe(engine);
    *s = (slots){.engine = engine,
                 .sequences = engine_sequences(engine),
                 .each = allocate((size_t)info->sequences, sizeof *s->each, err),
                 .context = info->context,
                 .needs_snapshots = info->needs_snapshots,
                 .is_recurrent = model_has_state(model, STATE_RECURRENT)};
    s->sequences->owner_recycles = true;
    bool ok = s->each;
    while (ok && s->count < info->sequences)
        ok = transcript_init(&s->each[s->count++].text, s->context, err);
    return ok &&
           archive_init(&s->archive, s->sequences, model, config, engine_spare_memory(engine, config), err);
}

static size_t rows_bytes(const slots *s) {
    return s->sequences->parts.unit_bytes[STATE_RECURRENT];
}

static void drop_stops(slots *s, int32_t index) {
    while (s->stop_count && s->stopping == index) {
        free(s->stops[--s->stop_count].rows);
        shelf_unreserve(s->archive.shelf, rows_bytes(s));
    }
}

void slots_free(slots *s) {
    drop_stops(s, s->stopping);
    archive_free(&s->archive);
    for (int32_t i = 0; i < s->count; i++)
        transcript_free(&s->each[i].text);
    free(s->each);
}

static archive_user user_of(slots *s, int32_t index, transcript *text) {
    slot *at = &s->each[index];
    return (archive_user){index, text ? text : &at->text, at->stamp, at->trusted, NULL};
}

static int32_t whole_pages(int32_t length) {
    return length / PAGE * PAGE;
}

static void forget_after(slots *s, int32_t index, int32_t length) {
    slot *at = &s->each[index];
    transcript_cut(&at->text, length);
    at->saved = MIN(at->saved, whole_pages(length));
    at->target = 0;
    for (slot *other = s->each; other < s->each + s->count; other++)
        if (other->source == index)
            other->source_length = MIN(other->source_length, length);
}

static void cut(slots *s, int32_t index, int32_t length) {
    forget_after(s, index, sluice_engine_truncate(s->engine, index, length));
    drop_stops(s, index);
}

void slots_clear(slots *s, int32_t index) {
    cut(s, index, 0);
}

void slots_abandon_pass(slots *s, int32_t index) {
    cut(s, index, s->each[index].text.count);
}

/* Sends the pages that a cut to this length would lose to the archive. */
static void save_after(slots *s, int32_t index, int32_t length) {
    const slot *at = &s->each[index];
    for (int32_t end = MAX(at->saved, whole_pages(length)) + PAGE; end <= at->text.count; end += PAGE)
        archive_save_page(&s->archive, user_of(s, index, NULL), end);
}

static void evict_after(slots *s, int32_t index, int32_t length) {
    save_after(s, index, sequences_resumable(s->sequences, index, length));
    cut(s, index, length);
}

/* Long conversations cost most to lose, and recent ones are likeliest to go on. */
static double worth(const slots *s, const slot *at) {
    return at->text.count / (double)(s->turns - at->turn + 1);
}

static int32_t least_worth(const slots *s, int32_t spared, int32_t least_length) {
    int32_t found = NO_SLOT;
    for (int32_t i = 0; i < s->count; i++) {
        const slot *at = &s->each[i];
        if (!at->is_busy && i != spared && at->text.count >= least_length &&
            (found == NO_SLOT || worth(s, at) < worth(s, &s->each[found])))
            found = i;
    }
    return found;
}

/* A conversation loses only as much of its end as is needed, and `last` only when no other is left. */
static void make_room(slots *s, int32_t tokens, int32_t last) {
    for (int32_t lacking; (lacking = s->sequences->held + tokens - s->context) > 0;) {
        int32_t victim = least_worth(s, last, 1);
        if (victim == NO_SLOT && (victim = least_worth(s, NO_SLOT, 1)) == NO_SLOT)
            return;
        evict_after(s, victim, whole_pages(MAX(s->each[victim].text.count - lacking, 0)));
    }
}

void slots_make_room(slots *s, int32_t tokens) {
    make_room(s, tokens, NO_SLOT);
}

/* The slot whose text is nearest to a new one. */
typedef struct {
    int32_t index;
    int32_t shared;
    bool is_continued; /* it is idle, and the new text replaces at most its last reply */
} donor;

static donor find_donor(const slots *s, const transcript *text) {
    donor best = {.index = NO_SLOT};
    for (int32_t i = 0; i < s->count; i++) {
        const slot *at = &s->each[i];
        int32_t shared = transcript_shared(&at->text, text);
        donor next = {i, shared, !at->is_busy && shared >= MIN(at->lasting, at->text.count)};
        if (shared > best.shared || (shared && shared == best.shared && next.is_continued))
            best = next;
    }
    return best;
}

/* Whether a second slot can hold the shared tokens while the donor still does. */
static bool can_copy(const slots *s, donor d) {
    int32_t room = s->context - 2 * d.shared - PAGE;
    for (int32_t i = 0; i < s->count; i++)
        room -= s->each[i].is_busy ? sluice_engine_length(s->engine, i) : 0;
    return room >= 0 && least_worth(s, d.index, 0) != NO_SLOT;
}

static int64_t next_stamp(slots *s) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t stamp = now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
    return s->last_stamp = MAX(stamp, s->last_stamp + 1);
}

/* The slot's state is whole, and its job may begin. */
static void settle(slots *s, int32_t index) {
    slot *at = &s->each[index];
    at->target = 0;
    if (s->needs_snapshots && at->text.count)
        archive_save_checkpoint(&s->archive, user_of(s, index, NULL), at->text.count, false);
    shelf_drop_passing(s->archive.shelf, at->earlier_stamp);
}

/* Decides how far a slot can be brought, up to `most` tokens, and returns that. The full layers' state for
 * the first `held` is in the slot or its source, and all state for the first `ready`. */
static int32_t resume(slots *s, int32_t index, transcript *text, int32_t held, int32_t ready, int32_t most) {
    slot *at = &s->each[index];
    int32_t length = archive_find(&s->archive, text, held, ready, most);
    if (length == ready && ready <= at->text.count) {
        cut(s, index, ready);
        settle(s, index);
        return at->text.count;
    }
    make_room(s, length - sluice_engine_length(s->engine, index), at->source);
    sequences_reset(s->sequences, index, length);
    forget_after(s, index, MIN(at->text.count, MIN(held, length)));
    at->target = length;
    at->has_checkpoint = false;
    return length;
}

static void begin_turn(slots *s, slot *at, donor d, int32_t lasting) {
    at->is_busy = true;
    at->lasting = lasting;
    at->turn = ++s->turns;
    at->earlier_stamp = d.is_continued ? at->stamp : 0;
    at->stamp = next_stamp(s);
    at->trusted = INT32_MAX;
    at->saved = 0; /* every page gets the new stamp */
}

int32_t slots_take(slots *s, transcript *text, int32_t most, int32_t lasting, reuse *found) {
    donor d = most ? find_donor(s, text) : (donor){.index = NO_SLOT};
    const slot *nearest = d.index == NO_SLOT ? NULL : &s->each[d.index];
    *found = (reuse){.shared = d.shared,
                     .continues = nearest && d.shared >= MIN(nearest->text.count, text->count)};
    bool is_in_place = d.is_continued || (nearest && !nearest->is_busy && !can_copy(s, d));
    int32_t index = is_in_place ? d.index : least_worth(s, d.index, 0);
    /* The last token always runs again, for its logits. */
    int32_t limit = MIN(most, text->count - 1), held = MIN(d.shared, limit);
    int32_t ready = s->needs_snapshots ? 0 : held;
    if (is_in_place) {
        save_after(s, index, held);
        ready = sequences_resumable(s->sequences, index, held);
    } else {
        evict_after(s, index, 0);
    }
    slot *at = &s->each[index];
    begin_turn(s, at, d, lasting);
    at->source = is_in_place ? NO_SLOT : d.index;
    at->source_length = is_in_place ? 0 : held;
    found->length = resume(s, index, text, held, ready, limit);
    /* Where one record was damaged others may be, so what is computed again is written again. */
    if (most < INT32_MAX)
        at->trusted = found->length;
    return index;
}

/* If the source has lost the page meanwhile, it went to the archive. */
static bool restore_page(slots *s, archive_user user, int32_t end) {
    const slot *at = &s->each[user.sequence];
    sluice_error ignored; /* a device that has failed says so in the next pass */
    if (end > at->source_length)
        return archive_load_page(&s->archive, user, end);
    return sequences_copy_page(s->sequences, user.sequence, at->source, (end - 1) / PAGE, &ignored);
}

bool slots_restore(slots *s, int32_t index, transcript *text, int32_t *most) {
    slot *at = &s->each[index];
    archive_user user = user_of(s, index, text);
    int32_t end = at->has_checkpoint ? MIN(whole_pages(at->text.count) + PAGE, at->target) : at->target;
    if (!(at->has_checkpoint ? restore_page(s, user, end)
                             : archive_load_checkpoint(&s->archive, user, end))) {
        *most = end - 1;
        return false;
    }
    if (at->has_checkpoint)
        transcript_append(&at->text, text->tokens + at->text.count, end - at->text.count);
    at->has_checkpoint = true;
    if (at->text.count == at->target)
        settle(s, index);
    return true;
}

void slots_release(slots *s, int32_t index) {
    slot *at = &s->each[index];
    if (at->target) {
        save_after(s, index, s->needs_snapshots ? 0 : at->text.count);
        cut(s, index, s->needs_snapshots ? 0 : at->text.count);
    }
    if (at->text.count)
        archive_save_checkpoint(&s->archive, user_of(s, index, NULL), at->text.count, false);
    at->is_busy = false;
}

int32_t slots_plan_stops(slots *s, int32_t index, int32_t count, const int32_t *marks, int32_t mark_count) {
    const slot *at = &s->each[index];
    s->stopping = index;
    for (int32_t done = 0; s->is_recurrent;) {
        int32_t next = count;
        for (const int32_t *mark = marks; mark < marks + mark_count; mark++)
            next = *mark > at->text.count + done ? MIN(next, *mark - at->text.count) : next;
        if (next == count || s->stop_count == MOST_STOPS ||
            !shelf_reserve(s->archive.shelf, rows_bytes(s), at->stamp))
            return next;
        uint8_t *rows = malloc(rows_bytes(s));
        if (!rows) {
            shelf_unreserve(s->archive.shelf, rows_bytes(s));
            return next;
        }
        s->stops[s->stop_count++] = (pass_stop){done = next, rows};
    }
    return count;
}

/* Each gives its room back to the record that is made of it. */
static void save_stops(slots *s, archive_user user, int32_t from) {
    for (size_t i = 0; s->stopping == user.sequence && i < s->stop_count; i++) {
        user.rows = s->stops[i].rows;
        shelf_unreserve(s->archive.shelf, rows_bytes(s));
        archive_save_checkpoint(&s->archive, user, from + s->stops[i].tokens, false);
        free(s->stops[i].rows);
    }
    s->stop_count = s->stopping == user.sequence ? 0 : s->stop_count;
}

void slots_note_pass(slots *s, int32_t index, const transcript *text, int32_t count, const int32_t *marks,
                     int32_t mark_count) {
    slot *at = &s->each[index];
    archive_user user = user_of(s, index, NULL);
    int32_t from = at->text.count, end = from + count;
    transcript_append(&at->text, text->tokens + from, count);
    save_stops(s, user, from);
    bool ends_at_mark = false;
    for (const int32_t *mark = marks; mark < marks + mark_count; mark++) {
        if (*mark <= from || *mark > end || (s->is_recurrent && *mark != end))
            continue;
        archive_save_checkpoint(&s->archive, user, *mark, false);
        ends_at_mark |= *mark == end;
    }
    /* The next prompt may leave this text anywhere, if the reply is rewritten or tokenized differently. */
    if (s->needs_snapshots && whole_pages(end) > from)
        archive_save_checkpoint(&s->archive, user, s->is_recurrent ? end : whole_pages(end), true);
    if (ends_at_mark)
        sluice_engine_snapshot(s->engine, index);
    sequences_recycle(s->sequences, index);
}

static int32_t find_unsaved(const slots *s) {
    for (int32_t i = 0; shelf_has_store(s->archive.shelf) && i < s->count; i++)
        if (s->each[i].saved + PAGE <= s->each[i].text.count)
            return i;
    return NO_SLOT;
}

bool slots_have_unsaved(const slots *s) {
    return find_unsaved(s) != NO_SLOT;
}

/* Pages that the store has already take only a new stamp, so many of those go in one call. */
bool slots_save_some(slots *s) {
    const double longest_seconds = 0.0005;
    double start = clock_seconds();
    int32_t index, count = 0;
    while ((index = find_unsaved(s)) != NO_SLOT && !shelf_is_behind(s->archive.shelf) &&
           (!count++ || clock_seconds() - start < longest_seconds))
        archive_save_page(&s->archive, user_of(s, index, NULL), s->each[index].saved += PAGE);
    return count;
}

void slots_save_all(slots *s, double deadline) {
    do {
        while (clock_seconds() < deadline && slots_save_some(s))
            continue;
    } while (shelf_flush(s->archive.shelf, deadline) && clock_seconds() < deadline && slots_have_unsaved(s));
}
