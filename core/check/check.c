/* sluice_check_backend: builds each trial once, puts it to every variant of every chosen device, and reports.
 */
#include "check/extensions.h"
#include "check/sample.h"
#include "device/workload.h"
#include "sluice_internal.h"

#include <stdlib.h>
#include <strings.h>

/* One variant of one device. */
typedef struct subject {
    struct subject *next;
    device instance;
    rig rig;
    device_variant variant;
    tally tally;
    json_t *results, *extensions;
} subject;

typedef struct {
    const sluice_check_options *options;
    device_set *set;
    arena memory;
    subject *subjects, **end;
    uint64_t stream_bytes;
    bool matched; /* the options leave something to check */
    int wrong;
} session;

static bool add_subject(session *s, const device *d, const device_variant *variant, sluice_error *err) {
    subject *added = arena_alloc(&s->memory, 1, sizeof *added, err);
    if (!added)
        return false;
    *s->end = added;
    s->end = &added->next;
    added->variant = *variant;
    added->extensions = json_array();
    added->results = json_array();
    return device_open_variant(s->set, d, d->variant ? added->variant.name : NULL, &added->instance, err) &&
           rig_open(&added->rig, s->set, &added->instance, err);
}

static bool add_variants(session *s, const device *d, sluice_error *err) {
    device_variant variant = {""};
    if (!d->variant)
        return add_subject(s, d, &variant, err);
    bool ok = true;
    for (size_t i = 0; ok && device_variant_at(&d->info, i, &variant); i++)
        if (!d->variant_asked_for || !strcmp(variant.name, d->variant))
            ok = add_subject(s, d, &variant, err);
    return ok;
}

static bool choose_subjects(session *s, const sluice_config *config, sluice_error *err) {
    size_t count = devices_count(s->set);
    bool all = !config->devices && !config->plugin_count, ok = true;
    for (size_t i = 0; ok && i < count; i++)
        if (all || devices_at(s->set, i)->asked_for)
            ok = add_variants(s, devices_at(s->set, i), err);
    const unused_device *unused = devices_unused(s->set, 0);
    return ok && (s->subjects || !unused ||
                  FAIL(err, "%s is checked only if it is named; add --device %s", unused->info->name,
                       unused->info->name));
}

static bool add_timing(session *s, const subject *who, const workload *w, json_t *result, sluice_error *err) {
    const char *phase = w->prefill ? "prefill" : "decode";
    workload_timing timing;
    tally_announce(
        &who->instance,
        &(case_label){op_describe(w->kind)->name, w->prefill ? "timing prefill" : "timing decode", 0}, err);
    if (!workload_time(s->set, &who->instance, w, &timing, err))
        return false;
    return !timing.tokens ||
           !json_object_set_new(result, phase,
                                json_pack("{si sf sf sf}", "tokens", (int)timing.tokens, "seconds",
                                          timing.seconds, "operations_per_second",
                                          timing.operations_per_second, "bytes_per_second",
                                          timing.bytes_per_second)) ||
           FAIL_MEMORY(err);
}

static const char *weights_name(const suite *cases, const format_info *format) {
    return !cases->has_weights ? NULL : format ? format->name : "mixed";
}

static bool add_result(session *s, const subject *who, const suite *cases, const format_info *format,
                       sluice_error *err) {
    const tally *t = &who->tally;
    if (who->rig.lost && !t->counts[VERDICT_WRONG])
        return true;
    json_t *result = tally_describe(t, op_describe(cases->kind)->name, weights_name(cases, format));
    if (json_array_append_new(who->results, result))
        return FAIL_MEMORY(err);
    s->wrong += t->counts[VERDICT_WRONG];
    if (!s->options->timings || t->worst == VERDICT_WRONG || !t->counts[VERDICT_RIGHT] ||
        (cases->has_weights && !format))
        return true;
    workload prefill = {cases->kind, format ? format->id : SLUICE_F32, true, s->stream_bytes},
             decode = prefill;
    decode.prefill = false;
    return add_timing(s, who, &prefill, result, err) && add_timing(s, who, &decode, result, err);
}

static bool wanted(const char *only, const char *name) {
    return !only || (name && !strcasecmp(only, name));
}

