/* The table of ops, and what they use to address tensors and to dispatch. */
#include "encoder.h"

enum { SCRATCH_ALIGNMENT = 64, MOST_GROUPS_AT_ONCE = 65535, MOST_ATTENTION_WAVES = 16, LARGEST_HEAD = 512 };
/* From here an op is submitted at once, so that the device starts early. */
enum { LENGTHY_TOKENS = 256 };

typedef struct {
    void (*encode)(encoder *e, const sluice_op *op);
    size_t per_token; /* where the op has a tensor with a row for each token */
} op_entry;

#define OP(name, tensor) \
    { encode_##name, offsetof(sluice_op, tensor) }
static const op_entry ops[SLUICE_OP_KINDS] = {[SLUICE_OP_EMBED] = OP(embed, embed.out),
                                              [SLUICE_OP_NORM] = OP(norm, norm.x),
                                              [SLUICE_OP_LINEAR] = OP(linear, linear.x),
                                              [SLUICE_OP_ROPE] = OP(rope, rope.x),
                                              [SLUICE_OP_KV_STORE] = OP(kv_store, kv_store.k),
                                              [SLUICE_OP_ATTENTION] = OP(attention, attention.q),
                                              [SLUICE_OP_ROUTE] = OP(route, route.logits),
                                              [SLUICE_OP_EXPERTS] = OP(experts, experts.x),
                                              [SLUICE_OP_COMBINE] = OP(combine, combine.x),
                                              [SLUICE_OP_SLICE] = OP(slice, slice.x),
                                              [SLUICE_OP_CAUSAL_CONV] = OP(causal_conv, causal_conv.x),
                                              [SLUICE_OP_DELTA] = OP(delta, delta.qkv)};

static uint32_t op_tokens(const sluice_op *op) {
    return ((const sluice_tensor *)((const char *)op + ops[op->kind].per_token))->shape[1];
}

/* Rehearses with every count of tokens that is few, and then doubles it up to the op's own. */
bool encoder_supports(void *device, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not) {
    if (op->kind >= SLUICE_OP_KINDS || !ops[op->kind].encode || op->features & ~SLUICE_FEATURES_KNOWN)
        return FAIL(why_not, "the op is newer than this backend");
    for (uint32_t tokens = 0, most = op_tokens(op); tokens < most;) {
        tokens = MIN(tokens <= FEW_TOKENS ? tokens + 1 : 2 * tokens, most);
        encoder e = {.gpu = device, .fault = why_not, .tokens = tokens};
        ops[op->kind].encode(&e, op);
        if (e.failed)
            return false;
        *scratch_bytes = MAX(*scratch_bytes, e.scratch_used);
    }
    return true;
}

static bool encode(gpu *g, command_list *list, bool queued, const sluice_op *op, sluice_fault *fault) {
    encoder e = {.gpu = g,
                 .list = list,
                 .queued = queued,
                 .fault = fault,
                 .tokens = op_tokens(op),
                 .scratch = op->scratch};
    ops[op->kind].encode(&e, op);
    return !e.failed;
}

bool encoder_record(gpu *g, command_list *list, const sluice_op *op, sluice_fault *fault) {
    return encode(g, list, false, op, fault);
}

bool encoder_run(void *device, const sluice_op *op, sluice_fault *fault) {
    command_list *list = queue_commands(device, SLUICE_QUEUE_COMPUTE, fault);
    return list && encode(device, list, true, op, fault) &&
           queue_added(device, SLUICE_QUEUE_COMPUTE, op_tokens(op) >= LENGTHY_TOKENS, fault);
}

void decline(encoder *e, const char *reason) {
    if (!e->failed)
        explain(e->fault, "%s", reason);
    e->failed = true;
}

bool accept_weights(encoder *e, const sluice_tensor *weights) {
    if (!weights_known(weights->format))
        decline(e, "the format is newer than this backend");
    return !e->failed;
}

bool accept_cache(encoder *e, const sluice_tensor *cache) {
    if (cache->format != SLUICE_F16 && cache->format != SLUICE_Q8_0)
        decline(e, "the KV cache is neither F16 nor Q8_0");
    return !e->failed;
}

static stack use_tensor(encoder *e, const sluice_tensor *t, bool written) {
    if (!sluice_present(t))
        return (stack){0};
    uint64_t row_stride = t->shape[1] > 1 ? t->stride[0] : 0,
             matrix_stride = t->shape[2] > 1 ? t->stride[1] : 0;
    if (row_stride >= IN_PARTS || matrix_stride > UINT32_MAX)
        decline(e, "rows lie 2 GiB apart, or matrices 4 GiB");
    if (!e->list || e->failed)
        return (stack){0};
    const gpu_buffer *buffer = t->buffer;
    uint64_t end =
        t->offset + (t->shape[2] - 1) * matrix_stride + (t->shape[1] - 1) * row_stride + row_bytes(t);
    e->uses[e->use_count++] = (memory_use){buffer, t->offset, end, written};
    uint64_t part = t->offset / buffer->part_bytes;
    bool in_parts = part != (end - 1) / buffer->part_bytes;
    if (in_parts && buffer->overlap && row_bytes(t) > buffer->overlap)
        decline(e, "its rows are too long to be read where the file is mapped");
    uint64_t address = in_parts ? (uint64_t)buffer->first_entry << 48 | t->offset
                                : buffer->parts[part].address + t->offset % buffer->part_bytes;
    return (stack){
        {(uint32_t)address, (uint32_t)(address >> 32), (uint32_t)row_stride | (in_parts ? IN_PARTS : 0)},
        (uint32_t)matrix_stride};
}

view reads(encoder *e, const sluice_tensor *tensor) {
    return use_tensor(e, tensor, false).rows;
}

view writes(encoder *e, const sluice_tensor *tensor) {
    return use_tensor(e, tensor, true).rows;
}

stack reads_stack(encoder *e, const sluice_tensor *tensor) {
    return use_tensor(e, tensor, false);
}

stack writes_stack(encoder *e, const sluice_tensor *tensor) {
    return use_tensor(e, tensor, true);
}

/* Drivers reset a device whose batch takes seconds, so the pieces of a long dispatch are submitted apart. */
static bool start_new_batch(encoder *e) {
    if (!queue_added(e->gpu, SLUICE_QUEUE_COMPUTE, true, e->fault))
        return false;
    return queue_commands(e->gpu, SLUICE_QUEUE_COMPUTE, e->fault);
}

static bool dispatch_piece(encoder *e, const kernel *k, const void *parameters, uint32_t bytes,
                           uint32_t groups) {
    if (!pipelines_bind(e->gpu, e->list, k, parameters, bytes, e->fault))
        return false;
    if (e->list) {
        commands_step(e->list, e->uses, e->use_count);
        vkCmdDispatch(e->list->commands, groups, 1, 1);
    }
    return true;
}

void dispatch(encoder *e, kernel k, void *parameters, uint32_t bytes, uint64_t groups) {
    bool attends = k.name == KERNEL_ATTENTION_MATRICES || k.name == KERNEL_ATTENTION_PLAIN;
    uint32_t most = attends ? MOST_ATTENTION_WAVES * e->gpu->adapter.enough_groups : MOST_GROUPS_AT_ONCE;
    if (groups > UINT32_MAX)
        decline(e, "it has too many tokens for one pass");
    for (uint64_t first = 0; !e->failed && first < (e->list ? groups : 1); first += most) {
        *(uint32_t *)parameters = (uint32_t)first;
        e->failed = (first && e->queued && !start_new_batch(e)) ||
                    !dispatch_piece(e, &k, parameters, bytes, (uint32_t)MIN(groups - first, most));
    }
    e->use_count = 0;
}

uint64_t groups_for_rows(const encoder *e, uint32_t items, uint64_t rows) {
    return howmany(items, e->gpu->adapter.threads) * rows;
}

sluice_tensor take_scratch(encoder *e, uint32_t width, uint32_t rows) {
    const gpu_buffer *buffer = e->scratch.buffer;
    uint64_t stride = (uint64_t)width * sizeof(float), offset = e->scratch.offset + e->scratch_used;
    e->scratch_used += roundup(stride * rows, SCRATCH_ALIGNMENT);
    if (e->list && (!buffer || e->scratch_used > (uint64_t)e->scratch.shape[1] * e->scratch.stride[0]))
        decline(e, "the op has less scratch than it needs");
    else if (e->list && e->scratch.offset / buffer->part_bytes !=
                            (e->scratch.offset + e->scratch_used - 1) / buffer->part_bytes)
        decline(e, "the scratch is beyond the device's largest allocation");
    return (sluice_tensor){e->scratch.buffer, offset, SLUICE_F32, {width, rows, 1}, {stride, stride * rows}};
}

uint32_t tokens_at_a_time(const encoder *e, uint64_t bytes_per_token) {
    uint64_t budget =
        MIN(MIN(memory_total(e->gpu) / 48, UINT64_C(512) << 20), memory_largest_buffer(e->gpu) / 4);
    return (uint32_t)MIN(e->tokens, MAX(budget / bytes_per_token, 1));
}

sluice_tensor some_rows(const sluice_tensor *tensor, uint32_t first, uint32_t count) {
    sluice_tensor rows = *tensor;
    rows.offset += first * rows.stride[0];
    rows.shape[1] = count;
    return rows;
}

uint32_t padded_head(encoder *e, uint32_t size) {
    uint32_t padded = 32;
    if (size > LARGEST_HEAD)
        decline(e, "heads are larger than 512");
    while (padded < MIN(size, LARGEST_HEAD))
        padded *= 2;
    return padded;
}
