/* B prompts of PP random tokens are read in one call. Then come TG calls with one random token for each, and
 * no sampling. */
#include "bench_batched.h"

#include <stdlib.h>
#include <sys/param.h>

enum { MOST_SEQUENCES = 1024, WARMUP_TOKENS = 64 };

typedef struct {
    int32_t prompt, generation, sequences;
} batch_shape;

typedef struct {
    sluice_engine *engine;
    int32_t width; /* of a row of logits */
    int32_t *tokens;
    float *logits;
    sluice_input *inputs;
    unsigned short random_state[3];
} batch_bench;

static int32_t largest(const sweep *s) {
    int32_t found = 0;
    for (size_t i = 0; i < s->count; i++)
        found = MAX(found, s->values[i]);
    return found;
}

static int64_t most_tokens(const batched_sweeps *s) {
    return (int64_t)largest(&s->sequences) * (largest(&s->prompts) + largest(&s->generations));
}

static const char *first_given(const cli_call *call, const char *const *names) {
    while (*names && !cli_given(call, *names))
        names++;
    return *names;
}

bool bench_batched_flags(const cli_call *call, batched_sweeps *sweeps, sluice_error *err) {
    static const char *const own[] = {"batch-prompt", "batch-gen", "batch-sequences", NULL};
    static const char *const others[] = {"n-prompt", "n-gen", "n-depth", "repetitions",
                                         "profile",  "trace", NULL};
    if (!cli_given(call, "batched"))
        return !first_given(call, own) || CLI_FAIL(err, "-npp, -ntg and -npl go with --batched; add that");
    if (first_given(call, others))
        return CLI_FAIL(err, "--batched does not take --%s; it has -npp, -ntg and -npl",
                        first_given(call, others));
    sweeps->least_context = cli_setting_number(call->config, "context");
    if (!read_sweep(call, own[0], &sweeps->prompts, err) ||
        !read_sweep(call, own[1], &sweeps->generations, err) ||
        !read_sweep(call, own[2], &sweeps->sequences, err))
        return false;
    if (largest(&sweeps->sequences) > MOST_SEQUENCES || most_tokens(sweeps) > MAX_TOKENS)
        return CLI_FAIL(err, "a test may have %d sequences and %d tokens in all; lower -npl, -npp or -ntg",
                        MOST_SEQUENCES, MAX_TOKENS);
    return most_tokens(sweeps) || CLI_FAIL(err, "-npp, -ntg and -npl leave nothing to measure");
}

/* Makes `calls` calls, each with `count` tokens for every sequence, and gives the time that they took. */
static bool feed(batch_bench *b, int32_t sequences, int32_t count, int32_t calls, double *seconds,
                 sluice_error *err) {
    *seconds = 0;
    for (int32_t i = 0; i < sequences; i++)
        b->inputs[i] = (sluice_input){i, b->tokens + (size_t)i * count, (size_t)count, 1,
                                      b->logits + (size_t)i * b->width};
    for (int32_t call = 0; count && call < calls; call++) {
        for (int32_t i = 0; i < sequences * count; i++)
            b->tokens[i] = (int32_t)(nrand48(b->random_state) % b->width);
        double start = cli_seconds();
        if (!sluice_engine_eval(b->engine, b->inputs, (size_t)sequences, err))
            return false;
        *seconds += cli_seconds() - start;
    }
    return true;
}

static bool print_table_row(bench_output *out, const json_t *result, sluice_error *err) {
    static const struct {
        const char *title, *key;
        int width, decimals;
    } columns[] = {{"PP", "pp", 5, 0},       {"TG", "tg", 6, 0},
                   {"B", "pl", 4, 0},        {"N_KV", "n_kv", 6, 0},
                   {"T_PP s", "t_pp", 8, 3}, {"S_PP t/s", "speed_pp", 8, 2},
                   {"T_TG s", "t_tg", 8, 3}, {"S_TG t/s", "speed_tg", 8, 2},
                   {"T s", "t", 8, 3},       {"S t/s", "speed", 8, 2}};
    const size_t count = sizeof columns / sizeof *columns;
    cli_clear_progress();
    if (!out->printed++) {
        for (size_t i = 0; i < count; i++)
            printf("| %*s ", columns[i].width, columns[i].title);
        puts("|");
        for (size_t i = 0; i < count; i++)
            printf("|%.*s", columns[i].width + 2, "----------");
        puts("|");
    }
    for (size_t i = 0; i < count; i++)
        printf("| %*.*f ", columns[i].width, columns[i].decimals, cli_number(result, columns[i].key));
    puts("|");
    return cli_flush(err);
}

