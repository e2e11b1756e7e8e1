/* The table of ops. */
#include "ops/operand.h"

const op_info *op_describe(sluice_op_kind kind) {
#define DESCRIBED(name, NAME) [SLUICE_OP_##NAME] = &op_##name,
    static const op_info *const table[SLUICE_OP_KINDS] = {EACH_OP(DESCRIBED)};
    return (size_t)kind < COUNT_OF(table) ? table[kind] : NULL;
}
