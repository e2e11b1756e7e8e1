/* Turns ops into dispatches. The same code also rehearses an op before it has buffers, which makes its
 * pipelines and measures its scratch. */
#ifndef SLUICE_VULKAN_ENCODER_H
#define SLUICE_VULKAN_ENCODER_H

#include "weights.h"

/* Up to here an op's kernels may depend on the exact number of tokens. */
enum { FEW_TOKENS = 16 };

typedef struct {
    gpu *gpu;
    command_list *list; /* NULL in a rehearsal */
    bool queued;        /* the list is the compute queue's own */
    sluice_fault *fault;
    bool failed;
    uint32_t tokens; /* which a rehearsal varies without changing the op's shapes */
    sluice_tensor scratch;
    uint64_t scratch_used;
    memory_use uses[16]; /* of the coming dispatch */
    size_t use_count;
} encoder;

/* These two are sluice_backend's. */
bool encoder_supports(void *device, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not);
bool encoder_run(void *device, const sluice_op *op, sluice_fault *fault);
bool encoder_record(gpu *g, command_list *list, const sluice_op *op, sluice_fault *fault);

/* For the ops. */

static const sluice_tensor ABSENT;

void decline(encoder *e, const char *reason);
/* These decline what no kernel reads. */
bool accept_weights(encoder *e, const sluice_tensor *weights);
bool accept_cache(encoder *e, const sluice_tensor *cache);
/* These give a tensor, which may be absent, to the coming dispatch. */
view reads(encoder *e, const sluice_tensor *tensor);
view writes(encoder *e, const sluice_tensor *tensor);
stack reads_stack(encoder *e, const sluice_tensor *tensor);
stack writes_stack(encoder *e, const sluice_tensor *tensor);
void dispatch(encoder *e, kernel k, void *parameters, uint32_t bytes, uint64_t groups);
#define DISPATCH(e, k, parameters, groups)                                                \
    do {                                                                                  \
        _Static_assert(sizeof(parameters) <= MOST_PARAMETER_BYTES, "the parameters fit"); \
        dispatch(e, k, &(parameters), sizeof(parameters), groups);                        \
    } while (0)

/* For a kernel that finds its place by item_and_row. */
uint64_t groups_for_rows(const encoder *e, uint32_t items, uint64_t rows);
/* The next piece of the op's scratch, as F32. */
sluice_tensor take_scratch(encoder *e, uint32_t width, uint32_t rows);
/* How many tokens to take at a time, if each needs that much scratch. */
uint32_t tokens_at_a_time(const encoder *e, uint64_t bytes_per_token);
/* An absent tensor stays absent. */
sluice_tensor some_rows(const sluice_tensor *tensor, uint32_t first, uint32_t count);
uint32_t padded_head(encoder *e, uint32_t size);

void encode_embed(encoder *e, const sluice_op *any);
void encode_norm(encoder *e, const sluice_op *any);
void encode_linear(encoder *e, const sluice_op *any);
void encode_rope(encoder *e, const sluice_op *any);
void encode_kv_store(encoder *e, const sluice_op *any);
void encode_attention(encoder *e, const sluice_op *any);
void encode_route(encoder *e, const sluice_op *any);
void encode_experts(encoder *e, const sluice_op *any);
void encode_combine(encoder *e, const sluice_op *any);
void encode_slice(encoder *e, const sluice_op *any);
void encode_causal_conv(encoder *e, const sluice_op *any);
void encode_delta(encoder *e, const sluice_op *any);

#endif