static double rate(int32_t tokens, double seconds) {
    return seconds > 0 ? tokens / seconds : 0;
}

static bool run_test(batch_bench *b, batch_shape t, bench_output *out, sluice_error *err) {
    const sluice_engine_info *info = sluice_engine_describe(b->engine);
    int32_t read = t.sequences * t.prompt, written = t.sequences * t.generation;
    double reading, writing;
    if (!read && !written)
        return true;
    for (int32_t i = 0; i < info->sequences; i++)
        sluice_engine_truncate(b->engine, i, 0);
    if (!feed(b, t.sequences, t.prompt, 1, &reading, err) ||
        !feed(b, t.sequences, 1, t.generation, &writing, err))
        return false;
    json_t *result = json_pack("{si si si si si si si si si sf sf sf sf sf sf}", "n_kv_max", info->context,
                               "n_batch", info->chunk, "n_ubatch", info->chunk, "n_threads", info->threads,
                               "n_threads_batch", info->threads_batch, "pp", t.prompt, "tg", t.generation,
                               "pl", t.sequences, "n_kv", read + written, "t_pp", reading, "speed_pp",
                               rate(read, reading), "t_tg", writing, "speed_tg", rate(written, writing), "t",
                               reading + writing, "speed", rate(read + written, reading + writing));
    bool ok = result ? (out->format == BENCH_MARKDOWN ? print_table_row(out, result, err)
                                                      : bench_print(out, result, err))
                     : CLI_FAIL(err, "out of memory");
    json_decref(result);
    return ok;
}

static bool prepare(batch_bench *b, const cli_call *call, const batched_sweeps *sweeps,
                    const sluice_model *model, sluice_error *err) {
    int32_t sequences = largest(&sweeps->sequences);
    int64_t context = MAX(most_tokens(sweeps), MAX(WARMUP_TOKENS, sweeps->least_context));
    double ignored;
    b->tokens = cli_allocate((size_t)context, sizeof *b->tokens, err);
    b->logits = cli_allocate((size_t)sequences * b->width, sizeof *b->logits, err);
    b->inputs = cli_allocate((size_t)sequences, sizeof *b->inputs, err);
    if (b->tokens && b->logits && b->inputs && cli_set_number(call->config, "context", context, err) &&
        cli_set_number(call->config, "parallel", sequences, err))
        b->engine = sluice_engine_new(model, call->config, err);
    if (b->engine)
        sluice_engine_await_weights(b->engine);
    return b->engine && (cli_given(call, "no-warmup") || feed(b, 1, WARMUP_TOKENS, 1, &ignored, err));
}

bool bench_batched(const cli_call *call, const batched_sweeps *sweeps, const sluice_model *model,
                   bench_output *out, sluice_error *err) {
    batch_bench b = {.width = sluice_model_describe(model)->logits};
    const sweep *prompts = &sweeps->prompts, *generations = &sweeps->generations,
                *sequences = &sweeps->sequences;
    bool ok = prepare(&b, call, sweeps, model, err);
    for (size_t p = 0; p < prompts->count; p++)
        for (size_t g = 0; g < generations->count; g++)
            for (size_t s = 0; ok && s < sequences->count; s++)
                ok = run_test(&b,
                              (batch_shape){prompts->values[p], generations->values[g], sequences->values[s]},
                              out, err);
    sluice_engine_free(b.engine);
    free(b.tokens);
    free(b.logits);
    free(b.inputs);
    return ok;
}
