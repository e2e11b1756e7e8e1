/* Counts verdicts, and keeps the smallest case of the worst. */
#include "check/tally.h"

#include "base/log.h"

#include <stdio.h>

void tally_announce(const device *d, const case_label *label, sluice_error *err) {
    error_set(err, "%s%s%s crashed in %s (%s)", d->info.name, d->variant ? " " : "",
              d->variant ? d->variant : "", label->op, label->description);
}

void tally_add(tally *t, const rig *r, const case_label *label, verdict v, const sluice_error *why) {
    static const sluice_error lost = {"its queues failed"};
    if (r->lost && v != VERDICT_WRONG) {
        v = VERDICT_WRONG;
        why = &lost;
    }
    t->counts[v]++;
    if (v == VERDICT_RIGHT)
        return;
    log_line(SLUICE_LOG_DEBUG, "%s %s: %s: %s: %s", r->device->info.name,
             r->device->variant ? r->device->variant : "", label->op, label->description, why->message);
    if (v > t->worst || (v == t->worst && label->size < t->size)) {
        t->worst = v;
        t->op = label->op;
        t->size = label->size;
        t->reason = *why;
        snprintf(t->example, sizeof t->example, "%s", label->description);
    }
}

/* Only an op that the device says it rounds is allowed that error, and never more than E4M3's. */
static verdict judge_as_declared(trial *one, rig *r, sluice_error *why) {
    enum { FEWEST_BITS = 4 };
    const device *d = r->device;
    bool multiplies = one->op.kind == SLUICE_OP_LINEAR || one->op.kind == SLUICE_OP_EXPERTS;
    uint32_t bits = multiplies && d->rounding ? d->rounding->significant_bits(d->handle, &one->op) : 0;
    if (!bits)
        return judge(one, r, why);
    trial loose;
    verdict v =
        trial_loosen(&loose, one, MAX(bits, FEWEST_BITS), why) ? judge(&loose, r, why) : VERDICT_WRONG;
    trial_free(&loose);
    return v;
}

void tally_trial(tally *t, rig *r, trial *one, sluice_error *err) {
    const op_info *info = op_describe(one->op.kind);
    char description[TRIAL_DESCRIPTION_SIZE];
    case_label label = {info->name, description, info->cost(&one->op, 0).operations};
    sluice_error why;
    if (r->lost)
        return;
    trial_describe(one, description, sizeof description);
    tally_announce(r->device, &label, err);
    tally_add(t, r, &label, judge_as_declared(one, r, &why), &why);
}

json_t *tally_describe(const tally *t, const char *op, const char *format) {
    const char *verdict_name = t->counts[VERDICT_WRONG]   ? "wrong"
                               : t->counts[VERDICT_RIGHT] ? "right"
                                                          : "declined";
    bool explained = t->worst != VERDICT_RIGHT;
    return json_pack("{ss ss? ss si si si so so}", "op", op, "format", format, "verdict", verdict_name,
                     "right", t->counts[VERDICT_RIGHT], "declined", t->counts[VERDICT_DECLINED], "wrong",
                     t->counts[VERDICT_WRONG], "case", report_string(explained ? t->example : NULL), "reason",
                     report_string(explained ? t->reason.message : NULL));
}
