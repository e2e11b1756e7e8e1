/* Only passes are remembered, so a device is tried again once its driver or its cooling has been mended. */
#include "check/proof.h"

#include "base/log.h"
#include "base/memo.h"
#include "check/extensions.h"

enum { CASES_PER_CLASS = 2 };

typedef struct {
    const device_set *set;
    const device *device;
    rig rig; /* opened when it is first needed */
    arena memory;
    const char *fingerprint; /* NULL if nothing can be remembered */
} examination;

static void add_kernel(proof *p, kernel_kind kernel) {
    for (size_t i = 0; i < p->count; i++)
        if (kernel_kinds_equal(p->kernels[i], kernel))
            return;
    if (p->count < PROOF_MOST_KERNELS)
        p->kernels[p->count++] = kernel;
}

void proof_add(proof *p, const sluice_op *op) {
    kernel_kind kernel = kernel_kind_of(op);
    add_kernel(p, kernel);
    for (uint32_t i = 1; op->kind == SLUICE_OP_LINEAR && i < op->linear.count; i++)
        add_kernel(p, (kernel_kind){op->kind, op->linear.projections[i].weight.format, 0});
    if (op->kind == SLUICE_OP_EXPERTS) {
        add_kernel(p, (kernel_kind){op->kind, op->experts.up.format, 0});
        add_kernel(p, (kernel_kind){op->kind, op->experts.down.format, 0});
    }
}

static bool put_cases(rig *r, const kernel_kind *kernel, tally *t, sluice_error *err) {
    const suite *cases = suite_for(kernel->op);
    const format_info *format = cases->has_weights ? format_find(kernel->format) : NULL;
    sample few = sample_choose(cases, format, CASES_PER_CLASS, kernel);
    bool ok = true;
    for (size_t i = 0; ok && i < few.count && t->worst != VERDICT_WRONG; i++) {
        trial one;
        ok = trial_build(&one, cases, format, few.cases[i], err);
        if (ok)
            tally_trial(t, r, &one, err);
        trial_free(&one);
    }
    return ok;
}

/* The sequences, in which a plugin fuses ops, are put for the formats of the model's experts. */
static bool put(rig *r, const kernel_kind *kernel, tally *t, sluice_error *err) {
    if (!kernel) {
        extension_check(EXTENSION_MEMORY, r, NULL, true, t, err);
        extension_check(EXTENSION_QUEUES, r, NULL, true, t, err);
        return true;
    }
    if (!put_cases(r, kernel, t, err))
        return false;
    if (kernel->op == SLUICE_OP_EXPERTS && t->worst != VERDICT_WRONG)
        extension_check(EXTENSION_SEQUENCES, r, format_find(kernel->format), true, t, err);
    return true;
}

static bool refuse(const examination *e, const tally *t, sluice_error *err) {
    const char *name = e->device->info.name;
    log_line(SLUICE_LOG_DEBUG, "%s failed in this case: %s", name, t->example);
    return FAIL(err,
                "the device %s failed the check of %s: %.250s. To go on without it, name the other devices, "
                "as in --device cpu; `sluice check-backend --device %s` gives a full report",
                name, t->op, t->reason.message, name);
}

/* `kernel` is NULL for the device's copies. */
static bool examine(examination *e, const kernel_kind *kernel, sluice_error *err) {
    const char *what = kernel ? op_describe(kernel->op)->name : "copies";
    char passed = 1;
    sluice_error ignored;
    const char *key = e->fingerprint
                          ? arena_printf(&e->memory, &ignored, "proof %s\n%s %u %u", e->fingerprint, what,
                                         kernel ? kernel->format : 0, kernel ? kernel->head_size : 0)
                          : NULL;
    if (key && memo_recall(key, &passed, sizeof passed))
        return true;
    if (!e->rig.link) {
        log_line(SLUICE_LOG_INFO, "checking %s, which is done once", e->device->info.name);
        if (!rig_open(&e->rig, e->set, e->device, err))
            return false;
    }
    tally t = {0};
    if (!put(&e->rig, kernel, &t, err))
        return false;
    if (t.worst == VERDICT_WRONG)
        return refuse(e, &t, err);
    if (key)
        memo_remember(key, &passed, sizeof passed);
    return true;
}

bool device_prove(const device_set *set, const device *d, const proof *p, sluice_error *err) {
    if (d->info.kind != SLUICE_DEVICE_GPU || !p->count)
        return true;
    examination e = {.set = set, .device = d};
    e.fingerprint = device_fingerprint(&e.memory, d);
    bool ok = examine(&e, NULL, err);
    for (size_t i = 0; ok && i < p->count; i++)
        ok = examine(&e, &p->kernels[i], err);
    rig_close(&e.rig);
    arena_free(&e.memory);
    return ok;
}
