/* sluice perplexity: llama-perplexity's estimate, and the KL divergence from logits that either saved.
 *
 * The text is cut into chunks of one context each. Every chunk starts from an empty cache, and only its
 * second half is scored, so that each prediction has something to go on. */
#include "saved_logits.h"
#include "statistics.h"

#include <stdlib.h>
#include <sys/param.h>

enum { DEFAULT_CONTEXT = 512, ROWS_AT_ONCE = 256 };
/* Saved rows have a floor. llama-perplexity leaves out what lies below this, and so must we to agree with it.
 */
#define LEAST_LOG_PROBABILITY (-16.0F)

static const sluice_option flags[] = {
    {"file", {"-f"}, "FILE", .help = "the text; it is cut into chunks of -c tokens, 512 unless given"},
    {.name = "chunks", .value = "N", .help = "score at most N chunks; -1 is all", .initial = "-1"},
    {.name = "kl-divergence", .help = "compare with saved logits, whose file also holds the text"},
    {.name = "kl-divergence-base",
     .value = "FILE",
     .help = "the saved logits, in llama-perplexity's format; with -f alone, where to save them"},
    {0},
};

typedef struct {
    sluice_model *model;
    sluice_vocab *vocab;
    sluice_engine *engine;
    size_t context, chunks, width; /* `width` is the length of a row of logits */
    int32_t *text_tokens;
    saved_logits saved;  /* has no file unless we compare */
    saved_logits saving; /* nor this, unless we save */
    float *logits;
    series loss, base_loss, divergence, same_top;
    double *divergences;
} evaluation;

static size_t likeliest(const float *row, size_t width) {
    size_t best = 0;
    float top = row[0];
    for (size_t i = 1; i < width; i++) {
        if (row[i] > top) {
            top = row[i];
            best = i;
        }
    }
    return best;
}

/* What turns these logits into log-probabilities when taken from them. */
static double log_normaliser(const float *logits, size_t width, float top) {
    double sum = 0;
    for (size_t i = 0; i < width; i++)
        sum += expf(logits[i] - top);
    return top + log(sum);
}

static bool score(evaluation *e, const float *logits, int32_t next, sluice_error *err) {
    if ((size_t)next >= e->width)
        return CLI_FAIL(err, "the text holds token %d, but the model predicts only %zu", next, e->width);
    size_t best = likeliest(logits, e->width);
    double normaliser = log_normaliser(logits, e->width, logits[best]);
    if (!isfinite(normaliser))
        return CLI_FAIL(err, "the logits are NaN or infinite; the model's weights are damaged or overflow");
    series_add(&e->loss, normaliser - logits[next]);
    if (!e->saved.file)
        return !e->saving.file || saved_logits_add(&e->saving, logits, logits[best], normaliser, err);
    if (!saved_logits_next(&e->saved, err))
        return false;
    const float *base = e->saved.log_probabilities;
    double divergence = 0;
    for (size_t i = 0; i < e->width; i++)
        if (base[i] > LEAST_LOG_PROBABILITY)
            divergence += expf(base[i]) * (base[i] - (logits[i] - normaliser));
    e->divergences[(size_t)e->divergence.count] = divergence;
    series_add(&e->divergence, divergence);
    series_add(&e->base_loss, -base[next]);
    series_add(&e->same_top, likeliest(base, e->width) == best);
    return true;
}

/* Takes the logits a few rows at a time, since half a long context of them would fill gigabytes. With -ub 1
 * the scored tokens thereby take the path that generation does. */
static bool score_chunk(evaluation *e, int32_t *tokens, sluice_error *err) {
    if (sluice_vocab_bos(e->vocab) >= 0)
        tokens[0] = sluice_vocab_bos(e->vocab);
    sluice_engine_truncate(e->engine, 0, 0);
    size_t most_rows = MIN(ROWS_AT_ONCE, (size_t)sluice_engine_describe(e->engine)->chunk);
    for (size_t position = e->context / 2, fed = 0; position < e->context - 1; fed = position) {
        size_t rows = MIN(most_rows, e->context - 1 - position);
        sluice_input input = {
            .tokens = tokens + fed, .count = position + rows - fed, .outputs = rows, .logits = e->logits};
        if (!sluice_engine_eval(e->engine, &input, 1, err))
            return false;
        for (size_t row = 0; row < rows; row++)
            if (!score(e, e->logits + row * e->width, tokens[++position], err))
                return false;
    }
    return true;
}

static bool load_text(evaluation *e, const char *path, sluice_error *err) {
    size_t length, count = 0;
    char *text = cli_read_text(path, &length, err);
    if (!text)
        return false;
    length -= length && text[length - 1] == '\n';
    bool ok = sluice_tokenize(e->vocab, text, length, SLUICE_ADD_SPECIAL, &e->text_tokens, &count, err);
    free(text);
    e->context = e->context ? e->context : DEFAULT_CONTEXT;
    e->chunks = MIN(e->chunks, count / e->context);
    if (ok && !e->chunks)
        return CLI_FAIL(err, "%s has %zu tokens, fewer than one chunk of %zu; use a longer text or lower -c",
                        path, count, e->context);
    return ok;
}

