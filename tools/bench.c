/* sluice bench: llama-bench's tests and method.
 *
 * ppN times N random tokens in one call, with logits for the last only. tgN times N calls of one random token
 * each, without sampling. "@ dN" runs them after N tokens that are not timed; those tests share one
 * engine, so that each depth builds on the last. */
#include "bench_agents.h"
#include "bench_batched.h"
#include "bench_output.h"
#include "bench_profile.h"
#include "bench_sweep.h"
#include "statistics.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

enum { PROMPT_WARMUP = 512, DECODE_WARMUP = 64 };

static const sluice_option flags[] = {
    {"n-prompt", {"-p"}, "N,...", .help = "tokens in the prompt tests; 0 is none", .initial = "512"},
    {"n-gen", {"-n"}, "N,...", .help = "tokens in the generation tests; 0 is none", .initial = "128"},
    {"n-depth", {"-d"}, "N,...", .help = "tokens already in the context", .initial = "0"},
    {"threads", {"-t"}, "N,...", .help = "thread counts to try"},
    {"chunk", {"-ub", "--ubatch-size"}, "N,...", .help = "tokens in one pass over the weights, to try"},
    {"repetitions", {"-r"}, "N", .help = "runs of each test", .initial = "5"},
    {"output", {"-o"}, BENCH_FORMATS, .help = "the format of the results", .initial = "md"},
    {.name = "no-warmup", .help = "skip the short untimed run before each test"},
    {.name = "profile",
     .help = "show time per op, device and link, and tokens per expert; write a Chrome trace"},
    {.name = "trace",
     .value = "FILE",
     .help = "the same, with the trace in this file rather than a temporary one"},
    BENCH_BATCHED_FLAGS,
    BENCH_AGENTS_FLAGS,
    {0},
};

typedef struct {
    const cli_call *call;
    sweep prompts, generations, depths, threads, chunks;
    int64_t repetitions;
    int32_t least_context;
    sluice_model *model;
    sluice_engine *deep_engine;
    float *logits;
    unsigned short random_state[3];
    bench_output output;
    json_t *trace; /* NULL unless profiling */
} benchmark;

typedef struct {
    int32_t prompt, generation, depth;
    sluice_engine *engine;
    int32_t *tokens; /* room for a context of them */
} test;

static int32_t largest(const sweep *s) {
    int32_t most = 0;
    for (size_t i = 0; i < s->count; i++)
        most = MAX(most, s->values[i]);
    return most;
}

static bool read_flags(benchmark *b, sluice_error *err) {
    const cli_call *call = b->call;
    int format = cli_choice(call, "output", err);
    if (format < 0 || !read_sweep(call, "n-prompt", &b->prompts, err) ||
        !read_sweep(call, "n-gen", &b->generations, err) || !read_sweep(call, "n-depth", &b->depths, err) ||
        !read_sweep(call, "threads", &b->threads, err) || !read_sweep(call, "chunk", &b->chunks, err) ||
        !cli_integer(call, "repetitions", 1, 100000, &b->repetitions, err))
        return false;
    for (size_t i = 0; i < b->threads.count; i++)
        if (!cli_set_number(call->config, "threads", b->threads.values[i], err))
            return CLI_FAIL(err, "-t: %s", err->message);
    b->output = (bench_output){.format = (bench_format)format, .shows_chunk = b->chunks.count};
    b->least_context = cli_setting_number(call->config, "context");
    return largest(&b->prompts) || largest(&b->generations) ||
           CLI_FAIL(err, "-p 0 and -n 0 leave nothing to measure");
}

/* Appends `count` random tokens, `step` in each call, and gives the time that the calls took. */
static bool feed(benchmark *b, const test *t, int32_t count, int32_t step, double *seconds,
                 sluice_error *err) {
    for (int32_t i = 0; i < count; i++)
        t->tokens[i] = (int32_t)(nrand48(b->random_state) % sluice_model_describe(b->model)->logits);
    double start = cli_seconds();
    for (int32_t done = 0; done < count; done += step) {
        sluice_input input = {
            .tokens = t->tokens + done, .count = (size_t)step, .outputs = 1, .logits = b->logits};
        if (!sluice_engine_eval(t->engine, &input, 1, err))
            return false;
    }
    *seconds = cli_seconds() - start;
    return true;
}

