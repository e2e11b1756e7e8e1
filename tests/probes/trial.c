/* probe-trial KIND FORMAT STEP, all numbers: every STEPth case of check-backend for one op, with the
 * reference's answer. Each is a line of JSON, followed by the memory of each operand: an output's before and
 * after. */
#include "check/trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define PRINT(kind_name, member, field)    \
    if (op->kind == SLUICE_OP_##kind_name) \
    printf("\"" #field "\": %.17g, ", (double)op->member.field)

static void print_parameters(const sluice_op *op) {
    PRINT(NORM, norm, epsilon);
    PRINT(ROPE, rope, head_size);
    PRINT(ROPE, rope, pairs);
    PRINT(ROPE, rope, epsilon);
    PRINT(ATTENTION, attention, scale);
    PRINT(ATTENTION, attention, window);
    PRINT(ROUTE, route, gating);
    PRINT(EXPERTS, experts, activation);
    PRINT(COMBINE, combine, scale);
    PRINT(SLICE, slice, first);
    PRINT(SLICE, slice, size);
    PRINT(SLICE, slice, period);
    PRINT(DELTA, delta, key_order);
    PRINT(DELTA, delta, epsilon);
}

static void print_trial(const trial *t) {
    putchar('{');
    print_parameters(&t->op);
    printf("\"operands\": [");
    const trial_operand *end = t->operands + t->operand_count;
    for (const trial_operand *o = t->operands; o < end; o++) {
        const sluice_tensor *x = o->tensor;
        printf("%s[\"%s\", %d, %u, %zu, %" PRIu64 ", [%u, %u, %u], [%" PRIu64 ", %" PRIu64 "]]",
               o > t->operands ? ", " : "", o->operand->name, o->operand->written, x->format, o->memory.size,
               x->offset, x->shape[2], x->shape[1], x->shape[0], x->stride[1], x->stride[0]);
    }
    puts("]}");
    for (const trial_operand *o = t->operands; o < end; o++) {
        if (o->operand->written)
            fwrite(o->before, 1, o->memory.size, stdout);
        fwrite(o->owner && o->owner->before ? o->owner->before : o->memory.data, 1, o->memory.size, stdout);
    }
}

int main(int count, char **words) {
    if (count != 4)
        return 2;
    const suite *cases = suite_for((sluice_op_kind)strtol(words[1], NULL, 10));
    const format_info *format = format_find((uint32_t)strtol(words[2], NULL, 10));
    bool ok = true;
    for (size_t index = 0; ok && index < cases->cases; index += strtoul(words[3], NULL, 10)) {
        trial t;
        sluice_error err;
        ok = trial_build(&t, cases, format, index, &err);
        if (ok)
            print_trial(&t);
        trial_free(&t);
    }
    return !ok;
}