static bool load_saved(evaluation *e, const char *path, sluice_error *err) {
    if (!saved_logits_open(&e->saved, path, err))
        return false;
    if (e->saved.vocabulary != e->width)
        return CLI_FAIL(err, "%s has logits for %zu tokens and the model for %zu; it is from another model",
                        path, e->saved.vocabulary, e->width);
    if (e->context && e->context != e->saved.context)
        return CLI_FAIL(err, "%s was saved with -c %zu, not %zu; leave out -c", path, e->saved.context,
                        e->context);
    e->context = e->saved.context;
    e->chunks = MIN(e->chunks, e->saved.chunks);
    e->divergences = cli_allocate(e->chunks * scored_per_chunk(e->context), sizeof *e->divergences, err);
    return e->divergences;
}

static bool open_evaluation(evaluation *e, const cli_call *call, sluice_error *err) {
    e->model = sluice_model_open(call->config, err);
    e->vocab = e->model ? sluice_vocab_open(call->config, err) : NULL;
    if (!e->vocab)
        return false;
    e->width = (size_t)sluice_model_describe(e->model)->logits;
    const char *saved = cli_value(call, "kl-divergence-base");
    bool compares = cli_given(call, "kl-divergence");
    if (!(compares ? load_saved(e, saved, err) : load_text(e, cli_value(call, "file"), err)) ||
        !cli_set_number(call->config, "context", (int64_t)e->context, err))
        return false;
    e->engine = sluice_engine_new(e->model, call->config, err);
    if (e->engine)
        e->logits = cli_allocate(ROWS_AT_ONCE * e->width, sizeof *e->logits, err);
    e->saving = (saved_logits){saved, .context = e->context, e->width, e->chunks};
    return e->logits && (compares || !saved || saved_logits_create(&e->saving, e->text_tokens, err));
}

static bool score_chunks(evaluation *e, sluice_error *err) {
    int32_t *tokens = e->saved.file ? e->saved.tokens : e->text_tokens;
    double start = cli_seconds();
    for (size_t chunk = 1; chunk <= e->chunks; chunk++, tokens += e->context) {
        if (!score_chunk(e, tokens, err))
            return false;
        double left = (cli_seconds() - start) / (double)chunk * (double)(e->chunks - chunk);
        cli_log("chunk %zu of %zu: perplexity %.4f so far, %.0f s left", chunk, e->chunks, exp(e->loss.mean),
                left);
    }
    return true;
}

static int compare_numbers(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static double quantile(const double *sorted, size_t count, double share) {
    double place = share * (double)(count - 1);
    size_t below = (size_t)place;
    return sorted[below] + (place - (double)below) * (sorted[MIN(below + 1, count - 1)] - sorted[below]);
}

static void print_perplexity(const char *label, const series *loss, const char *sign) {
    printf("%s %.4f %s %.5f\n", label, exp(loss->mean), sign, exp(loss->mean) * series_error(loss));
}

/* The labels are llama-perplexity's, so that scripts written for it find their lines. */
static void print_results(evaluation *e) {
    if (!e->saved.file) {
        print_perplexity("Final estimate: PPL =", &e->loss, "+/-");
        return;
    }
    size_t count = (size_t)e->divergence.count;
    qsort(e->divergences, count, sizeof *e->divergences, compare_numbers);
    print_perplexity("Mean PPL(Q)   :", &e->loss, "±");
    print_perplexity("Mean PPL(base):", &e->base_loss, "±");
    printf("Mean    KLD: %10.6f ± %10.6f\n", e->divergence.mean, series_error(&e->divergence));
    printf("Maximum KLD: %10.6f\n", quantile(e->divergences, count, 1));
    printf("99.0%%   KLD: %10.6f\n", quantile(e->divergences, count, 0.99));
    printf("Median  KLD: %10.6f\n", quantile(e->divergences, count, 0.5));
    printf("Same top p: %.3f ± %.3f %%\n", 100 * e->same_top.mean, 100 * series_error(&e->same_top));
}

static bool read_flags(evaluation *e, const cli_call *call, sluice_error *err) {
    int64_t chunks = -1;
    if (!cli_integer(call, "chunks", -1, INT32_MAX, &chunks, err))
        return false;
    e->chunks = chunks < 0 ? SIZE_MAX : (size_t)chunks;
    e->context = (size_t)cli_setting_number(call->config, "context");
    bool compares = cli_given(call, "kl-divergence");
    if (!chunks || e->context == 1 || e->context == 2)
        return CLI_FAIL(err, "there is nothing to score; --chunks must be at least 1 and -c at least 3");
    if (compares && !cli_given(call, "kl-divergence-base"))
        return CLI_FAIL(err, "--kl-divergence needs --kl-divergence-base FILE, which a run with -f saves");
    return compares || cli_given(call, "file") || CLI_FAIL(err, "a text is missing; give one with -f FILE");
}

static int run(const cli_call *call, sluice_error *err) {
    evaluation e = {0};
    if (!read_flags(&e, call, err))
        return CLI_USAGE;
    bool ok = open_evaluation(&e, call, err) && score_chunks(&e, err);
    if (ok)
        print_results(&e);
    free(e.divergences);
    free(e.logits);
    saved_logits_close(&e.saved);
    if (!ok && e.saving.file)
        remove(e.saving.path);
    saved_logits_close(&e.saving);
    sluice_free(e.text_tokens);
    sluice_engine_free(e.engine);
    sluice_vocab_close(e.vocab);
    sluice_model_close(e.model);
    return cli_status(ok);
}

const cli_command perplexity_command = {
    .name = "perplexity",
    .summary = "Measure a text's perplexity, or the KL divergence from saved logits",
    .flags = flags,
    .purposes = CLI_ENGINE_PURPOSES,
    .run = run,
};
