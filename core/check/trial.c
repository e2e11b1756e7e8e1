/* Building trials. Each operand has a mapping of its own and touches a guard page at one end; inputs are
 * read-only. So a backend that strays either faults, picks up a NaN, or changes bytes that are compared. */
#include "check/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

/* Both are NaN as F32, F16 and BF16. They differ, so that copying one over the other shows. */
enum { INPUT_FILLER = 0xffff, OUTPUT_FILLER = 0x7fc1 };

const suite *suite_for(sluice_op_kind kind) {
#define LISTED(name, NAME) [SLUICE_OP_##NAME] = &name##_suite,
    static const suite *const suites[SLUICE_OP_KINDS] = {EACH_OP(LISTED)};
    return suites[kind];
}

uint32_t trial_pick(trial *t, const uint32_t *choices, size_t count) {
    return choices[random_below(&t->random, count)];
}

bool trial_one_in(trial *t, uint32_t chances) {
    return !random_below(&t->random, chances);
}

const format_info *trial_format(trial *t) {
    size_t count = 1;
    while (format_at(count))
        count++;
    return t->format ? t->format : format_at(random_below(&t->random, count));
}

void trial_note(trial *t, const char *format, ...) {
    char note[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    size_t used = strlen(t->notes);
    snprintf(t->notes + used, sizeof t->notes - used, "; %s", note);
}

void trial_growing(trial *t, sluice_tensor *tensor, uint32_t format, uint32_t width, uint32_t rows) {
    *tensor = tensor_make(format, width, rows, 1);
    t->growing[t->growing_count++] =
        (sluice_tensor *)((char *)&t->largest + ((char *)tensor - (char *)&t->op));
}

void trial_activations(trial *t, sluice_tensor *tensor, uint32_t width) {
    trial_growing(t, tensor, SLUICE_F32, width, t->tokens);
}

void trial_shape_spans(trial *t, sluice_tensor *tensor, const trial_span *spans) {
    uint32_t count = 0;
    for (; count < TRIAL_MOST_SPANS && spans[count].count; count++) {
        t->tokens += (uint32_t)spans[count].count;
        trial_note(t, "%d at %d", spans[count].count, spans[count].position);
    }
    trial_growing(t, tensor, SLUICE_I32, 4, count);
}

bool trial_fill_spans(trial *t, const sluice_tensor *tensor, const trial_span *spans, size_t sequences,
                      sluice_error *err) {
    const int32_t *order = trial_shuffled(t, sequences, err);
    int32_t first = 0;
    for (size_t i = 0; order && i < tensor->shape[1]; first += spans[i++].count)
        *(sluice_span *)sluice_row(tensor, i, 0) =
            (sluice_span){first, spans[i].count, spans[i].position, order[i]};
    return order;
}

static void pad(trial *t, sluice_tensor *tensor) {
    uint64_t unit = tensor->format == SLUICE_F32 || tensor->format == SLUICE_I32 ? 4 : 2;
    tensor->stride[0] += unit * TRIAL_PICK(t, 1, 3, 16, 37);
    tensor->stride[1] = tensor->shape[1] * tensor->stride[0] + unit * TRIAL_PICK(t, 1, 64);
}

void trial_in_place(trial *t, sluice_tensor *output, sluice_tensor *input) {
    t->shared[0] = output;
    t->shared[1] = input;
    trial_note(t, "in place");
}

void trial_interleave(trial *t) {
    sluice_experts_op *op = &t->op.experts;
    sluice_tensor *parts[] = EXPERT_STACKS(op);
    uint32_t alignment = TRIAL_PICK(t, 4, 64, 256);
    size_t count = 0;
    t->padded = false;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (sluice_present(parts[i])) {
            t->shared[count++] = parts[i];
            parts[i]->offset = t->slot_bytes;
            t->slot_bytes += roundup(parts[i]->stride[i < 3], alignment);
        }
    for (size_t i = 0; i < count; i++) {
        t->shared[i]->stride[i < 3] = t->slot_bytes;
        if (i >= 3)
            t->shared[i]->stride[1] = t->slot_bytes * op->gate.shape[2];
    }
    trial_note(t, "interleaved in slots of %" PRIu64 " bytes", t->slot_bytes);
}

static trial_operand *operand_of(const trial *t, const sluice_tensor *tensor) {
    const trial_operand *o = t->operands;
    while (o->tensor != tensor)
        o++;
    return (trial_operand *)o;
}

static bool grows(const trial *t, const sluice_tensor *tensor) {
    for (size_t i = 0; i < t->growing_count; i++)
        if ((char *)t->growing[i] - (char *)&t->largest == (const char *)tensor - (const char *)&t->op)
            return true;
    return false;
}

static void measure_operand(const trial *t, trial_operand *o) {
    const sluice_tensor *tensor = o->tensor;
    bool slotted = t->slot_bytes && tensor == t->shared[0];
    o->bytes = slotted ? t->slot_bytes * tensor->shape[2] : tensor_bytes(tensor);
    o->unit = slotted ? tensor->stride[1] : tensor_unit(tensor);
    o->imported = t->imports && !slotted && tensor->format != SLUICE_I32 && !grows(t, tensor);
}

static void lend_memory(trial *t) {
    for (size_t i = 1; i < TRIAL_MOST_SHARED && t->shared[i]; i++) {
        trial_operand *o = operand_of(t, t->shared[i]);
        o->memory = o->owner->memory;
        o->tensor->buffer = o->memory.data;
        o->tensor->offset += o->owner->tensor->offset;
    }
}

static bool allocate_operand(trial_operand *o, bool at_end, sluice_error *err) {
    if (!guarded_reserve(&o->memory, o->bytes, err))
        return false;
    uint16_t *halves = (uint16_t *)o->memory.data,
             filler = o->operand->written ? OUTPUT_FILLER : INPUT_FILLER;
    for (size_t i = 0, count = o->memory.size / sizeof *halves; i < count; i++)
        halves[i] = filler;
    o->tensor->buffer = o->memory.data;
    o->tensor->offset = at_end ? o->memory.size - o->bytes : 0;
    return true;
}

/* The executor asks once, for the most tokens and spans that it will ever run. */
static void choose_largest(trial *t) {
    uint32_t more = TRIAL_PICK(t, 0, 0, 0, 1, 70, 500);
    t->largest = t->op;
    for (size_t i = 0; i < t->growing_count; i++) {
        t->growing[i]->shape[1] += more;
        t->growing[i]->stride[1] += more * t->growing[i]->stride[0];
    }
    if (more)
        trial_note(t, "supports saw %u tokens", t->tokens + more);
}

bool trial_allocate(trial *t, sluice_error *err) {
    const op_info *info = op_describe(t->op.kind);
    for (const op_operand *operand = info->operands; operand < info->operands + info->operand_count;
         operand++) {
        sluice_tensor *tensor = op_tensor(&t->op, operand);
        if (!sluice_present(tensor))
            continue;
        if (t->padded)
            pad(t, tensor);
        t->operands[t->operand_count++] = (trial_operand){.operand = operand, .tensor = tensor};
    }
    if (t->padded)
        trial_note(t, "padded strides");
    for (size_t i = 1; i < TRIAL_MOST_SHARED && t->shared[i]; i++) {
        operand_of(t, t->shared[i])->owner = operand_of(t, t->shared[0]);
        if (!t->slot_bytes)
            *t->shared[i] = *t->shared[0];
    }
    choose_largest(t);
    bool ok = !t->shapes_only && info->check(&t->op, err) && info->check(&t->largest, err);
    for (trial_operand *o = t->operands; ok && o < t->operands + t->operand_count; o++) {
        measure_operand(t, o);
        ok = o->owner || allocate_operand(o, !trial_one_in(t, 4), err);
    }
    if (ok)
        lend_memory(t);
    return ok;
}

int32_t *trial_shuffled(trial *t, size_t count, sluice_error *err) {
    int32_t *numbers = arena_alloc(&t->memory, count, sizeof *numbers, err);
    if (numbers)
        fill_shuffled(numbers, count, &t->random);
    return numbers;
}

static bool snapshot(trial *t, const trial_operand *o, uint8_t **copy, sluice_error *err) {
    *copy = arena_alloc(&t->memory, o->memory.size, 1, err);
    return *copy && memcpy(*copy, o->memory.data, o->memory.size);
}

bool trial_solve(trial *t, sluice_error *err) {
    const trial_operand *end = t->operands + t->operand_count;
    for (trial_operand *o = t->operands; o < end; o++)
        if (o->operand->written ? !snapshot(t, o, &o->before, err)
                                : !o->owner && !guarded_make_read_only(&o->memory, err))
            return false;
    if (!op_describe(t->op.kind)->reference(&t->op, err))
        return false;
    for (trial_operand *o = t->operands; o < end; o++) {
        if (!o->operand->written)
            continue;
        size_t elements = (size_t)o->tensor->shape[0] * o->tensor->shape[1] * o->tensor->shape[2];
        o->tolerance = arena_alloc(&t->memory, elements, sizeof *o->tolerance, err);
        if (!o->tolerance || !snapshot(t, o, &o->expected, err))
            return false;
    }
    return true;
}

double *trial_tolerances(const trial *t, const sluice_tensor *output, size_t row) {
    return operand_of(t, output)->tolerance + row * output->shape[0];
}

void trial_allow_rounding(trial *t, const sluice_tensor *output, size_t group, double share) {
    for (size_t row = 0; row < output->shape[1]; row++)
        for (size_t start = 0; start < output->shape[0]; start += group) {
            double largest = 0, *tolerances = trial_tolerances(t, output, row);
            for (size_t i = start; i < start + group; i++)
                largest = MAX(largest, fabsf(tensor_floats(output, row)[i]));
            for (size_t i = start; i < start + group; i++)
                tolerances[i] += share * largest;
        }
}

static void start(trial *t, const suite *s, const format_info *format, size_t index) {
    uint64_t seed = (uint64_t)s->kind << 48 | (uint64_t)(format ? format->id : FORMAT_ID_LIMIT) << 32 | index;
    *t = (trial){
        .op = {.size = sizeof t->op, .kind = s->kind}, .format = format, .random = random_bits(&seed)};
    t->padded = trial_one_in(t, 4);
    t->replayed = !random_below(&seed, 3);
    t->imports = s->has_weights && !random_below(&seed, 4);
}

void trial_shape(trial *t, const suite *s, const format_info *format, size_t index) {
    sluice_error ignored;
    start(t, s, format, index);
    t->shapes_only = true;
    s->build(t, index, &ignored);
}

static bool build(trial *t, const suite *s, size_t index, sluice_error *err) {
    t->index = index;
    return s->build(t, index, err) ||
           FAIL_WITHIN(err, "cannot build case %zu of %s", index, op_describe(s->kind)->name);
}

bool trial_build(trial *t, const suite *s, const format_info *format, size_t index, sluice_error *err) {
    start(t, s, format, index);
    return build(t, s, index, err);
}

bool trial_loosen(trial *t, const trial *strict, uint32_t bits, sluice_error *err) {
    const suite *s = suite_for(strict->op.kind);
    start(t, s, strict->format, strict->index);
    t->rounding = ldexp(1, -(int)MIN(bits, 64));
    return build(t, s, strict->index, err);
}

void trial_free(trial *t) {
    for (size_t i = 0; i < t->operand_count; i++)
        if (!t->operands[i].owner)
            guarded_free(&t->operands[i].memory);
    arena_free(&t->memory);
}

void trial_describe(const trial *t, char *text, size_t size) {
    size_t used = 0;
    for (size_t i = 0; i < t->operand_count && used < size; i++) {
        const trial_operand *o = &t->operands[i];
        const uint32_t *shape = o->tensor->shape;
        char matrices[16] = "";
        if (shape[2] > 1)
            snprintf(matrices, sizeof matrices, ",%u", shape[2]);
        used +=
            (size_t)snprintf(text + used, size - used, "%s%s %s[%u,%u%s]", i ? ", " : "", o->operand->name,
                             format_gguf_name(o->tensor->format), shape[0], shape[1], matrices);
    }
    if (used < size)
        snprintf(text + used, size - used, "%s", t->notes);
}
