/* How much of a prompt may run between two steps of the streams, from what steps and layers were seen to
 * take. It reads no clock. A zeroed pace knows nothing yet, and gives small amounts. */
#ifndef SLUICE_ENGINE_PACE_H
#define SLUICE_ENGINE_PACE_H

#include "base/common.h"

typedef struct {
    double least_pause;            /* what a stream may wait, however fast its steps */
    double step_seconds;           /* of a pass that only decodes */
    double rider_seconds;          /* what a prompt's token adds to such a pass */
    double layer_seconds;          /* of a background pass's layer, for each token */
    double pass_sum, pass_squares; /* of the layers of the present background pass */
    double owed;                   /* the streams' due, for the time that the background took */
} pace;

/* The prompt tokens that may join the next step, and those of the next background pass. */
int32_t pace_riders(const pace *p, bool has_streams, int32_t most);
int32_t pace_pass(const pace *p, bool has_streams, int32_t most);
/* Whether the present pass was sized for an idle machine, and its layers hold streams up. */
bool pace_pass_is_too_large(const pace *p);
/* Steps and the background share time equally while both have work. */
bool pace_background_is_due(const pace *p);

void pace_note_step(pace *p, int32_t riders, double seconds);
void pace_note_background(pace *p, bool has_steps, double seconds);
void pace_begin_pass(pace *p);
void pace_note_layer(pace *p, int32_t tokens, double seconds);

#endif
