/* The virtual clocks: the host's, and one for each queue. README.md states the model. */
#include "clocked.h"
#include "ops/ops.h"

#include <math.h>

static struct {
    double now;
    double bytes_per_second;
    /* Uploads take this much of that bandwidth, until then. */
    double upload_bytes_per_second, uploads_until;
    double uploaded_bytes;
} host;

/* For the driver, which finds them with dlsym. */
__attribute__((visibility("default"))) const double *const clocked_seconds = &host.now;
__attribute__((visibility("default"))) const double *const clocked_uploaded_bytes = &host.uploaded_bytes;

void clocks_set_host(const device_rates *rates) {
    host.bytes_per_second = rates->bytes_per_second;
}

void clocks_call(const clocked *c) {
    host.now += c->described->rates.op_seconds;
}

static void host_work(double arithmetic_seconds, double bytes) {
    double shared_rate =
        host.bytes_per_second - fmin(host.upload_bytes_per_second, host.bytes_per_second / 2);
    double shared_bytes = fmin(bytes, fmax(host.uploads_until - host.now, 0) * shared_rate);
    host.now +=
        fmax(arithmetic_seconds, shared_bytes / shared_rate + (bytes - shared_bytes) / host.bytes_per_second);
}

static double start_of_next(const clocked *c, sluice_queue queue) {
    return fmax(c->free_at[queue], host.now);
}

static void occupy(clocked *c, sluice_queue queue, double seconds) {
    c->free_at[queue] = start_of_next(c, queue) + seconds;
}

/* Copies. */

static void upload(clocked *c, sluice_queue queue, double bytes) {
    const device_rates *rates = &c->described->rates;
    double seconds = bytes / rates->link_bytes_per_second;
    if (queue == SLUICE_QUEUE_COMPUTE) { /* Each queue gets half of the link while both use it. */
        double shared = fmin(seconds, fmax(c->free_at[SLUICE_QUEUE_TRANSFER] - start_of_next(c, queue), 0));
        c->free_at[SLUICE_QUEUE_TRANSFER] += shared;
        seconds += shared;
    } else {
        host.uploaded_bytes += bytes;
    }
    occupy(c, queue, rates->op_seconds + seconds);
    if (queue == SLUICE_QUEUE_TRANSFER && c->free_at[queue] > host.uploads_until) {
        host.uploads_until = c->free_at[queue];
        host.upload_bytes_per_second = rates->link_bytes_per_second;
    }
}

void clocks_copy(clocked *c, sluice_queue queue, const sluice_copy *copy) {
    const device_rates *rates = &c->described->rates;
    const clocked_buffer *to = copy->to, *from = copy->from;
    double bytes = (double)copy->bytes;
    if (from->kind == MEMORY_STAGING || to->kind == MEMORY_STAGING)
        host_work(0, 2 * bytes); /* the host fills or empties it */
    if (from->kind != MEMORY_DEVICE)
        upload(c, queue, bytes);
    else if (to->kind != MEMORY_DEVICE)
        occupy(c, queue, rates->op_seconds + bytes / rates->link_bytes_per_second);
    else
        occupy(c, queue, rates->op_seconds + 2 * bytes / rates->bytes_per_second);
}

/* Ops. */

/* Arithmetic or reading, whichever is slower. */
static void compute(clocked *c, op_cost cost, double operations_per_second) {
    double arithmetic = cost.operations / operations_per_second;
    if (is_host(c))
        host_work(arithmetic, cost.bytes);
    else
        occupy(c, SLUICE_QUEUE_COMPUTE, fmax(arithmetic, cost.bytes / c->described->rates.bytes_per_second));
}

static double activation_bytes(sluice_op op, uint32_t tokens) {
    const op_info *info = op_describe(op.kind);
    double bytes = 0;
    for (const op_operand *o = info->operands; o < info->operands + info->operand_count; o++) {
        const sluice_tensor *t = op_tensor(&op, o);
        bytes += t->format == SLUICE_F32 && t->shape[1] == tokens ? (double)tensor_bytes(t) : 0;
    }
    return bytes;
}

static uint32_t token_count(sluice_op op) {
    const op_info *info = op_describe(op.kind);
    return op.kind == SLUICE_OP_EMBED ? op.embed.out.shape[1] : op_tensor(&op, info->operands)->shape[1];
}

