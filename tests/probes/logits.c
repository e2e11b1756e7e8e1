/* Drives an engine through the public API, and saves the logits that it gives.
 *
 * Usage: probe-logits OUT [SETTING VALUE]... < STEPS
 * STEPS is a JSON list. A step is {"truncate": [SEQUENCE, LENGTH]}, {"snapshot": SEQUENCE}, or one call with
 * any number of inputs: {"eval": [[SEQUENCE, [TOKEN, ...], OUTPUTS], ...]}. A call with "piece": TOKENS runs
 * its first input as a background pass, with one of the others after each advance. OUT gets the float rows of
 * the calls that succeed. Standard output gets one JSON line for the engine, then one for each step. */
#include "engine/engine.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INPUTS = 16 };

typedef struct {
    sluice_engine *engine;
    size_t width;
    FILE *out;
} driver;

static int32_t integer_at(const json_t *list, size_t index) {
    return (int32_t)json_integer_value(json_array_get(list, index));
}

static void print_line(json_t *object) {
    json_dumpf(object, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(object);
}

static bool read_input(const driver *d, const json_t *spec, sluice_input *in, sluice_error *err) {
    const json_t *list = json_array_get(spec, 1);
    size_t count = json_array_size(list), outputs = (size_t)integer_at(spec, 2);
    int32_t *tokens = allocate(count, sizeof *tokens, err);
    *in = (sluice_input){integer_at(spec, 0), tokens, count, outputs,
                         allocate(outputs * d->width, sizeof(float), err)};
    if (!tokens || !in->logits)
        return false;
    for (size_t i = 0; i < count; i++)
        tokens[i] = integer_at(list, i);
    memset(in->logits, 0xff, outputs * d->width * sizeof(float)); /* a row that is left out reads as NaN */
    return true;
}

static bool run_in_background(const driver *d, const sluice_input *inputs, size_t count, int32_t piece,
                              sluice_error *err) {
    bool ok = sluice_engine_begin(d->engine, inputs, err);
    size_t next = 1;
    engine_set_pieces(d->engine, piece);
    for (double done = 0; ok && done < 1;)
        ok = sluice_engine_advance(d->engine, &done, err) &&
             (next == count || sluice_engine_eval(d->engine, &inputs[next++], 1, err));
    return ok && (next == count || FAIL(err, "the pass ended after %zu advances", next - 1));
}

static bool evaluate(const driver *d, const json_t *specs, const json_t *piece, sluice_error *err) {
    sluice_input inputs[MAX_INPUTS] = {0};
    size_t count = json_array_size(specs);
    bool ok = count <= MAX_INPUTS || FAIL(err, "too many inputs for the probe");
    for (size_t i = 0; ok && i < count; i++)
        ok = read_input(d, json_array_get(specs, i), &inputs[i], err);
    ok = ok && (piece ? run_in_background(d, inputs, count, (int32_t)json_integer_value(piece), err)
                      : sluice_engine_eval(d->engine, inputs, count, err));
    for (sluice_input *in = inputs; in < inputs + MAX_INPUTS; in++) {
        if (ok && in->outputs && !fwrite(in->logits, in->outputs * d->width * sizeof(float), 1, d->out))
            ok = FAIL_ERRNO(err, "cannot save the logits");
        free((void *)in->tokens);
        free(in->logits);
    }
    return ok;
}

static void take_step(const driver *d, const json_t *step) {
    const json_t *cut = json_object_get(step, "truncate"), *mark = json_object_get(step, "snapshot");
    sluice_error err;
    bool ok = cut || mark || evaluate(d, json_object_get(step, "eval"), json_object_get(step, "piece"), &err);
    if (cut)
        sluice_engine_truncate(d->engine, integer_at(cut, 0), integer_at(cut, 1));
    if (mark)
        sluice_engine_snapshot(d->engine, (int32_t)json_integer_value(mark));
    json_t *lengths = json_array();
    for (int32_t sequence = 0; sequence < sluice_engine_describe(d->engine)->sequences; sequence++)
        json_array_append_new(lengths, json_integer(sluice_engine_length(d->engine, sequence)));
    print_line(json_pack("{so ss?}", "lengths", lengths, "error", ok ? NULL : err.message));
}

static bool drive(driver *d, const char *path, sluice_error *err) {
    json_t *steps = json_loadf(stdin, 0, NULL);
    if (!steps)
        return FAIL(err, "the steps are not JSON");
    print_line(
        json_pack("{ss si}", "devices", sluice_engine_describe(d->engine)->devices, "width", (int)d->width));
    d->out = fopen(path, "wbe");
    for (size_t i = 0; d->out && i < json_array_size(steps); i++)
        take_step(d, json_array_get(steps, i));
    json_decref(steps);
    return (d->out && !fclose(d->out)) || FAIL_ERRNO(err, "cannot write %s", path);
}

int main(int argc, char **argv) {
    sluice_error err = {"too few arguments"};
    sluice_config *config = argc >= 2 ? sluice_config_new(&err) : NULL;
    bool ok = config;
    for (int i = 2; ok && i + 1 < argc; i += 2)
        ok = strcmp(argv[i], "config") != 0 ? sluice_config_set(config, argv[i], argv[i + 1], &err)
                                            : sluice_config_read(config, argv[i + 1], &err);
    sluice_model *model = ok ? sluice_model_open(config, &err) : NULL;
    driver d = {.engine = model ? sluice_engine_new(model, config, &err) : NULL,
                .width = model ? (size_t)sluice_model_describe(model)->logits : 0};
    sluice_config_free(config); /* the engine must do without it */
    ok = d.engine && drive(&d, argv[1], &err);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    sluice_engine_free(d.engine);
    sluice_model_close(model);
    return !ok;
}
