/* One case of one op: its inputs, the reference's answer, and how far from that a backend may be.
 *
 * A suite's `build` gives the op its shapes, calls trial_allocate, fills the inputs, calls trial_solve and
 * then widens the tolerances, which start at 0. The trial can then be put to any number of devices. */
#ifndef SLUICE_CHECK_TRIAL_H
#define SLUICE_CHECK_TRIAL_H

#include "check/guarded.h"
#include "device/devices.h"
#include "formats/format.h"
#include "ops/fill.h"
#include "ops/reference.h"

enum { TRIAL_MOST_SPANS = 5, TRIAL_MOST_SHARED = 6 };

typedef struct trial_operand {
    const op_operand *operand;
    sluice_tensor *tensor;
    guarded memory;
    const struct trial_operand *owner; /* of that memory, if it is another operand's */
    uint64_t bytes, unit; /* that it and its sharers take from its offset on, and of a piece of that */
    bool imported;        /* by a device that reads host memory well */
    /* For a written operand: all of `memory` before and after the reference, and the error allowed in each
     * element. INFINITY allows any bits. */
    uint8_t *before, *expected;
    double *tolerance;
} trial_operand;

typedef struct trial trial;
struct trial {
    sluice_op op;
    const format_info *format; /* of all weights; NULL to mix formats */
    size_t index;              /* among its suite's cases */
    double rounding;           /* the relative error allowed in each factor of a product; see trial_loosen */
    bool terms_alike;          /* so those errors may all point one way */
    uint64_t random;
    arena memory;
    uint32_t tokens;
    bool padded;      /* rows and matrices lie further apart than they need to */
    bool replayed;    /* by a device that can, in place of running it */
    bool imports;     /* its weights */
    bool shapes_only; /* see trial_shape */
    /* Optional: operands that lie in the memory of the first. They are the same tensor, or if `slot_bytes` is
     * set they take turns in it, a matrix or a bias's row at a time. */
    sluice_tensor *shared[TRIAL_MOST_SHARED];
    uint64_t slot_bytes;
    char notes[256];
    /* Optional: what must hold of a result beyond its tolerances. */
    bool (*verify)(const trial *t, sluice_error *why);

    trial_operand operands[MOST_OPERANDS];
    size_t operand_count;
    sluice_op largest; /* without buffers, as `supports` sees it */
    sluice_tensor *growing[MOST_OPERANDS];
    size_t growing_count;
};

typedef struct {
    sluice_op_kind kind;
    bool has_weights; /* its cases are built for each format */
    bool mixes;       /* and for a mixture */
    size_t cases;
    bool (*build)(trial *t, size_t index, sluice_error *err);
} suite;

#define DECLARE_SUITE(name, NAME) extern const suite name##_suite;
EACH_OP(DECLARE_SUITE)

const suite *suite_for(sluice_op_kind kind);

/* The same arguments give the same trial. It needs trial_free even after a failure, and must not move. */
bool trial_build(trial *t, const suite *s, const format_info *format, size_t index, sluice_error *err);
/* Gives it only its operands' shapes, which takes no time. */
void trial_shape(trial *t, const suite *s, const format_info *format, size_t index);
/* As trial_build, for the same case on a device that rounds factors to this many significant bits. */
bool trial_loosen(trial *t, const trial *strict, uint32_t bits, sluice_error *err);
void trial_free(trial *t);
enum { TRIAL_DESCRIPTION_SIZE = 768 };
/* Shapes, formats and notes in one line. */
void trial_describe(const trial *t, char *text, size_t size);

/* For suites. */

#define TRIAL_PICK(t, ...) \
    trial_pick(t, (const uint32_t[]){__VA_ARGS__}, COUNT_OF(((const uint32_t[]){__VA_ARGS__})))
uint32_t trial_pick(trial *t, const uint32_t *choices, size_t count);
bool trial_one_in(trial *t, uint32_t chances);
/* The trial's format, or any if it mixes them. */
const format_info *trial_format(trial *t);
__attribute__((format(printf, 2, 3))) void trial_note(trial *t, const char *format, ...);
/* Gives an operand `rows` rows, a number that the executor varies. */
void trial_growing(trial *t, sluice_tensor *tensor, uint32_t format, uint32_t width, uint32_t rows);
/* The same for F32 with a row per token. */
void trial_activations(trial *t, sluice_tensor *tensor, uint32_t width);
/* A span that a case asks for. A list of them ends at a count of 0, or after TRIAL_MOST_SPANS. */
typedef struct {
    int32_t position, count;
} trial_span;
/* Shapes the operand for a list of spans, and sets the trial's tokens. */
void trial_shape_spans(trial *t, sluice_tensor *tensor, const trial_span *spans);
/* Fills it, giving the spans different sequences below `sequences`. */
bool trial_fill_spans(trial *t, const sluice_tensor *tensor, const trial_span *spans, size_t sequences,
                      sluice_error *err);
/* Makes an input the same tensor as an output. */
void trial_in_place(trial *t, sluice_tensor *output, sluice_tensor *input);
/* Makes the experts op's stacks and biases a cache: one buffer of slots, each with one expert's parts. */
void trial_interleave(trial *t);
/* Gives every present operand memory that is full of NaN. */
bool trial_allocate(trial *t, sluice_error *err);
/* The numbers below `count` in any order, in the trial's memory. */
int32_t *trial_shuffled(trial *t, size_t count, sluice_error *err);
/* Leaves the reference's answer in the outputs. */
bool trial_solve(trial *t, sluice_error *err);
/* Those of one row of an output, counting through all its matrices. */
double *trial_tolerances(const trial *t, const sluice_tensor *output, size_t row);
/* Allows each element of an output this share of the largest in its group of `group`. */
void trial_allow_rounding(trial *t, const sluice_tensor *output, size_t group, double share);

#endif
