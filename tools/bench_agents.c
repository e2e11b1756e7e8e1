/* sluice bench --agents. Every figure is taken at the client, so any server can be timed by the same code. */
#include "bench_agents.h"

#include "bench_output.h"
#include "bench_script.h"
#include "chat_client.h"
#include "server/server.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MOST_TOKENS = 1 << 20, MOST_CONVERSATIONS = 64, MOST_TURNS = 1000 };
enum { TURN_OVERHEAD = 512 }; /* tokens of the template and the tools, at most */

typedef struct {
    const cli_call *call;
    int64_t summary, story, reply, conversations, turns, tool;
    chat_endpoint endpoint;
    double tokens_per_word, bare_tokens;
    bench_output output;
} benchmark;

/* Sums over the replies of one row. */
typedef struct {
    double requests, prompt_tokens, cached_tokens, reply_tokens, waited;
    double began, decoding_began, ended;
} totals;

typedef struct {
    const benchmark *b;
    json_t *request;
    int64_t turns;
    totals sum;
    pthread_t thread;
    bool ok;
    sluice_error err;
} talker;

static void add_totals(totals *sum, const totals *more) {
    sum->began = sum->requests ? MIN(sum->began, more->began) : more->began;
    sum->decoding_began =
        sum->requests ? MIN(sum->decoding_began, more->decoding_began) : more->decoding_began;
    sum->ended = MAX(sum->ended, more->ended);
    sum->requests += more->requests;
    sum->prompt_tokens += more->prompt_tokens;
    sum->cached_tokens += more->cached_tokens;
    sum->reply_tokens += more->reply_tokens;
    sum->waited += more->waited;
}

static bool ask(const benchmark *b, const json_t *request, totals *sum, sluice_error *err) {
    timed_reply r;
    if (!request)
        return CLI_FAIL(err, "out of memory");
    if (!chat_client_ask(&b->endpoint, request, &r, err))
        return false;
    add_totals(sum, &(totals){1, r.prompt_tokens, r.cached_tokens, r.reply_tokens, r.first_token - r.sent,
                              r.sent, r.first_token, r.ended});
    return true;
}

static json_t *open_script(const benchmark *b, script_kind kind, int64_t words, int64_t reply) {
    return script_open(kind, cli_value(b->call, "url-model"), words, reply);
}

static int64_t words_for(const benchmark *b, double tokens) {
    return llround(MAX(tokens, 0) / b->tokens_per_word);
}

static bool take_turn(const benchmark *b, json_t *request, totals *sum, sluice_error *err) {
    return (script_continue(request, words_for(b, (double)b->tool)) || CLI_FAIL(err, "out of memory")) &&
           ask(b, request, sum, err);
}

/* Two short requests show how the server's tokenizer takes the filler. They also warm it up. */
static bool calibrate(benchmark *b, sluice_error *err) {
    totals bare = {0}, filled = {0};
    json_t *first = open_script(b, SCRIPT_SUMMARY, 0, 2),
           *second = open_script(b, SCRIPT_SUMMARY, SCRIPT_ROUND, 2);
    bool ok = ask(b, first, &bare, err) && ask(b, second, &filled, err);
    json_decref(first);
    json_decref(second);
    b->bare_tokens = bare.prompt_tokens;
    b->tokens_per_word = (filled.prompt_tokens - bare.prompt_tokens) / SCRIPT_ROUND;
    return ok && (b->tokens_per_word >= 0.5 || CLI_FAIL(err, "the server does not count a prompt's tokens"));
}

static void print_row(const bench_output *out, const json_t *row) {
    if (!out->printed)
        puts("| test         | requests |  prompt |  cached |   reply | first token, s | prompt t/s | decode "
             "t/s |"
             "  seconds |\n"
             "| ------------ | -------: | ------: | ------: | ------: | -------------: | ---------: | "
             "---------: |"
             " -------: |");
    printf("| %-12s | %8.0f | %7.0f | %7.0f | %7.0f | %14.3f | %10.2f | %10.2f | %8.2f |\n",
           cli_text(row, "test"), cli_number(row, "n_requests"), cli_number(row, "n_prompt"),
           cli_number(row, "n_cached"), cli_number(row, "n_gen"), cli_number(row, "first_token_s"),
           cli_number(row, "prompt_ts"), cli_number(row, "decode_ts"), cli_number(row, "total_s"));
}

