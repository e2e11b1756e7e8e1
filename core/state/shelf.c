/* A record leaves memory once it is on disk: from then on the system's page cache holds it if there is room.
 */
#include "state/shelf.h"

#include "base/log.h"
#include "base/monitor.h"
#include "base/region.h"

#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 256, MOST_RECORDS = 16384 };
#define MOST_WAITING_BYTES (64 * MIB)

typedef enum { HELD, WAITING, BEING_WRITTEN } record_state;

typedef struct record {
    struct record *next; /* in its bucket */
    record_label label;
    record_state state;
    uint64_t serial;
    region bytes;
} record;

struct shelf {
    store *disk;
    uint64_t budget;
    region landing; /* for a record from disk */
    pthread_t writer;
    bool has_writer;

    monitor access; /* guards the rest */
    record *buckets[BUCKETS];
    size_t count;
    uint64_t serial;
    uint64_t bytes, passing_bytes, waiting_bytes, reserved_bytes;
    bool is_closing;
};

#define EACH_RECORD(s, r)                               \
    for (size_t bucket = 0; bucket < BUCKETS; bucket++) \
        for (record * (r) = (s)->buckets[bucket]; (r); (r) = (r)->next)

/* The link to the record, or the one that ends its bucket. */
static record **find(shelf *s, const state_key *key) {
    record **link = &s->buckets[key->bytes[0]];
    while (*link && memcmp(&(*link)->label.key, key, sizeof *key) != 0)
        link = &(*link)->next;
    return link;
}

/* Adds a record to the totals, or with a sign of -1 takes it off them. */
static void tally(shelf *s, const record *r, int64_t sign) {
    uint64_t bytes = (uint64_t)(sign * (int64_t)r->label.size);
    s->count += (size_t)sign;
    s->bytes += bytes;
    s->passing_bytes += r->label.passing_weight ? bytes : 0;
    s->waiting_bytes += r->state != HELD ? bytes : 0;
}

static void discard(record *r) {
    region_free(&r->bytes);
    free(r);
}

static record *take_out(shelf *s, record **link) {
    record *r = *link;
    *link = r->next;
    tally(s, r, -1);
    return r;
}

static void set_state(shelf *s, record *r, record_state state) {
    tally(s, r, -1);
    r->state = state;
    tally(s, r, 1);
}

static record *longest_waiting(shelf *s) {
    record *found = NULL;
    EACH_RECORD(s, r) {
        if (r->state == WAITING && (!found || r->serial < found->serial))
            found = r;
    }
    return found;
}

/* Called and returns with the lock held. A record that cannot be written stays in memory. */
static bool write_out(shelf *s, record *r, sluice_error *err) {
    record_label label = r->label;
    set_state(s, r, BEING_WRITTEN);
    monitor_leave(&s->access);
    bool ok = store_write(s->disk, &label.key, label.stamp, r->bytes.data, label.size, err);
    monitor_enter(&s->access);
    if (!ok)
        set_state(s, r, HELD);
    else if (r->label.stamp != label.stamp)
        store_restamp(s->disk, &label.key, r->label.stamp);
    if (ok)
        discard(take_out(s, find(s, &label.key)));
    pthread_cond_broadcast(&s->access.changed);
    return ok;
}

static void *write_records(void *argument) {
    shelf *s = argument;
    sluice_error err;
    bool has_warned = false;
    store_make_room(s->disk, 0, INT64_MAX, &err); /* its size may have been lowered */
    monitor_enter(&s->access);
    while (!s->is_closing) {
        record *r = longest_waiting(s);
        if (!r) {
            monitor_wait(&s->access);
        } else if (!write_out(s, r, &err) && !has_warned) {
            log_line(SLUICE_LOG_WARNING, "some conversation state will not outlast a restart: %s",
                     err.message);
            has_warned = true;
        }
    }
    monitor_leave(&s->access);
    return NULL;
}

static bool start_writer(shelf *s, size_t largest, sluice_error *err) {
    if (!region_new(&s->landing, largest, true, "reading saved conversations", err))
        return false;
    int fault = pthread_create(&s->writer, NULL, write_records, s);
    s->has_writer = !fault;
    return !fault || FAIL(err, "cannot start the thread that saves conversations: %s", strerror(fault));
}

shelf *shelf_open(uint64_t budget, store *disk, size_t largest, sluice_error *err) {
    shelf *s = allocate(1, sizeof *s, err);
    if (!s) {
        store_close(disk);
        return NULL;
    }
    *s = (shelf){.disk = disk, .budget = budget, .access = MONITOR_INITIALIZER};
    if (!disk || start_writer(s, largest, err))
        return s;
    shelf_close(s);
    return NULL;
}

void shelf_close(shelf *s) {
    if (!s)
        return;
    monitor_enter(&s->access);
    s->is_closing = true;
    monitor_leave_changed(&s->access);
    if (s->has_writer)
        pthread_join(s->writer, NULL);
    for (size_t bucket = 0; bucket < BUCKETS; bucket++)
        while (s->buckets[bucket])
            discard(take_out(s, &s->buckets[bucket]));
    region_free(&s->landing);
    store_close(s->disk);
    free(s);
}

