#include "engine/pace.h"

enum {
    PAUSE_STEPS = 3,
    FIRST_RIDERS = 16,
    FEWEST_RIDERS = 8,
    FIRST_PASS = 64,
    SMALLEST_PASS = 32,
};

/* With no stream to hold up, a step is still short enough for cancels and new requests to be seen. */
#define LONE_STEP_SECONDS 1.0

static double pause_seconds(const pace *p) {
    return MAX(PAUSE_STEPS * p->step_seconds, p->least_pause);
}

static int32_t tokens_within(double seconds, double each, int32_t unknown, int32_t least, int32_t most) {
    double tokens = each > 0 ? seconds / each : unknown;
    return (int32_t)MIN(MAX(tokens, least), most);
}

int32_t pace_riders(const pace *p, bool has_streams, int32_t most) {
    double seconds = has_streams ? pause_seconds(p) : LONE_STEP_SECONDS;
    return tokens_within(seconds, p->rider_seconds, FIRST_RIDERS, FEWEST_RIDERS, most);
}

int32_t pace_pass(const pace *p, bool has_streams, int32_t most) {
    return has_streams ? tokens_within(pause_seconds(p), p->layer_seconds, FIRST_PASS, SMALLEST_PASS, most)
                       : most;
}

/* The mean weighted by time, so that a model's slow kind of layer counts for more. */
static double typical_layer(const pace *p) {
    return p->pass_sum > 0 ? p->pass_squares / p->pass_sum : 0;
}

bool pace_pass_is_too_large(const pace *p) {
    return p->step_seconds > 0 && typical_layer(p) > 2 * pause_seconds(p);
}

bool pace_background_is_due(const pace *p) {
    return p->owed <= 0;
}

static void blend(double *mean, double sample) {
    *mean = *mean > 0 ? 0.75 * *mean + 0.25 * sample : sample;
}

void pace_note_step(pace *p, int32_t riders, double seconds) {
    if (!riders)
        blend(&p->step_seconds, seconds);
    else if (riders >= FEWEST_RIDERS)
        blend(&p->rider_seconds, MAX(seconds - p->step_seconds, seconds / 4) / riders);
    /* The background saves up no time, or it would spend it all in one pause. */
    p->owed = MAX(p->owed - seconds, -p->step_seconds);
}

void pace_note_background(pace *p, bool has_steps, double seconds) {
    p->owed = has_steps ? p->owed + seconds : 0;
}

void pace_begin_pass(pace *p) {
    p->pass_sum = p->pass_squares = 0;
}

void pace_note_layer(pace *p, int32_t tokens, double seconds) {
    p->pass_sum += seconds;
    p->pass_squares += seconds * seconds;
    if (tokens >= SMALLEST_PASS / 2)
        p->layer_seconds = typical_layer(p) / tokens;
}