/* One token would touch only a few experts' weights, so generation too warms up with a short prompt. */
static bool prepare(benchmark *b, const test *t, sluice_error *err) {
    int32_t warmup = t->prompt ? MIN(t->prompt, PROMPT_WARMUP) : DECODE_WARMUP;
    int32_t held = sluice_engine_truncate(t->engine, 0, t->depth);
    double ignored;
    if (!held && !cli_given(b->call, "no-warmup") &&
        !(feed(b, t, warmup, warmup, &ignored, err) && feed(b, t, !t->prompt, 1, &ignored, err)))
        return false;
    sluice_engine_truncate(t->engine, 0, held);
    if (!feed(b, t, t->depth - held, t->depth - held, &ignored, err))
        return false;
    sluice_engine_snapshot(t->engine, 0); /* so that each run can start at this depth exactly */
    char *untimed = sluice_profile_report(t->engine, err);
    bool ok = untimed;
    sluice_free(untimed);
    return ok && sluice_engine_trace(t->engine, b->trace, err);
}

static const char *cache_type(const benchmark *b, const char *half) {
    const char *own = sluice_config_get(b->call->config, half);
    return own ? own : sluice_config_get(b->call->config, "kv");
}

static json_t *describe(const benchmark *b, const test *t, sluice_error *err) {
    const sluice_model_info *model = sluice_model_describe(b->model);
    const sluice_engine_info *engine = sluice_engine_describe(t->engine);
    const char *keys = cache_type(b, "cache-type-k");
    const char *values = cache_type(b, "cache-type-v");
    char date[32];
    struct tm parts;
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &parts));
    json_error_t fault;
    json_t *result = json_pack_ex(
        &fault, 0, "{ss ss ss ss++ sI sI si si si ss ss sb si si si ss s[] s[]}", "build_commit",
        sluice_version(), "backends", engine->devices, "model_filename", model->path, "model_type",
        model->architecture, " ", model->file_type, "model_size", (json_int_t)model->bytes, "model_n_params",
        (json_int_t)model->parameters, "n_batch", engine->chunk, "n_ubatch", engine->chunk, "n_threads",
        t->prompt ? engine->threads_batch : engine->threads, "type_k", keys, "type_v", values, "flash_attn",
        true, "n_prompt", t->prompt, "n_gen", t->generation, "n_depth", t->depth, "test_time", date,
        "samples_ns", "samples_ts");
    if (!result)
        CLI_FAIL(err, "cannot describe %s in JSON: %s", model->path, fault.text);
    return result;
}

static bool measure(benchmark *b, const test *t, json_t *result, sluice_error *err) {
    int32_t tokens = t->prompt + t->generation;
    series nanoseconds = {0}, rates = {0};
    int failures = 0;
    for (int64_t run = 0; run < b->repetitions; run++) {
        double seconds;
        sluice_engine_truncate(t->engine, 0, t->depth);
        if (!feed(b, t, tokens, t->prompt ? tokens : 1, &seconds, err))
            return false;
        series_add(&nanoseconds, seconds * 1e9);
        series_add(&rates, tokens / seconds);
        failures |= json_array_append_new(json_object_get(result, "samples_ns"),
                                          json_integer(llround(seconds * 1e9)));
        failures |= json_array_append_new(json_object_get(result, "samples_ts"), json_real(tokens / seconds));
    }
    json_t *summary = json_pack("{sI sI sf sf}", "avg_ns", llround(nanoseconds.mean), "stddev_ns",
                                llround(series_deviation(&nanoseconds)), "avg_ts", rates.mean, "stddev_ts",
                                series_deviation(&rates));
    failures |= json_object_update_new(result, summary);
    if (b->trace) {
        json_t *profile = profile_take(t->engine, b->trace, err);
        if (!profile)
            return false;
        failures |= json_object_set_new(result, "profile", profile);
    }
    return !failures || CLI_FAIL(err, "out of memory");
}

