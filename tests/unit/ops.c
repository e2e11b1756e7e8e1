/* The ops' shape checks and costs. test_ops.py holds their references to PyTorch. */
#include "check/trial.h"

#include <criterion/criterion.h>
#include <math.h>

static bool passes(const sluice_op *op) {
    sluice_error err;
    return op_describe(op->kind)->check(op, &err);
}

static void expect_damage_refused(const trial *t, const op_operand *operand) {
    for (int damage = 0; damage < 7; damage++) {
        sluice_op op = t->op;
        sluice_tensor *tensor = op_tensor(&op, operand);
        switch (damage) {
        case 0:
        case 1:
        case 2:
            tensor->shape[damage] = UINT32_MAX;
            break;
        case 3:
            tensor->shape[1] = 0;
            break;
        case 4:
            tensor->format = tensor->format == SLUICE_I32 ? SLUICE_F32 : SLUICE_I32;
            break;
        case 5:
            tensor->format = 12345;
            break;
        default:
            tensor->offset = UINT64_MAX - 3;
        }
        cr_expect(!passes(&op), "%s of %s, damage %d", operand->name, op_describe(op.kind)->name, damage);
    }
}

Test(ops, every_operand_is_checked) {
    for (sluice_op_kind kind = 0; kind < SLUICE_OP_KINDS; kind++)
        for (size_t index = 0; index < 10; index++) {
            trial t;
            sluice_error err;
            cr_assert(trial_build(&t, suite_for(kind), format_find(FORMAT_Q4_0), index, &err), "%s",
                      err.message);
            cr_assert(passes(&t.op));
            for (size_t o = 0; o < t.operand_count; o++)
                expect_damage_refused(&t, t.operands[o].operand);
            trial_free(&t);
        }
}

static sluice_tensor floats(uint32_t width, uint32_t rows) {
    return tensor_make(SLUICE_F32, width, rows, 1);
}

static void expect_refusal(sluice_op op, const char *words) {
    sluice_error err = {""};
    cr_expect(!op_describe(op.kind)->check(&op, &err) && strstr(err.message, words), "%s: %s", words,
              err.message);
}

Test(ops, refusals_name_the_cause) {
    sluice_op op = {.kind = SLUICE_OP_LINEAR,
                    .linear = {floats(96, 2), {{floats(64, 5), .out = floats(5, 2)}}, 1}};
    expect_refusal(op, "weight has shape [64, 5, 1], not [96, 5, 1]");
    op.linear.projections[0].weight = tensor_make(FORMAT_Q4_K, 96, 5, 1);
    expect_refusal(op, "not a multiple of the 256 in a Q4_K block");
    op.linear.x.stride[0] -= 4;
    expect_refusal(op, "the rows of x overlap");
    op.linear.count = SLUICE_MAX_PROJECTIONS + 1;
    expect_refusal(op, "5 projections");

    op =
        (sluice_op){.kind = SLUICE_OP_ROPE, .rope = {floats(96, 1), .turns = floats(34, 1), .head_size = 32}};
    expect_refusal(op, "34 dimensions are rotated");
    op.rope.head_size = 0;
    expect_refusal(op, "whole number of heads");
    expect_refusal(
        (sluice_op){.kind = SLUICE_OP_NORM, .norm = {floats(8, 1), floats(8, 1), floats(8, 1), NAN}},
        "epsilon");
    expect_refusal((sluice_op){.kind = SLUICE_OP_ROUTE,
                               .route = {floats(4, 1), tensor_make(SLUICE_I32, 5, 1, 1), floats(5, 1)}},
                   "uses 5 experts");
    sluice_tensor cache = tensor_make(SLUICE_F16, 16, 2 * SLUICE_PAGE_TOKENS, 1);
    expect_refusal(
        (sluice_op){.kind = SLUICE_OP_ATTENTION, .attention = {floats(48, 1), cache, cache, .scale = 1}},
        "equal groups");
    cache.format = SLUICE_Q8_0;
    expect_refusal((sluice_op){.kind = SLUICE_OP_KV_STORE, .kv_store = {.k_cache = cache, cache}},
                   "multiple of 32 wide, not 16");
    expect_refusal((sluice_op){.kind = SLUICE_OP_ROUTE, .route.bias = floats(4, 1)}, "needs sigmoid gating");
    expect_refusal((sluice_op){.kind = SLUICE_OP_ROUTE, .route.gating = 3}, "gating 3");
    expect_refusal((sluice_op){.kind = SLUICE_OP_EXPERTS, .experts.activation = 3}, "activation 3");
    expect_refusal((sluice_op){.kind = SLUICE_OP_SLICE, .slice = {floats(8, 1), floats(6, 1), 2, 3, 4}},
                   "no 3 values from 2 in every 4");
    expect_refusal((sluice_op){.kind = SLUICE_OP_CAUSAL_CONV, .causal_conv.weight = floats(9, 1)}, "9 taps");
    sluice_tensor heads = floats(3, 1), values = floats(24, 1);
    op = (sluice_op){.kind = SLUICE_OP_DELTA,
                     .delta = {floats(56, 1), heads, heads, values, heads, heads, floats(8, 1),
                               tensor_make(SLUICE_I32, 4, 1, 1), floats(192, 1), values}};
    expect_refusal(op, "equal groups for 3 value heads of 8");
}

Test(ops, sizes_saturate) {
    sluice_tensor tensor = tensor_make(FORMAT_Q6_K, 512, 3, 2);
    cr_expect_eq(tensor_bytes(&tensor), 2 * 210 * 3 * 2);
    tensor = tensor_make(SLUICE_F32, 1u << 30, 1u << 30, 5);
    cr_expect_eq(tensor_bytes(&tensor), UINT64_MAX);
    cr_expect_eq(tensor_bytes(&(sluice_tensor){0}), 0);
    cr_expect_null(op_describe(SLUICE_OP_KINDS));
}

Test(ops, costs_count_only_the_work_done) {
    sluice_tensor stack = tensor_make(SLUICE_F16, 32, 32, 4),
                  cache = tensor_make(SLUICE_F16, 16, 2 * SLUICE_PAGE_TOKENS, 9);
    sluice_op op = {
        .experts = {floats(32, 1), tensor_make(SLUICE_I32, 2, 1, 1), .gate = stack, stack, stack}};
    op_cost cost = op_describe(SLUICE_OP_EXPERTS)->cost(&op, 0);
    cr_expect(cost.operations == 2 * 2 * 3 * 32 * 32 && cost.bytes == 2 * 2 * 3 * 32 * 32);
    op.experts.slots = tensor_make(SLUICE_I32, 8, 1, 1);
    cr_expect_eq(op_describe(SLUICE_OP_EXPERTS)->cost(&op, 0).operations, cost.operations / 2);
    op = (sluice_op){.attention = {floats(64, 3), .k_cache = cache, cache}};
    cost = op_describe(SLUICE_OP_ATTENTION)->cost(&op, 10);
    cr_expect(cost.operations == 4 * 64 * (11 + 12 + 13) && cost.bytes == 13 * 2 * 2 * 16 * 2);
    op.attention.window = 12;
    cr_expect_eq(op_describe(SLUICE_OP_ATTENTION)->cost(&op, 10).operations, 4 * 64 * (11 + 12 + 12));
    cost = op_describe(SLUICE_OP_ATTENTION)->cost(&op, 500);
    cr_expect(cost.operations == 4 * 64 * 3 * 12 && cost.bytes == 14 * 2 * 2 * 16 * 2);
}
