/* Where the time of the passes went, and how evenly tokens were routed. */
#ifndef SLUICE_GRAPH_PROFILE_H
#define SLUICE_GRAPH_PROFILE_H

#include "base/buffer.h"
#include "graph/graph.h"

/* The kinds of op come first. */
enum {
    ACTIVITY_UPLOAD = SLUICE_OP_KINDS, /* of experts, on the transfer queue */
    ACTIVITY_SEND,                     /* of activations to the device */
    ACTIVITY_FETCH,                    /* and back */
    ACTIVITY_WAIT,                     /* of the host, for the device */
    ACTIVITIES
};

typedef struct {
    const site *site;
    uint32_t kind;
    int layer;
    double amount;       /* operations, or the bytes of a copy */
    double begin, end;   /* on the host's clock */
    uint64_t tickets[2]; /* in place of those, while the work is queued */
} activity;

static inline sluice_queue activity_queue(const activity *a) {
    return a->kind == ACTIVITY_UPLOAD ? SLUICE_QUEUE_TRANSFER : SLUICE_QUEUE_COMPUTE;
}

/* The sum of one site's activities of one kind. */
typedef struct {
    uint64_t calls;
    double seconds, amount;
} profile_line;

typedef struct {
    uint64_t routings;
    uint32_t experts;
    double mean, least, most, unused; /* each summed over the routings */
} routing_totals;

/* How the tokens' picks of experts in host memory were served. */
typedef struct {
    uint64_t resident, streamed, on_cpu;
} pick_totals;

enum { MOST_QUEUED_ACTIVITIES = 128 };

typedef struct {
    const site *sites;
    size_t site_count;
    profile_line *lines;   /* for each site and kind of activity */
    double *clock_offsets; /* from each site's clock to the host's */
    routing_totals routing;
    pick_totals picks;
    /* Queued work is timed, and each activity kept, only while tracing. */
    bool tracing;
    buffer trace;
    activity queued[MOST_QUEUED_ACTIVITIES];
    size_t queued_count;
} profile;

/* Call profile_free even after a failure. */
bool profile_init(profile *p, const site *sites, size_t site_count, sluice_error *err);
void profile_free(profile *p);
bool profile_trace(profile *p, bool on, sluice_error *err);

/* These two go around the calls that do, or queue, the work. */
bool profile_begin(profile *p, activity *a, sluice_error *err);
bool profile_end(profile *p, activity *a, sluice_error *err);
/* Times all but the newest `kept` of the queued activities. */
bool profile_settle(profile *p, size_t kept, sluice_error *err);
/* `loads` has the tokens of each expert. */
void profile_routing(profile *p, const uint32_t *loads, uint32_t experts);
/* Returns JSON text and starts the counts again. */
char *profile_report(profile *p, sluice_error *err);

#endif
