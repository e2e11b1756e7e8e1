/* embed: rows of a table, decoded. */
#include "formats/format.h"
#include "ops/operand.h"
#include "ops/reference.h"

static const op_operand operands[] = {READS(embed, table), READS(embed, ids), WRITES(embed, out)};

static bool check(const sluice_op *any, sluice_error *err) {
    const sluice_embed_op *op = &any->embed;
    uint32_t width = op->table.shape[0], tokens = op->ids.shape[1];
    return operand_check(&op->table, "table", ANY_WEIGHTS, width, op->table.shape[1], 1, err) &&
           operand_check(&op->ids, "ids", SLUICE_I32, 1, tokens, 1, err) &&
           operand_floats(&op->out, "out", width, tokens, err);
}

static op_cost cost(const sluice_op *any, uint32_t depth) {
    (void)depth;
    const sluice_embed_op *op = &any->embed;
    double tokens = op->out.shape[1];
    return (op_cost){tokens * op->out.shape[0], tokens * (double)tensor_row_bytes(&op->table)};
}

static bool reference(const sluice_op *any, sluice_error *err) {
    const sluice_embed_op *op = &any->embed;
    for (size_t token = 0; token < op->out.shape[1]; token++) {
        int32_t id = *tensor_integers(&op->ids, token);
        if (!operand_index(id, op->table.shape[1], "row", err))
            return false;
        format_decode_row(op->table.format, sluice_row(&op->table, id, 0), tensor_floats(&op->out, token),
                          op->out.shape[0]);
    }
    return true;
}

DEFINE_OP(embed);