static bool report(benchmark *b, json_t *name, const totals *t, sluice_error *err) {
    double decoding = t->ended - t->decoding_began;
    json_t *row = json_pack("{so sI sI sI sI sf sf sf sf}", "test", name, "n_requests", llround(t->requests),
                            "n_prompt", llround(t->prompt_tokens), "n_cached", llround(t->cached_tokens),
                            "n_gen", llround(t->reply_tokens), "first_token_s", t->waited / t->requests,
                            "prompt_ts", (t->prompt_tokens - t->cached_tokens) / t->waited, "decode_ts",
                            decoding > 0 ? (t->reply_tokens - t->requests) / decoding : 0, "total_s",
                            t->ended - t->began);
    bool ok = row || CLI_FAIL(err, "out of memory");
    if (ok && b->output.format == BENCH_MARKDOWN) {
        print_row(&b->output, row);
        b->output.printed++;
        ok = cli_flush(err);
    } else if (ok) {
        ok = bench_print(&b->output, row, err);
    }
    json_decref(row);
    return ok;
}

static bool time_summary(benchmark *b, sluice_error *err) {
    totals cold = {0}, warm = {0};
    json_t *request =
        open_script(b, SCRIPT_SUMMARY, words_for(b, (double)b->summary - b->bare_tokens), b->reply);
    bool ok = ask(b, request, &cold, err) && report(b, json_string("summary cold"), &cold, err) &&
              take_turn(b, request, &warm, err) && report(b, json_string("summary warm"), &warm, err);
    json_decref(request);
    return ok;
}

static void *talk(void *user) {
    talker *t = user;
    t->ok = ask(t->b, t->request, &t->sum, &t->err);
    for (int64_t turn = 1; t->ok && turn < t->turns; turn++)
        t->ok = take_turn(t->b, t->request, &t->sum, &t->err);
    return NULL;
}

/* Runs the talkers at once, each with replies of this length, and adds up their figures. */
static bool talk_together(talker *talkers, int64_t count, int64_t reply, totals *sum, sluice_error *err) {
    bool ok = true;
    int64_t started = 0;
    for (; ok && started < count; started += ok) {
        talker *t = &talkers[started];
        t->sum = (totals){0};
        ok = (!json_object_set_new(t->request, "max_tokens", json_integer(reply)) ||
              CLI_FAIL(err, "out of memory")) &&
             (!pthread_create(&t->thread, NULL, talk, t) || CLI_FAIL(err, "cannot start a thread"));
    }
    for (int64_t i = 0; i < started; i++) {
        pthread_join(talkers[i].thread, NULL);
        ok = ok && (talkers[i].ok || CLI_FAIL(err, "%s", talkers[i].err.message));
        add_totals(sum, &talkers[i].sum);
    }
    return ok;
}

/* Stories time decoding, so their prompts are read beforehand. Otherwise the first to start would count the
 * time that the others' prompts take. */
static bool time_together(benchmark *b, const char *name, script_kind kind, int64_t count, int64_t reply,
                          sluice_error *err) {
    bool is_agent = kind == SCRIPT_AGENT;
    talker *talkers = cli_allocate((size_t)count, sizeof *talkers, err);
    for (int64_t i = 0; talkers && i < count; i++)
        talkers[i] =
            (talker){.b = b,
                     .request = open_script(b, kind, is_agent ? words_for(b, (double)b->tool) : 0, reply),
                     .turns = is_agent ? b->turns : 1};
    totals untimed = {0}, sum = {0};
    bool ok = talkers && (is_agent || talk_together(talkers, count, 1, &untimed, err)) &&
              talk_together(talkers, count, reply, &sum, err);
    for (int64_t i = 0; talkers && i < count; i++)
        json_decref(talkers[i].request);
    free(talkers);
    return ok && report(b, json_sprintf("%s x%d", name, (int)count), &sum, err);
}

