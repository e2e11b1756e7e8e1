/* The table of ops. */
#include "ops/operand.h"

const op_info *op_describe(sluice_op_kind kind) {
    static const op_info *const table[SLUICE_OP_KINDS] = {
        [SLUICE_OP_EMBED] = &op_embed,       [SLUICE_OP_NORM] = &op_norm,
        [SLUICE_OP_LINEAR] = &op_linear,     [SLUICE_OP_ROPE] = &op_rope,
        [SLUICE_OP_KV_STORE] = &op_kv_store, [SLUICE_OP_ATTENTION] = &op_attention,
        [SLUICE_OP_ROUTE] = &op_route,       [SLUICE_OP_EXPERTS] = &op_experts};
    return (size_t)kind < COUNT_OF(table) ? table[kind] : NULL;
}
