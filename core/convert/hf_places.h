/* Where Hugging Face checkpoints keep each tensor. */
#ifndef SLUICE_CONVERT_HF_PLACES_H
#define SLUICE_CONVERT_HF_PLACES_H

#include "convert/families.h"

/* The first place to look for this kind of tensor; any others follow it. NULL if no checkpoint has it. */
const hf_place *hf_places_of(const hf_family *family, const char *kind);

static inline bool hf_place_is(const hf_place *place, const char *kind) {
    return place->kind && !strcmp(place->kind, kind);
}

#endif
