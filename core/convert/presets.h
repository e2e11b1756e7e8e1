/* The published models whose shapes synth can imitate. */
#ifndef SLUICE_CONVERT_PRESETS_H
#define SLUICE_CONVERT_PRESETS_H

#include "convert/families.h"

typedef struct {
    const char *name;
    const char *type; /* the one that people usually download */
    const hf_family *family;
    blueprint model; /* without what follows from the family */
} preset;

/* `name` is in any letter case. */
const preset *preset_find(const char *name, sluice_error *err);
blueprint preset_model(const preset *chosen);

#endif
