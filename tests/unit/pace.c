/* The pace, on a machine whose steps and layers take stated times. */
#include "engine/pace.h"

#include <criterion/criterion.h>

enum { LAYERS = 48, CHUNK = 2048 };

typedef struct {
    double step, layer_base, layer_token;
} machine;

typedef struct {
    double longest_pause, step_seconds, layer_seconds;
    int32_t last_pass;
} outcome;

/* Reads a prompt beside a stream, as the scheduler does. */
static outcome read_prompt(pace p, machine m, int32_t tokens) {
    outcome o = {0};
    double pause = 0;
    for (; tokens > 0; tokens -= o.last_pass) {
        o.last_pass = pace_pass(&p, true, CHUNK);
        pace_begin_pass(&p);
        double layer = m.layer_base + m.layer_token * o.last_pass;
        for (int done = 0; done < LAYERS;) {
            if (pace_background_is_due(&p)) {
                pace_note_layer(&p, o.last_pass, layer);
                pace_note_background(&p, true, layer);
                o.layer_seconds += layer;
                pause += layer;
                o.longest_pause = MAX(o.longest_pause, pause);
                done++;
            } else {
                pace_note_step(&p, 0, m.step);
                o.step_seconds += m.step;
                pause = 0;
            }
        }
    }
    return o;
}

Test(pace, a_stream_on_a_cpu_pauses_for_a_few_steps_and_gets_half_of_the_time) {
    const machine machines[] = {{0.072, 0.010, 3.6e-4}, {0.010, 0.0002, 2e-5}, {0.3, 0.006, 4e-3}};
    for (const machine *m = machines; m < machines + COUNT_OF(machines); m++) {
        outcome o = read_prompt((pace){0}, *m, 10000);
        cr_expect_leq(o.longest_pause, 4 * m->step);
        cr_expect_geq(m->layer_base + m->layer_token * o.last_pass, 2.5 * m->step,
                      "passes are needlessly small");
        cr_expect_float_eq(o.step_seconds / o.layer_seconds, 1, 0.02);
    }
}

Test(pace, a_gpu_that_uploads_each_layer_keeps_large_passes) {
    outcome o = read_prompt((pace){.least_pause = 0.25}, (machine){0.01, 0.04, 1e-5}, 10000);
    cr_expect_eq(o.last_pass, CHUNK);
    cr_expect_lt(o.longest_pause, 1);
}

Test(pace, a_pass_sized_for_an_idle_machine_is_too_large_for_a_stream) {
    pace p = {0};
    cr_expect_eq(pace_pass(&p, false, CHUNK), CHUNK);
    pace_note_layer(&p, CHUNK, 0.73);
    cr_expect_not(pace_pass_is_too_large(&p), "no step has been timed");
    pace_note_step(&p, 0, 0.072);
    cr_expect(pace_pass_is_too_large(&p));
    cr_expect_eq(pace_pass(&p, true, CHUNK), 605);
}

Test(pace, riders_add_a_few_steps_to_a_step) {
    pace p = {0};
    pace_note_step(&p, 0, 0.02);
    pace_note_step(&p, 16, 0.02 + 16 * 0.0011);
    cr_expect_eq(pace_riders(&p, true, 256), 54);
    cr_expect_eq(pace_riders(&p, false, 256), 256);
}
