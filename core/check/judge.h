/* Putting a trial to a device. */
#ifndef SLUICE_CHECK_JUDGE_H
#define SLUICE_CHECK_JUDGE_H

#include "check/trial.h"

typedef enum { VERDICT_RIGHT, VERDICT_DECLINED, VERDICT_WRONG, VERDICTS } verdict;

/* Unless the verdict is right, `why` explains it. `scratch` is kept from one call to the next. */
verdict judge(trial *t, const device *d, guarded *scratch, sluice_error *why);

#endif
