/* Putting a trial to a device. */
#ifndef SLUICE_CHECK_JUDGE_H
#define SLUICE_CHECK_JUDGE_H

#include "check/rig.h"
#include "check/trial.h"

typedef enum { VERDICT_RIGHT, VERDICT_DECLINED, VERDICT_WRONG, VERDICTS } verdict;

/* Unless the verdict is right, `why` explains it. */
verdict judge(trial *t, rig *r, sluice_error *why);

#endif
