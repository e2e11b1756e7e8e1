/* Drives a service through the public API, with a thread for each job as a server has.
 *
 * Usage: probe-service [SETTING VALUE]...
 * Each line of standard input is a JSON object: a request with an "id", {"close": ID}, {"look": true} or
 * {"stop": true}. A request's "close_after" is a number of tokens after which it cancels itself. Standard
 * output gets a JSON line at the start, and one for each event, log line, status and call of the engine.
 *
 * The linker puts this file between the service and the engine, so that tests need not race it: {"allow": N}
 * lets it make N more steps or layers, or with -1 any number. After {"disk_full": true}, no file can be
 * completed. */
#include "base/clock.h"
#include "base/error.h"
#include "base/monitor.h"
#include "sluice_service.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_JOBS = 4096 };

typedef struct {
    json_t *spec;
    sluice_job *job;
    sluice_draft_counts drafts;
    pthread_t thread;
    atomic_bool must_close;
} client;

static client clients[MOST_JOBS];

static void print_line(json_t *object) {
    char *line = json_dumps(object, JSON_COMPACT | JSON_REAL_PRECISION(9));
    printf("%s\n", line);
    free(line);
    json_decref(object);
}

static void print_log(void *user, sluice_log_level level, const char *line) {
    (void)user;
    print_line(json_pack("{ss si}", "log", line, "level", (int)level));
}

static monitor gate = MONITOR_INITIALIZER;
static int allowed = -1;
static _Thread_local double held_seconds;
static atomic_bool is_disk_full;

static void allow(int calls) {
    monitor_enter(&gate);
    allowed = calls;
    monitor_leave_changed(&gate);
}

static void pass_gate(void) {
    monitor_enter(&gate);
    if (!allowed)
        print_line(json_pack("{ss}", "call", "held"));
    double start = clock_seconds();
    while (!allowed)
        monitor_wait(&gate);
    held_seconds += clock_seconds() - start;
    allowed -= allowed > 0;
    monitor_leave(&gate);
}

#define WRAPPED(name) \
    __typeof__(name) real_##name __asm__("__real_" #name), wrap_##name __asm__("__wrap_" #name)
WRAPPED(sluice_engine_eval);
WRAPPED(sluice_engine_begin);
WRAPPED(sluice_engine_advance);
WRAPPED(fsync);
WRAPPED(clock_gettime);

bool wrap_sluice_engine_eval(sluice_engine *engine, const sluice_input *inputs, size_t count,
                             sluice_error *err) {
    pass_gate();
    json_t *sizes = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(sizes, json_integer((json_int_t)inputs[i].count));
    print_line(json_pack("{ss so}", "call", "step", "sizes", sizes));
    return real_sluice_engine_eval(engine, inputs, count, err);
}

bool wrap_sluice_engine_begin(sluice_engine *engine, const sluice_input *input, sluice_error *err) {
    print_line(json_pack("{ss s[i]}", "call", "begin", "sizes", (int)input->count));
    return real_sluice_engine_begin(engine, input, err);
}

bool wrap_sluice_engine_advance(sluice_engine *engine, double *done, sluice_error *err) {
    pass_gate();
    bool ok = real_sluice_engine_advance(engine, done, err);
    print_line(json_pack("{ss sf}", "call", "layer", "done", *done));
    return ok;
}

/* The service must not take the time that it was held for that of a step or a layer. */
int wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    int status = real_clock_gettime(clock, now);
    if (!status && clock == CLOCK_MONOTONIC) {
        int64_t nanoseconds =
            now->tv_sec * INT64_C(1000000000) + now->tv_nsec - (int64_t)(held_seconds * 1e9);
        *now = (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
    }
    return status;
}

int wrap_fsync(int fd) {
    if (!is_disk_full)
        return real_fsync(fd);
    errno = ENOSPC;
    return -1;
}

static double number(const json_t *spec, const char *key, double otherwise) {
    const json_t *value = json_object_get(spec, key);
    return value ? json_number_value(value) + json_is_true(value) : otherwise;
}

static void print_event(const client *c, const char *kind, const sluice_event *e, const char *error) {
    json_t *best = json_array();
    for (int32_t i = 0; i < e->best_count; i++)
        json_array_append_new(best, json_pack("[if]", e->best[i].token, e->best[i].value));
    print_line(json_pack("{si ss si sf so si si sf ss? si si}", "id", (int)(c - clients), "kind", kind,
                         "token", e->token, "logprob", e->logprob, "best", best, "reused", e->prompt_reused,
                         "computed", e->prompt_computed, "done", e->prompt_done, "error", error, "drafted",
                         c->drafts.drafted, "accepted", c->drafts.accepted));
}

static void *follow(void *argument) {
    static const char *const kinds[] = {"progress", "token", "ended", "length", "failed"};
    client *c = argument;
    sluice_event event = {0};
    sluice_error err;
    double tokens_left = number(c->spec, "close_after", INFINITY), shown = 0;
    while (event.kind <= SLUICE_EVENT_TOKEN && !c->must_close && tokens_left > 0) {
        sluice_job_next(c->job, 0.002, &event, &err);
        c->drafts = sluice_job_drafts(c->job);
        tokens_left -= event.kind == SLUICE_EVENT_TOKEN;
        if (event.kind != SLUICE_EVENT_NOTHING || event.prompt_done > shown)
            print_event(c, kinds[event.kind], &event, event.kind == SLUICE_EVENT_FAILED ? err.message : NULL);
        shown = event.prompt_done;
    }
    sluice_job_close(c->job);
    if (event.kind <= SLUICE_EVENT_TOKEN)
        print_event(c, "closed", &event, NULL);
    return NULL;
}