/* Each expert that has both a slot and tokens is paid for by itself. */
static bool compute_experts(clocked *c, const sluice_experts_op *op, sluice_fault *fault) {
    uint32_t tokens[MOST_EXPERTS] = {0};
    const int32_t *slots = sluice_present(&op->slots) ? integers(c, &op->slots, 0) : NULL;
    uint32_t experts = MIN(slots ? op->slots.shape[0] : op->gate.shape[2], MOST_EXPERTS);
    for (size_t token = 0; token < op->ids.shape[1]; token++) {
        const int32_t *ids = integers(c, &op->ids, token);
        for (size_t i = 0; i < op->ids.shape[0]; i++) {
            if ((uint32_t)ids[i] >= experts || (i && ids[i] == ids[i - 1])) {
                *fault = (sluice_fault){"an experts op has ids that no route op wrote"};
                return false;
            }
            tokens[ids[i]]++;
        }
    }
    double hidden = op->gate.shape[1], width = op->gate.shape[0];
    double bytes = hidden * (double)(tensor_row_bytes(&op->gate) + tensor_row_bytes(&op->up)) +
                   width * (double)tensor_row_bytes(&op->down);
    for (uint32_t e = 0; e < experts; e++)
        if (tokens[e] && (!slots || slots[e] >= 0))
            compute(c, (op_cost){6 * width * hidden * tokens[e], bytes},
                    c->described->rates.operations_per_second);
    return true;
}

bool clocks_op(clocked *c, const sluice_op *op, sluice_fault *fault) {
    const device_rates *rates = &c->described->rates;
    bool attends = op->kind == SLUICE_OP_ATTENTION;
    bool routed = op->kind == SLUICE_OP_EXPERTS && sluice_present(&op->experts.ids);
    uint32_t depth = attends ? ((const sluice_span *)integers(c, &op->attention.spans, 0))->position : 0;
    op_cost cost = routed ? (op_cost){0} : op_describe(op->kind)->cost(op, depth);
    cost.bytes += activation_bytes(*op, token_count(*op));
    occupy(c, SLUICE_QUEUE_COMPUTE, rates->op_seconds);
    compute(c, cost, attends ? rates->attention_operations_per_second : rates->operations_per_second);
    return !routed || compute_experts(c, &op->experts, fault);
}

/* Queues. */

static double ticket_time(const clocked *c, sluice_queue queue, uint64_t ticket) {
    return ((const double *)c->tickets[queue].data)[ticket - 1];
}

static bool signal_queue(void *handle, sluice_queue queue, uint64_t *ticket, sluice_fault *fault) {
    clocked *c = handle;
    sluice_error err;
    double reached = start_of_next(c, queue);
    if (!buffer_append(&c->tickets[queue], &reached, sizeof reached, &err)) {
        *fault = (sluice_fault){"out of host memory"};
        return false;
    }
    *ticket = c->tickets[queue].size / sizeof reached;
    return true;
}

/* A round trip is a call, two copies, and the time that the host takes to learn of their end. */
static bool wait_for(void *handle, sluice_queue queue, uint64_t ticket, sluice_fault *fault) {
    (void)fault;
    const device_rates *rates = &((clocked *)handle)->described->rates;
    double notice = fmax(rates->round_trip_seconds - 3 * rates->op_seconds, 0);
    host.now = fmax(host.now, ticket_time(handle, queue, ticket) + notice);
    return true;
}

static bool order(void *handle, sluice_queue queue, uint64_t ticket_of_other, sluice_fault *fault) {
    (void)fault;
    clocked *c = handle;
    c->free_at[queue] = fmax(c->free_at[queue], ticket_time(c, SLUICE_QUEUES - 1 - queue, ticket_of_other));
    return true;
}

static bool reached_at(void *handle, sluice_queue queue, uint64_t ticket, double *seconds,
                       sluice_fault *fault) {
    (void)fault;
    *seconds = ticket_time(handle, queue, ticket);
    return true;
}

const sluice_queue_table clocked_queues = {sizeof clocked_queues, signal_queue, wait_for, order};
const sluice_timestamp_table clocked_timestamps = {sizeof clocked_timestamps, reached_at};
