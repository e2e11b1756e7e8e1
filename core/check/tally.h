/* The verdicts on the cases of one row of check-backend's report. */
#ifndef SLUICE_CHECK_TALLY_H
#define SLUICE_CHECK_TALLY_H

#include "base/report.h"
#include "check/judge.h"

/* A zeroed one is empty. */
typedef struct {
    int counts[VERDICTS];
    verdict worst;
    double size; /* of the smallest case with that verdict, which these describe: */
    const char *op;
    char example[TRIAL_DESCRIPTION_SIZE];
    sluice_error reason;
} tally;

typedef struct {
    const char *op, *description;
    double size;
} case_label;

/* Before a case: leaves in `err` what to tell the user if the device crashes in it. */
void tally_announce(const device *d, const case_label *label, sluice_error *err);
/* After it. A case that leaves the device lost is wrong, whatever its results were. */
void tally_add(tally *t, const rig *r, const case_label *label, verdict v, const sluice_error *why);
/* Announces, judges and adds a trial, unless the device is lost. */
void tally_trial(tally *t, rig *r, trial *one, sluice_error *err);
/* `format` may be NULL. Returns NULL if memory ran out. */
json_t *tally_describe(const tally *t, const char *op, const char *format);

#endif
