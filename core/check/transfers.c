/* Every copy is made on the device and in a model of its buffers on the host, and the two must end alike. */
#include "check/transfers.h"

#include "base/clock.h"
#include "ops/fill.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    COPIES = 80,
    ROUNDS = 4,
    SMALL_BYTES = 70001,
    LARGE_BYTES = 2 << 20, /* so that a copy takes long enough for another to overtake it */
    PIECE_BYTES = 1001,
    MOST_PARTED_BYTES = 16 << 20
};

/* Two on the device, staging for each direction, and an import. Copies read all but the first. */
typedef enum { DOWNWARD, FIRST, SECOND, UPWARD, IMPORTED, BUFFERS } buffer_name;

typedef struct {
    rig *rig;
    uint64_t random;
    mirror buffers[BUFFERS]; /* each over its model; the import may have no buffer */
    guarded models[BUFFERS];
    void *addresses[BUFFERS]; /* of staging */
} exercise;

static bool make_model(exercise *e, buffer_name name, uint64_t bytes, sluice_error *err) {
    guarded *model = &e->models[name];
    if (!guarded_reserve(model, bytes, err))
        return false;
    for (size_t i = 0; i < model->size / sizeof(uint64_t); i++)
        ((uint64_t *)model->data)[i] = random_bits(&e->random);
    e->buffers[name] = (mirror){.host = model, .end = bytes};
    return true;
}

static bool make_on_device(exercise *e, buffer_name name, uint64_t bytes, sluice_error *err) {
    return make_model(e, name, bytes, err) && mirror_allocate(e->rig, &e->buffers[name], PIECE_BYTES, err) &&
           mirror_upload(e->rig, &e->buffers[name], err);
}

static bool make_staging(exercise *e, buffer_name name, uint64_t bytes, sluice_error *err) {
    if (!make_model(e, name, bytes, err))
        return false;
    e->buffers[name].buffer = link_allocate_staging(e->rig->link, bytes, &e->addresses[name], err);
    return e->buffers[name].buffer && memcpy(e->addresses[name], e->models[name].data, bytes);
}

static bool make_on_host(exercise *e, uint64_t bytes, sluice_error *err) {
    if (!make_model(e, IMPORTED, bytes, err) || !guarded_make_read_only(&e->models[IMPORTED], err))
        return false;
    mirror_import(e->rig, &e->buffers[IMPORTED]);
    return make_staging(e, UPWARD, bytes, err) && make_staging(e, DOWNWARD, bytes, err);
}

/* `parted` makes the first buffer larger than the device's limit, where that is small enough to try. */
static bool start(exercise *e, uint64_t bytes, bool parted, sluice_error *err) {
    uint64_t limit = e->rig->memory.largest_buffer;
    bytes = limit ? MIN(bytes, limit) : bytes;
    parted &= limit && limit <= MOST_PARTED_BYTES;
    return make_on_device(e, FIRST, parted ? limit * 5 / 2 : bytes, err) &&
           make_on_device(e, SECOND, bytes, err) && make_on_host(e, bytes, err) &&
           link_drain(e->rig->link, err);
}

static bool finish(exercise *e, bool ok) {
    rig_clear(e->rig);
    for (size_t i = 0; i < BUFFERS; i++)
        guarded_free(&e->models[i]);
    return ok;
}

typedef struct {
    buffer_name name;
    uint64_t offset;
} spot;

static bool copy(exercise *e, sluice_queue queue, spot to, spot from, uint64_t bytes, sluice_error *err) {
    memcpy(e->models[to.name].data + to.offset, e->models[from.name].data + from.offset, bytes);
    return link_queue_copy(e->rig->link, queue, (place){e->buffers[to.name].buffer, to.offset},
                           (place){e->buffers[from.name].buffer, from.offset}, bytes, err);
}

/* One end is in the device's memory. Some touch a buffer's first or last byte. */
static bool copy_at_random(exercise *e, sluice_queue queue, sluice_error *err) {
    spot ends[2] = {{random_below(&e->random, UPWARD), 0}, {0, 0}};
    size_t limit = ends[0].name == DOWNWARD ? UPWARD : e->buffers[IMPORTED].buffer ? BUFFERS : IMPORTED;
    ends[1].name = FIRST + random_below(&e->random, limit - FIRST);
    uint64_t most = MIN(e->buffers[ends[0].name].end, e->buffers[ends[1].name].end);
    uint64_t bytes = (uint64_t)pow((double)most, random_unit(&e->random));
    for (spot *end = ends; end < ends + 2; end++) {
        uint64_t last = e->buffers[end->name].end - bytes, choice = random_below(&e->random, 8);
        end->offset = choice < 2 ? choice * last : random_below(&e->random, last);
    }
    bool overlap = ends[0].name == ends[1].name && ends[0].offset < ends[1].offset + bytes &&
                   ends[1].offset < ends[0].offset + bytes;
    return overlap || copy(e, queue, ends[0], ends[1], bytes, err);
}

static bool compare_staging(const exercise *e, sluice_error *why) {
    return !memcmp(e->addresses[DOWNWARD], e->models[DOWNWARD].data, e->buffers[DOWNWARD].end) ||
           FAIL(why, "a staging buffer has the wrong bytes");
}

