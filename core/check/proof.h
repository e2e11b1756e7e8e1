/* A short check of a GPU against the reference ops, before a model's first run on it. */
#ifndef SLUICE_CHECK_PROOF_H
#define SLUICE_CHECK_PROOF_H

#include "check/sample.h"

enum { PROOF_MOST_KERNELS = 192 /* more than all ops have formats */ };

/* What a model asks of one device. A zeroed one is empty. */
typedef struct {
    kernel_kind kernels[PROOF_MOST_KERNELS];
    size_t count;
} proof;

void proof_add(proof *p, const sluice_op *op);

/* Fails if the device gives a wrong answer. What it has passed is remembered for its plugin file, description
 * and variant. Devices of other kinds than GPU pass unchecked. */
bool device_prove(const device_set *set, const device *d, const proof *p, sluice_error *err);

#endif
