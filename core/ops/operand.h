/* What the files of the ops share: describing and checking operands. */
#ifndef SLUICE_OPS_OPERAND_H
#define SLUICE_OPS_OPERAND_H

#include "ops/ops.h"

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names of members */
#define READS(op, field) {#field, offsetof(sluice_op, op.field), false}
#define WRITES(op, field) {#field, offsetof(sluice_op, op.field), true}
/* NOLINTEND(bugprone-macro-parentheses) */
#define DEFINE_OP(op) const op_info op_##op = {#op, operands, COUNT_OF(operands), check, cost, reference}
/* clang-format on */

#define DECLARE_OP(name, NAME) extern const op_info op_##name;
EACH_OP(DECLARE_OP)

/* In place of a format: any that holds weights. */
enum { ANY_WEIGHTS = INT32_MAX };

/* The tensor has this format and shape, no dimension is 0 or beyond INT32_MAX, and its rows lie apart. */
bool operand_check(const sluice_tensor *tensor, const char *name, uint32_t format, uint64_t width,
                   uint64_t rows, uint64_t matrices, sluice_error *err);
/* The same for an F32 matrix; the second lets it be absent. */
bool operand_floats(const sluice_tensor *tensor, const char *name, uint64_t width, uint64_t rows,
                    sluice_error *err);
bool operand_optional(const sluice_tensor *tensor, const char *name, uint64_t width, uint64_t rows,
                      sluice_error *err);
/* The two halves of a KV cache agree, and hold whole heads. */
bool operand_caches(const sluice_tensor *k_cache, const sluice_tensor *v_cache, sluice_error *err);
/* Of its shape alone. */
bool operand_spans(const sluice_tensor *spans, sluice_error *err);
bool operand_epsilon(float epsilon, sluice_error *err);
/* For references: an index read from a buffer is below `limit`. */
bool operand_index(int64_t index, uint64_t limit, const char *what, sluice_error *err);
/* For references: the spans cover the batch in order, and their sequences exist. */
bool operand_span_contents(const sluice_tensor *spans, uint32_t tokens, uint32_t sequences,
                           sluice_error *err);

#endif