bool shelf_has(shelf *s, const state_key *key) {
    monitor_enter(&s->access);
    bool found = *find(s, key);
    monitor_leave(&s->access);
    return found || (s->disk && store_has(s->disk, key));
}

static double staleness(const shelf *s, const record *r) {
    return (double)(s->serial - r->serial + 1) / r->label.passing_weight;
}

static double age_per_token(const record *r, const record_label *newcomer) {
    return (double)(newcomer->stamp - r->label.stamp) / r->label.text_tokens;
}

/* Passing records may take half of the budget from the others. Those make room by their stamps, so that a
 * conversation loses its end before its beginning, and short conversations go before long ones. */
static record *least_useful(shelf *s, const record_label *newcomer) {
    record *passing = NULL, *lasting = NULL;
    EACH_RECORD(s, r) {
        if (r->label.passing_weight)
            passing = !passing || staleness(s, r) > staleness(s, passing) ? r : passing;
        else if (r->state != BEING_WRITTEN && r->label.stamp <= newcomer->stamp)
            lasting = !lasting || age_per_token(r, newcomer) > age_per_token(lasting, newcomer) ? r : lasting;
    }
    bool passing_has_its_half =
        s->passing_bytes + (newcomer->passing_weight ? newcomer->size : 0) > s->budget / 2;
    if (passing_has_its_half && (passing || newcomer->passing_weight))
        return passing;
    return lasting && (lasting->state == HELD || !passing) ? lasting : passing;
}

static bool make_room(shelf *s, const record_label *label) {
    while (s->bytes + s->reserved_bytes + label->size > s->budget || s->count == MOST_RECORDS) {
        record *victim = label->size <= s->budget ? least_useful(s, label) : NULL;
        if (!victim)
            return false;
        discard(take_out(s, find(s, &victim->label.key)));
    }
    return true;
}

bool shelf_reserve(shelf *s, size_t size, int64_t stamp) {
    monitor_enter(&s->access);
    bool ok = s->reserved_bytes + size <= s->budget / 2 &&
              make_room(s, &(record_label){.size = size, .stamp = stamp});
    s->reserved_bytes += ok ? size : 0;
    monitor_leave(&s->access);
    return ok;
}

void shelf_unreserve(shelf *s, size_t size) {
    monitor_enter(&s->access);
    s->reserved_bytes -= size;
    monitor_leave(&s->access);
}

static record_state first_state(const shelf *s, const record_label *label) {
    return s->disk && !label->passing_weight ? WAITING : HELD;
}

/* Whether the record is there already. */
static bool relabel(shelf *s, const record_label *label) {
    record *r = *find(s, &label->key);
    if (!r && (!s->disk || label->replaces))
        return false;
    if (!r)
        return label->passing_weight ? store_has(s->disk, &label->key)
                                     : store_restamp(s->disk, &label->key, label->stamp);
    if (label->passing_weight && !r->label.passing_weight)
        return true;
    tally(s, r, -1);
    r->label = *label;
    r->state = r->state == HELD ? first_state(s, label) : r->state;
    r->serial = ++s->serial;
    tally(s, r, 1);
    return true;
}

void shelf_put(shelf *s, const record_label *label, record_mover *fill, void *context) {
    sluice_error ignored;
    monitor_enter(&s->access);
    bool is_wanted = !relabel(s, label) && make_room(s, label);
    monitor_leave_changed(&s->access);
    record *r = is_wanted ? allocate(1, sizeof *r, &ignored) : NULL;
    if (!r)
        return;
    if (!region_new(&r->bytes, label->size, true, "", &ignored) || !fill(context, r->bytes.data)) {
        discard(r);
        return;
    }
    r->label = *label;
    r->state = first_state(s, label);
    monitor_enter(&s->access);
    r->serial = ++s->serial;
    *find(s, &label->key) = r;
    tally(s, r, 1);
    monitor_leave_changed(&s->access);
}

bool shelf_get(shelf *s, const record_label *label, record_mover *take, void *context) {
    monitor_enter(&s->access);
    const record *r = *find(s, &label->key);
    bool is_in_memory = r, ok = r && take(context, r->bytes.data);
    monitor_leave(&s->access);
    if (is_in_memory)
        return ok;
    return s->disk && store_read(s->disk, &label->key, s->landing.data, label->size) &&
           take(context, s->landing.data);
}

void shelf_drop_passing(shelf *s, int64_t stamp) {
    monitor_enter(&s->access);
    for (size_t bucket = 0; bucket < BUCKETS; bucket++)
        for (record **link = &s->buckets[bucket]; *link;)
            if ((*link)->label.passing_weight && (*link)->label.stamp == stamp)
                discard(take_out(s, link));
            else
                link = &(*link)->next;
    monitor_leave(&s->access);
}

bool shelf_has_store(const shelf *s) {
    return s->disk;
}

bool shelf_is_behind(shelf *s) {
    monitor_enter(&s->access);
    bool is_behind = s->waiting_bytes > MIN(MOST_WAITING_BYTES, s->budget / 4);
    monitor_leave(&s->access);
    return is_behind;
}

bool shelf_flush(shelf *s, double deadline) {
    monitor_enter(&s->access);
    bool has_time = true;
    while (has_time && s->waiting_bytes)
        has_time = monitor_wait_until(&s->access, deadline);
    monitor_leave(&s->access);
    return has_time;
}