static bool run_cases(session *s, const suite *cases, const format_info *format, sluice_error *err) {
    if (!wanted(s->options->op, op_describe(cases->kind)->name) ||
        !wanted(s->options->format, weights_name(cases, format)))
        return true;
    bool ok = true;
    s->matched = true;
    for (subject *who = s->subjects; who; who = who->next)
        who->tally = (tally){0};
    size_t each = format ? 1 : SAMPLE_MOST_PER_CLASS / (cases->has_weights ? 2 : 1);
    sample few = s->options->quick ? sample_choose(cases, format, each, NULL) : (sample){0};
    for (size_t i = 0; ok && i < (few.count ? few.count : cases->cases); i++) {
        trial t;
        ok = trial_build(&t, cases, format, few.count ? few.cases[i] : i, err);
        for (subject *who = s->subjects; ok && who; who = who->next)
            tally_trial(&who->tally, &who->rig, &t, err);
        trial_free(&t);
    }
    for (const subject *who = s->subjects; ok && who; who = who->next)
        ok = add_result(s, who, cases, format, err);
    return ok;
}

/* A type leaves only the sequences, and only with --op. */
static bool check_extension(session *s, extension_part which, sluice_error *err) {
    const sluice_check_options *options = s->options;
    const char *name = extension_check_name(which);
    const format_info *format = NULL;
    for (size_t f = 0; options->op && options->format && format_at(f); f++)
        format = wanted(options->format, format_at(f)->name) ? format_at(f) : format;
    if (!wanted(options->op, name) || (options->format && (!format || which != EXTENSION_SEQUENCES)))
        return true;
    s->matched = true;
    for (subject *who = s->subjects; who; who = who->next) {
        tally t = {0};
        extension_check(which, &who->rig, format, options->quick, &t, err);
        s->wrong += t.counts[VERDICT_WRONG];
        if ((t.worst || t.counts[VERDICT_RIGHT]) &&
            json_array_append_new(who->extensions, tally_describe(&t, name, format ? format->name : NULL)))
            return FAIL_MEMORY(err);
    }
    return true;
}

/* Copies come first and sequences last, so that the first failure is the one to look at. */
static bool run_suites(session *s, sluice_error *err) {
    for (extension_part which = 0; which < EXTENSION_SEQUENCES; which++)
        if (!check_extension(s, which, err))
            return false;
    for (sluice_op_kind kind = 0; kind < SLUICE_OP_KINDS; kind++) {
        const suite *cases = suite_for(kind);
        for (size_t f = 0; cases->has_weights && format_at(f); f++)
            if (!run_cases(s, cases, format_at(f), err))
                return false;
        if ((!cases->has_weights || cases->mixes) && !run_cases(s, cases, NULL, err))
            return false;
    }
    return check_extension(s, EXTENSION_SEQUENCES, err);
}

static bool explain_no_match(sluice_error *err) {
    error_set(err, "nothing matches that op and type; the ops, with * where they have a type, are");
    for (sluice_op_kind kind = 0; kind < SLUICE_OP_KINDS; kind++)
        error_set(err, "%s %s%s", err->message, op_describe(kind)->name,
                  suite_for(kind)->has_weights ? "*" : "");
    for (extension_part which = 0; which < EXTENSION_CHECKS; which++)
        error_set(err, "%s %s%s", err->message, extension_check_name(which),
                  which == EXTENSION_SEQUENCES ? "*" : "");
    error_set(err, "%s, and the types are mixed", err->message);
    for (size_t i = 0; format_at(i); i++)
        error_set(err, "%s %s", err->message, format_at(i)->name);
    return false;
}

static char *report(const session *s, sluice_error *err) {
    json_t *devices = json_array();
    for (const subject *who = s->subjects; who; who = who->next) {
        const device *d = &who->instance;
        report_append(&devices,
                      json_pack("{ss so so so sO sO}", "device", d->info.name, "variant",
                                report_string(d->variant), "description", report_string(d->info.description),
                                "plugin", report_string(d->plugin_path), "results", who->results,
                                "extensions", who->extensions));
    }
    return report_text(json_pack("{si si si so}", "wrong", s->wrong, "threads",
                                 devices_threads(s->set, false), "threads_batch",
                                 devices_threads(s->set, true), "devices", devices),
                       err);
}

char *sluice_check_backend(const sluice_config *config, const sluice_check_options *options,
                           sluice_error *err) {
    session s = {.options = options, .set = devices_open(config, err), .end = &s.subjects};
    s.stream_bytes = options->timings ? workload_stream_bytes() : 0;
    bool ok = s.set && choose_subjects(&s, config, err) && run_suites(&s, err) &&
              (s.matched || explain_no_match(err));
    char *text = ok ? report(&s, err) : NULL;
    for (subject *who = s.subjects; who; who = who->next) {
        rig_close(&who->rig);
        device_close(&who->instance);
        json_decref(who->results);
        json_decref(who->extensions);
    }
    arena_free(&s.memory);
    devices_close(s.set);
    return text;
}