static bool run_test(benchmark *b, test t, sluice_error *err) {
    if (!t.prompt && !t.generation)
        return true;
    int32_t needed = t.depth ? largest(&b->depths) + MAX(largest(&b->prompts), largest(&b->generations))
                             : t.prompt + t.generation;
    int32_t context = MAX(needed, MAX(DECODE_WARMUP + 1, b->least_context));
    sluice_engine *own = NULL, **engine = t.depth ? &b->deep_engine : &own;
    t.tokens = cli_allocate((size_t)context, sizeof *t.tokens, err);
    if (t.tokens && !*engine && cli_set_number(b->call->config, "context", context, err))
        *engine = sluice_engine_new(b->model, b->call->config, err);
    t.engine = *engine;
    if (t.engine)
        sluice_engine_await_weights(t.engine);
    json_t *result = t.tokens && t.engine ? describe(b, &t, err) : NULL;
    bool ok =
        result && prepare(b, &t, err) && measure(b, &t, result, err) && bench_print(&b->output, result, err);
    json_decref(result);
    sluice_engine_free(own);
    free(t.tokens);
    return ok;
}

static void drop_deep_engine(benchmark *b) {
    sluice_engine_free(b->deep_engine);
    b->deep_engine = NULL;
}

static bool run_tests(benchmark *b, sluice_error *err) {
    bool ok = true;
    for (size_t d = 0; d < b->depths.count; d++) {
        int32_t depth = b->depths.values[d];
        if (!depth)
            drop_deep_engine(b);
        for (size_t i = 0; ok && i < b->prompts.count; i++)
            ok = run_test(b, (test){.prompt = b->prompts.values[i], .depth = depth}, err);
        for (size_t i = 0; ok && i < b->generations.count; i++)
            ok = run_test(b, (test){.generation = b->generations.values[i], .depth = depth}, err);
    }
    drop_deep_engine(b);
    return ok;
}

/* An empty sweep has one turn, with the setting as configured. */
static bool take_turn(const benchmark *b, const char *name, const sweep *s, size_t turn, sluice_error *err) {
    return !s->count || cli_set_number(b->call->config, name, s->values[turn], err);
}

static int run(const cli_call *call, sluice_error *err) {
    if (bench_agents_asked(call))
        return bench_agents(call, err);
    benchmark b = {.call = call};
    batched_sweeps batches = {0};
    bool is_batched = cli_given(call, "batched");
    if (!read_flags(&b, err) || !bench_batched_flags(call, &batches, err))
        return CLI_USAGE;
    b.model = sluice_model_open(call->config, err);
    if (b.model)
        b.logits = cli_allocate((size_t)sluice_model_describe(b.model)->logits, sizeof *b.logits, err);
    bool ok = b.logits;
    if (ok && (cli_given(call, "profile") || cli_given(call, "trace")))
        ok = (b.trace = json_array()) || CLI_FAIL(err, "out of memory");
    for (size_t c = 0; c < MAX(b.chunks.count, 1); c++)
        for (size_t t = 0; ok && t < MAX(b.threads.count, 1); t++)
            ok = take_turn(&b, "chunk", &b.chunks, c, err) && take_turn(&b, "threads", &b.threads, t, err) &&
                 (is_batched ? bench_batched(call, &batches, b.model, &b.output, err) : run_tests(&b, err));
    bench_finish(&b.output);
    ok = ok && (!b.trace || profile_save_trace(b.trace, cli_value(call, "trace"), err));
    json_decref(b.trace);
    free(b.logits);
    sluice_model_close(b.model);
    return cli_status(ok);
}

const cli_command bench_command = {
    .name = "bench",
    .summary = "Time prompts and generation, as llama-bench does",
    .flags = flags,
    .purposes = CLI_ENGINE_PURPOSES,
    .run = run,
};