static bool run_tests(benchmark *b, sluice_error *err) {
    return calibrate(b, err) && (!b->summary || time_summary(b, err)) &&
           (!b->story || time_together(b, "story", SCRIPT_STORY, 1, b->story, err)) &&
           time_together(b, "short", SCRIPT_STORY, 1, b->reply, err) &&
           (b->conversations == 1 ||
            time_together(b, "short", SCRIPT_STORY, b->conversations, b->reply, err)) &&
           (!b->turns || time_together(b, "agents", SCRIPT_AGENT, b->conversations, b->reply, err));
}

static bool pass_on(const cli_call *call, const char *name, sluice_error *err) {
    return !cli_given(call, name) || sluice_config_set(call->config, name, cli_value(call, name), err) ||
           CLI_FAIL(err, "--%s: %s", name, err->message);
}

/* A server on a free port of loopback, which neither reads nor fills the user's store. */
static bool configure_server(benchmark *b, sluice_error *err) {
    sluice_config *config = b->call->config;
    int64_t agent = MAX(b->turns, 1) * (b->tool + TURN_OVERHEAD) + b->reply;
    int64_t context = MAX(MAX(b->summary + b->reply, b->story) + 2 * TURN_OVERHEAD, b->conversations * agent);
    b->endpoint.key = "bench"; /* in place of any in the --config file */
    return pass_on(b->call, "threads", err) && pass_on(b->call, "chunk", err) &&
           sluice_config_set(config, "host", "127.0.0.1", err) && cli_set_number(config, "port", 0, err) &&
           sluice_config_set(config, "api-key", b->endpoint.key, err) &&
           sluice_config_set(config, "no-store", "on", err) && cli_set_number(config, "predict", -1, err) &&
           (cli_setting_number(config, "context") || cli_set_number(config, "context", context, err));
}

bool bench_agents_asked(const cli_call *call) {
    static const sluice_option flags[] = {BENCH_AGENTS_FLAGS};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
        if (cli_given(call, flags[i].name))
            return true;
    return false;
}

static bool read_flags(benchmark *b, sluice_error *err) {
    static const char *const others[] = {"n-prompt", "n-gen", "n-depth", "repetitions", "profile", "batched"};
    const cli_call *call = b->call;
    if (!cli_given(call, "agents"))
        return CLI_FAIL(err, "these flags need --agents; see `sluice bench --help`");
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (cli_given(call, others[i]))
            return CLI_FAIL(err,
                            "--%s means nothing with --agents, whose sizes are --summary-tokens and the like",
                            others[i]);
    b->endpoint = (chat_endpoint){cli_value(call, "url"), cli_value(call, "api-key")};
    int format = cli_choice(call, "output", err);
    b->output.format = (bench_format)MAX(format, 0);
    return format >= 0 && cli_integer(call, "summary-tokens", 0, MOST_TOKENS, &b->summary, err) &&
           cli_integer(call, "story-tokens", 0, MOST_TOKENS, &b->story, err) &&
           cli_integer(call, "reply-tokens", 2, MOST_TOKENS, &b->reply, err) &&
           cli_integer(call, "conversations", 1, MOST_CONVERSATIONS, &b->conversations, err) &&
           cli_integer(call, "turns", 0, MOST_TURNS, &b->turns, err) &&
           cli_integer(call, "tool-tokens", 0, MOST_TOKENS, &b->tool, err) &&
           (b->endpoint.url || configure_server(b, err));
}

int bench_agents(const cli_call *call, sluice_error *err) {
    benchmark b = {.call = call};
    if (!read_flags(&b, err))
        return CLI_USAGE;
    if (!chat_client_start(err))
        return CLI_FAILURE;
    if (!cli_given(call, "verbose")) /* or each cold prompt would put a line into the table */
        cli_log_only_warnings();
    server_options options = {.logs_requests = cli_given(call, "verbose")};
    server *own = b.endpoint.url ? NULL : server_start(call->config, options, err);
    if (own)
        b.endpoint.url = server_url(own);
    bool ok = b.endpoint.url && run_tests(&b, err);
    bench_finish(&b.output);
    server_stop(own);
    chat_client_end();
    return cli_status(ok);
}