static bool compare_all(exercise *e, sluice_error *why) {
    return link_drain(e->rig->link, why) && compare_staging(e, why) &&
           mirror_compare(e->rig, &e->buffers[FIRST], "a device buffer has the wrong bytes", why) &&
           mirror_compare(e->rig, &e->buffers[SECOND], "a device buffer has the wrong bytes", why);
}

bool transfers_check_copies(rig *r, size_t index, sluice_error *why) {
    exercise e = {.rig = r, .random = index};
    sluice_queue queue = index % SLUICE_QUEUES;
    bool ok = start(&e, SMALL_BYTES, index >= SLUICE_QUEUES, why);
    for (size_t i = 0; ok && i < COPIES; i++)
        ok = copy_at_random(&e, queue, why);
    return finish(&e, (ok && compare_all(&e, why)) ||
                          FAIL_WITHIN(why, "in odd copies on the %s queue", queue ? "transfer" : "compute"));
}

static bool signal_next(const exercise *e, sluice_queue queue, uint64_t *ticket, sluice_error *why) {
    uint64_t last = *ticket;
    return link_signal(e->rig->link, queue, ticket, why) &&
           ((*ticket && (!last || *ticket == last + 1)) ||
            FAIL(why, "the ticket after %" PRIu64 " was %" PRIu64, last, *ticket));
}

/* Makes the other queue's next work follow all that `queue` has. */
static bool hand_over(const exercise *e, sluice_queue queue, uint64_t tickets[SLUICE_QUEUES],
                      sluice_error *why) {
    return signal_next(e, queue, &tickets[queue], why) &&
           link_order(e->rig->link, !queue, tickets[queue], why);
}

/* Each round brings other bytes, so a copy that runs early or late leaves a trace. */
static bool pass_round(exercise *e, size_t round, sluice_queue queue, uint64_t tickets[SLUICE_QUEUES],
                       sluice_error *why) {
    uint64_t part = e->buffers[SECOND].end / ROUNDS, bytes = e->buffers[SECOND].end - ROUNDS;
    return copy(e, queue, (spot){FIRST, 0}, (spot){UPWARD, round}, bytes, why) &&
           hand_over(e, queue, tickets, why) &&
           copy(e, !queue, (spot){SECOND, 0}, (spot){FIRST, 0}, bytes, why) &&
           hand_over(e, !queue, tickets, why) &&
           copy(e, queue, (spot){DOWNWARD, round * part}, (spot){SECOND, bytes - part}, part, why);
}

bool transfers_check_order(rig *r, size_t index, sluice_error *why) {
    exercise e = {.rig = r, .random = index};
    sluice_queue queue = index % SLUICE_QUEUES;
    uint64_t tickets[SLUICE_QUEUES] = {0};
    bool ok = start(&e, LARGE_BYTES, false, why);
    for (size_t i = 0; ok && i < ROUNDS; i++)
        ok = pass_round(&e, i, queue, tickets, why);
    /* The oldest tickets still count as reached. */
    ok = ok && link_order(r->link, queue, 1, why) && signal_next(&e, queue, &tickets[queue], why) &&
         link_wait(r->link, queue, tickets[queue], why) && compare_staging(&e, why) &&
         link_wait(r->link, queue, 1, why) && compare_all(&e, why);
    return finish(&e, ok || FAIL_WITHIN(why, "in copies that `order` passes between the queues"));
}

static bool reached_at(const rig *r, sluice_queue queue, uint64_t ticket, double *seconds,
                       sluice_error *why) {
    sluice_fault fault = {0};
    return link_wait(r->link, queue, ticket, why) &&
           (r->device->timestamps->reached_at(r->device->handle, queue, ticket, seconds, &fault) ||
            FAIL(why, "it has no time for a ticket: %s", fault_text(&fault)));
}

bool transfers_check_timestamps(rig *r, size_t index, sluice_error *why) {
    static const double slack_seconds = 0.001;
    exercise e = {.rig = r, .random = index};
    uint64_t tickets[SLUICE_QUEUES] = {0}, issued[ROUNDS];
    double times[ROUNDS];
    bool ok = start(&e, LARGE_BYTES, false, why);
    double begin = clock_seconds();
    for (size_t i = 0; ok && i < ROUNDS; i++) {
        sluice_queue queue = i % SLUICE_QUEUES;
        ok = copy(&e, queue, (spot){FIRST, 0}, (spot){UPWARD, 0}, e.buffers[UPWARD].end, why) &&
             hand_over(&e, queue, tickets, why);
        issued[i] = tickets[queue];
    }
    for (size_t i = 0; ok && i < ROUNDS; i++)
        ok = reached_at(r, i % SLUICE_QUEUES, issued[i], &times[i], why) &&
             (!i || times[i] >= times[i - 1] ||
              FAIL(why, "a ticket was reached at %.9g, before the one that it follows at %.9g", times[i],
                   times[i - 1]));
    double elapsed = clock_seconds() - begin, span = ok ? times[ROUNDS - 1] - times[0] : 0;
    return finish(&e, ok && ((span > 0 && span <= 2 * elapsed + slack_seconds) ||
                             FAIL(why, "its clock moved by %g in %g seconds", span, elapsed)));
}
