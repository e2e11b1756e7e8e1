/* sluice_check_backend: builds each trial once, puts it to every variant of every chosen device, and reports.
 */
#include "base/log.h"
#include "base/report.h"
#include "check/judge.h"
#include "check/sample.h"
#include "device/workload.h"
#include "sluice_internal.h"

#include <stdlib.h>
#include <strings.h>

/* Of one op and format. */
typedef struct {
    int counts[VERDICTS];
    verdict worst;
    double operations; /* of the smallest case with that verdict, which these describe: */
    char example[768];
    sluice_error reason;
} tally;

/* One variant of one device. */
typedef struct subject {
    struct subject *next;
    device instance;
    rig rig;
    device_variant variant;
    tally tally;
    json_t *results;
} subject;

typedef struct {
    const sluice_check_options *options;
    device_set *set;
    arena memory;
    subject *subjects, **end;
    uint64_t stream_bytes;
    int wrong;
} session;

static bool add_subject(session *s, const device *d, const device_variant *variant, sluice_error *err) {
    subject *added = arena_alloc(&s->memory, 1, sizeof *added, err);
    if (!added)
        return false;
    *s->end = added;
    s->end = &added->next;
    added->variant = *variant;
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

/* For whoever catches a fault. */
static void announce(const subject *who, const char *op, const char *activity, sluice_error *err) {
    error_set(err, "%s%s%s crashed in %s (%s)", who->instance.info.name, *who->variant.name ? " " : "",
              who->variant.name, op, activity);
}

static void put_trial(session *s, trial *t, sluice_error *err) {
    const op_info *info = op_describe(t->op.kind);
    double operations = info->cost(&t->op, 0).operations;
    char description[sizeof s->subjects->tally.example];
    trial_describe(t, description, sizeof description);
    for (subject *who = s->subjects; who; who = who->next) {
        sluice_error why;
        if (who->rig.lost)
            continue;
        announce(who, info->name, description, err);
        verdict v = judge(t, &who->rig, &why);
        if (who->rig.lost && v != VERDICT_WRONG)
            error_set(&why, "its queues failed");
        v = who->rig.lost ? VERDICT_WRONG : v;
        tally *so_far = &who->tally;
        so_far->counts[v]++;
        if (v == VERDICT_RIGHT)
            continue;
        log_line(SLUICE_LOG_DEBUG, "%s %s: %s: %s: %s", who->instance.info.name, who->variant.name,
                 info->name, description, why.message);
        if (v > so_far->worst || (v == so_far->worst && operations < so_far->operations)) {
            so_far->worst = v;
            so_far->operations = operations;
            so_far->reason = why;
            memcpy(so_far->example, description, sizeof description);
        }
    }
}

static bool add_timing(session *s, const subject *who, const workload *w, json_t *result, sluice_error *err) {
    const char *phase = w->prefill ? "prefill" : "decode";
    workload_timing timing;
    announce(who, op_describe(w->kind)->name, w->prefill ? "timing prefill" : "timing decode", err);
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
    const char *verdict_name = t->counts[VERDICT_WRONG]   ? "wrong"
                               : t->counts[VERDICT_RIGHT] ? "right"
                                                          : "declined";
    bool explained = t->worst != VERDICT_RIGHT;
    json_t *result = json_pack("{ss ss? ss si si si so so}", "op", op_describe(cases->kind)->name, "format",
                               weights_name(cases, format), "verdict", verdict_name, "right",
                               t->counts[VERDICT_RIGHT], "declined", t->counts[VERDICT_DECLINED], "wrong",
                               t->counts[VERDICT_WRONG], "case", report_string(explained ? t->example : NULL),
                               "reason", report_string(explained ? t->reason.message : NULL));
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
    for (subject *who = s->subjects; who; who = who->next)
        who->tally = (tally){0};
    sample few = s->options->quick ? sample_choose(cases, format) : (sample){0};
    for (size_t i = 0; ok && i < (few.count ? few.count : cases->cases); i++) {
        trial t;
        ok = trial_build(&t, cases, format, few.count ? few.cases[i] : i, err);
        if (ok)
            put_trial(s, &t, err);
        trial_free(&t);
    }
    for (const subject *who = s->subjects; ok && who; who = who->next)
        ok = add_result(s, who, cases, format, err);
    return ok;
}

static bool run_suites(session *s, sluice_error *err) {
    for (sluice_op_kind kind = 0; kind < SLUICE_OP_KINDS; kind++) {
        const suite *cases = suite_for(kind);
        for (size_t f = 0; cases->has_weights && format_at(f); f++)
            if (!run_cases(s, cases, format_at(f), err))
                return false;
        if ((!cases->has_weights || cases->mixes) && !run_cases(s, cases, NULL, err))
            return false;
    }
    if (s->subjects && json_array_size(s->subjects->results))
        return true;
    error_set(err, "nothing matches that op and type; the ops, with * where they have a type, are");
    for (sluice_op_kind kind = 0; kind < SLUICE_OP_KINDS; kind++)
        error_set(err, "%s %s%s", err->message, op_describe(kind)->name,
                  suite_for(kind)->has_weights ? "*" : "");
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
                      json_pack("{ss so so so sO}", "device", d->info.name, "variant",
                                report_string(d->variant), "description", report_string(d->info.description),
                                "plugin", report_string(d->plugin_path), "results", who->results));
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
    char *text = s.set && choose_subjects(&s, config, err) && run_suites(&s, err) ? report(&s, err) : NULL;
    for (subject *who = s.subjects; who; who = who->next) {
        rig_close(&who->rig);
        device_close(&who->instance);
        json_decref(who->results);
    }
    arena_free(&s.memory);
    devices_close(s.set);
    return text;
}