/* Room for two numbers in each place, which suits biases too. */
static void *read_list(const json_t *spec, const char *key, size_t *count) {
    const json_t *list = json_object_get(spec, key), *item;
    int32_t *numbers = calloc(2 * json_array_size(list) + 1, sizeof *numbers);
    if (!numbers)
        abort();
    size_t i;
    *count = json_array_size(list);
    json_array_foreach(list, i, item) {
        const json_t *bias = json_array_get(item, 1);
        if (bias)
            ((sluice_token_value *)numbers)[i] =
                (sluice_token_value){(int32_t)json_integer_value(json_array_get(item, 0)),
                                     json_is_null(bias) ? -INFINITY : (float)json_number_value(bias)};
        else
            numbers[i] = (int32_t)json_integer_value(item);
    }
    return numbers;
}

static void read_sampling(const json_t *spec, sluice_sampling *s) {
    s->temperature = (float)number(spec, "temperature", 0);
    s->top_k = (int32_t)number(spec, "top_k", s->top_k);
    s->top_p = (float)number(spec, "top_p", s->top_p);
    s->min_p = (float)number(spec, "min_p", s->min_p);
    s->presence_penalty = (float)number(spec, "presence_penalty", s->presence_penalty);
    s->seed = (int64_t)number(spec, "seed", (double)s->seed);
}

static void submit(sluice_service *service, json_t *spec) {
    client *c = &clients[(size_t)number(spec, "id", 0) % MOST_JOBS];
    const char *gbnf = json_string_value(json_object_get(spec, "grammar"));
    sluice_error err;
    sluice_grammar *grammar = gbnf ? sluice_grammar_from_gbnf(gbnf, strlen(gbnf), &err) : NULL;
    sluice_request r = {.most_tokens = (int32_t)number(spec, "most", -1),
                        .sampling = sluice_service_sampling(service),
                        .grammar = grammar,
                        .logprobs = (int32_t)number(spec, "logprobs", -1),
                        .ignore_end = number(spec, "ignore_end", 0) > 0,
                        .no_reuse = number(spec, "no_reuse", 0) > 0};
    read_sampling(spec, &r.sampling);
    r.tokens = read_list(spec, "tokens", &r.count);
    r.message_starts = read_list(spec, "starts", &r.message_count);
    r.biases = read_list(spec, "biases", &r.bias_count);
    c->spec = json_incref(spec);
    c->job = gbnf && !grammar ? NULL : sluice_service_submit(service, &r, &err);
    sluice_grammar_free(grammar);
    free((void *)r.tokens);
    free((void *)r.message_starts);
    free((void *)r.biases);
    if (!c->job)
        print_event(c, "refused", &(sluice_event){0}, err.message);
    else if (pthread_create(&c->thread, NULL, follow, c))
        abort();
}

static void print_status(sluice_service *service) {
    sluice_service_status s = sluice_service_look(service);
    print_line(json_pack("{si si si sf sI sI sI sI}", "queued", s.queued, "running", s.running, "held",
                         s.tokens_held, "stalled", s.stalled_seconds, "requests", (json_int_t)s.requests,
                         "computed", (json_int_t)s.prompt_computed, "reused", (json_int_t)s.prompt_reused,
                         "generated", (json_int_t)s.generated));
}

static void drive(sluice_service *service) {
    const sluice_engine_info *info = sluice_service_describe(service);
    print_line(json_pack("{si si ss}", "context", info->context, "sequences", info->sequences, "devices",
                         info->devices));
    for (json_t *line; (line = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(line)) {
        if (json_object_get(line, "id"))
            submit(service, line);
        else if (json_object_get(line, "close"))
            clients[(size_t)number(line, "close", 0) % MOST_JOBS].must_close = true;
        else if (json_object_get(line, "allow"))
            allow((int)number(line, "allow", 0));
        else if (json_object_get(line, "disk_full"))
            is_disk_full = number(line, "disk_full", 0) > 0;
        else if (json_object_get(line, "stop"))
            sluice_service_stop(service);
        else
            print_status(service);
    }
    allow(-1);
    sluice_service_stop(service);
    for (client *c = clients; c < clients + MOST_JOBS; c++) {
        if (c->job)
            pthread_join(c->thread, NULL);
        json_decref(c->spec);
    }
}

int main(int argc, char **argv) {
    sluice_error err;
    setvbuf(stdout, NULL, _IOLBF, 0);
    sluice_observe(&(sluice_observer){.log = print_log});
    sluice_config *config = sluice_config_new(&err);
    bool ok = config;
    for (int i = 1; ok && i + 1 < argc; i += 2)
        ok = sluice_config_set(config, argv[i], argv[i + 1], &err);
    sluice_model *model = ok ? sluice_model_open(config, &err) : NULL;
    sluice_vocab *vocab = model ? sluice_vocab_open(config, &err) : NULL;
    sluice_service *service = vocab ? sluice_service_new(model, vocab, config, &err) : NULL;
    sluice_config_free(config); /* the service must do without it */
    if (service)
        drive(service);
    else
        fprintf(stderr, "%s\n", err.message);
    int status = !service;
    sluice_service_free(service);
    sluice_vocab_close(vocab);
    sluice_model_close(model);
    return status;
}
