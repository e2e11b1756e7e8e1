/* Reaches grammars, turns and the reply parser for the tests.
 *
 *   probe-reply MODEL [TEMPLATE]   answers each line of JSON with one, which may be {"error"}
 *
 * A job has a "gbnf", a "schema" or a "turn", and any of these:
 *   "follow"    texts or token lists; each gets how far the grammar goes along, and whether it may end there
 *   "masks"     whether to mask at every token while following, and check the mask against matcher_allows
 *   "walks"     how many random ways to take through the grammar, with "weights" for the tokens
 *   "replies"   texts or token lists to parse, with "stops" */
#include "base/error.h"
#include "text/grammar/matcher.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LONGEST_WALK = 3000, MOST_STOPS = 16 };

typedef struct {
    sluice_vocab *vocab;
    sluice_chat *chat;
    token_trie *trie;
    int32_t size, ender;
    float *logits;
    unsigned short seed[3];
    const json_t *job;
    const sluice_grammar *grammar;
    const sluice_reply_form *form;
    sluice_error err;
} probe;

static const json_t *field(const probe *p, const char *name) {
    return json_object_get(p->job, name);
}

static double seconds_since(clock_t start) {
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

static int32_t token_in(const json_t *list, size_t index) {
    return (int32_t)json_integer_value(json_array_get(list, index));
}

static json_t *list_of(const int32_t *numbers, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(numbers[i]));
    return list;
}

static json_t *tokens_of(probe *p, json_t *given) {
    if (!json_is_string(given))
        return json_incref(given);
    int32_t *tokens;
    size_t count;
    if (!sluice_tokenize(p->vocab, json_string_value(given), json_string_length(given), SLUICE_PARSE_SPECIAL,
                         &tokens, &count, &p->err))
        return NULL;
    json_t *list = list_of(tokens, count);
    free(tokens);
    return list;
}

/* Masks a row of zeros that is longer than the vocabulary, and compares every `stride`th token. */
static bool mask(probe *p, matcher *m, int32_t stride, double *seconds) {
    for (int32_t token = 0; token <= p->size; token++)
        p->logits[token] = 0;
    clock_t start = clock();
    if (!matcher_mask(m, p->logits, (size_t)p->size + 1, &p->err))
        return false;
    *seconds += seconds_since(start);
    for (int32_t token = (int32_t)(nrand48(p->seed) % stride); token <= p->size; token += stride)
        if (matcher_allows(m, token) != (p->logits[token] == 0) &&
            !sluice_token_ends_generation(p->vocab, token))
            return FAIL(&p->err, "the mask and matcher_allows differ on token %d", token);
    return true;
}

static json_t *follow(probe *p, json_t *tokens) {
    clock_t start = clock();
    matcher *m = matcher_new(p->grammar, p->trie, &p->err);
    bool ok = m;
    double masking = 0;
    size_t taken = 0;
    for (; ok && taken < json_array_size(tokens) && matcher_allows(m, token_in(tokens, taken)); taken++)
        ok = (!json_is_true(field(p, "masks")) || mask(p, m, p->size / 1000 + 1, &masking)) &&
             matcher_accept(m, token_in(tokens, taken), &p->err);
    double seconds = seconds_since(start), last = 0;
    bool whole = ok && taken == json_array_size(tokens) && matcher_allows(m, p->ender);
    ok = ok && (whole || mask(p, m, p->size, &last));
    matcher_free(m);
    return ok ? json_pack("{s:I, s:b, s:f, s:f}", "taken", (json_int_t)taken, "whole", whole, "seconds",
                          seconds, "masking", masking)
              : NULL;
}

static int32_t pick(probe *p) {
    const json_t *weights = field(p, "weights");
    int32_t chosen = p->ender;
    double total = 0;
    for (int32_t token = 0; token < p->size; token++) {
        double weight = p->logits[token] == 0 ? json_number_value(json_array_get(weights, token)) : 0;
        total += weight;
        if (weight > 0 && erand48(p->seed) * total < weight)
            chosen = token;
    }
    return chosen;
}

/* The tokens, with the one that ends generation if the walk came so far. */
static json_t *walk(probe *p) {
    matcher *m = matcher_new(p->grammar, p->trie, &p->err);
    int32_t tokens[LONGEST_WALK];
    size_t count = 0;
    double ignored = 0;
    bool ok = m;
    while (ok && count < LONGEST_WALK &&
           !(count && sluice_token_ends_generation(p->vocab, tokens[count - 1]))) {
        ok = mask(p, m, 16, &ignored);
        tokens[count] = pick(p);
        ok = ok &&
             (matcher_allows(m, tokens[count]) || FAIL(&p->err, "a dead end after %zu tokens", count)) &&
             matcher_accept(m, tokens[count++], &p->err);
    }
    matcher_free(m);
    return ok ? list_of(tokens, count) : NULL;
}

/* Each piece is its kind, its text and how many tokens had been fed. */
static json_t *parse(probe *p, json_t *tokens) {
    static const char *const kinds[] = {"text", "reasoning", "call", "arguments"};
    const char *stops[MOST_STOPS];
    size_t stop_count = MIN(json_array_size(field(p, "stops")), MOST_STOPS), count = json_array_size(tokens);
    for (size_t i = 0; i < stop_count; i++)
        stops[i] = json_string_value(json_array_get(field(p, "stops"), i));
    clock_t start = clock();
    sluice_parser *parser = sluice_parser_new(p->vocab, p->form, stops, stop_count, &p->err);
    json_t *pieces = json_array();
    bool ok = parser;
    for (size_t i = 0; ok && i <= count; i++) {
        ok = i < count ? sluice_parser_feed(parser, token_in(tokens, i), &p->err)
                       : sluice_parser_finish(parser, &p->err);
        for (sluice_piece piece; ok && sluice_parser_next(parser, &piece);)
            ok = (piece.length &&
                  !json_array_append_new(pieces, json_pack("[s s% I]", kinds[piece.kind], piece.text,
                                                           piece.length, (json_int_t)i + 1))) ||
                 FAIL(&p->err, "a piece is empty or not UTF-8");
    }
    json_t *result =
        ok ? json_pack("{s:O, s:i, s:b, s:f}", "pieces", pieces, "stopped", sluice_parser_stopped(parser),
                       "cut", sluice_parser_cut_call(parser), "seconds", seconds_since(start))
           : NULL;
    json_decref(pieces);
    sluice_parser_free(parser);
    return result;
}

static bool answer_each(probe *p, const char *name, json_t *(*answer)(probe *p, json_t *tokens),
                        json_t *result) {
    json_t *answers = json_array();
    bool ok = !json_object_set_new(result, name, answers);
    for (size_t i = 0; ok && i < json_array_size(field(p, name)); i++) {
        json_t *tokens = tokens_of(p, json_array_get(field(p, name), i));
        ok = tokens && !json_array_append_new(answers, answer(p, tokens));
        json_decref(tokens);
    }
    return ok;
}

static bool make_turn(probe *p, sluice_turn *turn, json_t *result) {
    const json_t *choice = field(p, "tool_choice");
    sluice_turn_request request = {json_string_value(field(p, "turn")),
                                   json_string_length(field(p, "turn")),
                                   (sluice_tool_choice)json_integer_value(choice),
                                   json_string_value(field(p, "tool_name")),
                                   json_is_true(field(p, "one_call")),
                                   json_string_value(field(p, "schema"))};
    clock_t start = clock();
    if (!(p->chat || FAIL(&p->err, "a turn needs a template")) ||
        !sluice_chat_turn(p->chat, &request, turn, &p->err))
        return false;
    double seconds = seconds_since(start);
    size_t length;
    char *text = sluice_chat_turn_text(p->chat, &request, &length, &p->err);
    bool ok =
        text && !json_object_update_new(
                    result, json_pack("{s:s%, s:o, s:o, s:b, s:f}", "text", text, length, "tokens",
                                      list_of(turn->tokens, turn->count), "starts",
                                      list_of((const int32_t *)turn->message_starts, turn->message_count),
                                      "constrained", turn->grammar != NULL, "seconds", seconds));
    free(text);
    return ok;
}

static bool make_grammar(probe *p, sluice_turn *turn, json_t *result) {
    const json_t *gbnf = field(p, "gbnf"), *source = gbnf ? gbnf : field(p, "schema");
    if (!source)
        return true;
    clock_t start = clock();
    turn->grammar = (gbnf ? sluice_grammar_from_gbnf : sluice_grammar_from_schema)(
        json_string_value(source), json_string_length(source), &p->err);
    return turn->grammar && !json_object_set_new(result, "seconds", json_real(seconds_since(start)));
}

static json_t *answer(probe *p) {
    sluice_turn turn = {0};
    json_t *walks = json_array(), *result = json_pack("{s:o}", "walks", walks);
    bool ok = (field(p, "turn") ? make_turn : make_grammar)(p, &turn, result);
    p->grammar = turn.grammar;
    p->form = turn.form;
    ok = ok && (!p->grammar || answer_each(p, "follow", follow, result)) &&
         answer_each(p, "replies", parse, result);
    for (json_int_t i = 0; ok && p->grammar && i < json_integer_value(field(p, "walks")); i++)
        ok = !json_array_append_new(walks, walk(p));
    sluice_turn_free(&turn);
    if (ok)
        return result;
    json_decref(result);
    return json_pack("{s:s}", "error", p->err.message);
}

static bool answer_lines(probe *p) {
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;
    while (ok && getline(&line, &capacity, stdin) > 0) {
        json_t *job = json_loads(line, JSON_ALLOW_NUL, NULL);
        p->job = job;
        json_t *result = job ? answer(p) : NULL;
        ok = result && !json_dumpf(result, stdout, JSON_COMPACT) && putchar('\n') != EOF;
        json_decref(result);
        json_decref(job);
    }
    free(line);
    return ok || FAIL(&p->err, "a job or its answer is not JSON");
}

static bool start(probe *p, sluice_config *config, const char *model, const char *template) {
    if (!sluice_config_set(config, "model", model, &p->err) ||
        !(p->vocab = sluice_vocab_open(config, &p->err)))
        return false;
    if (template && !(sluice_config_set(config, "chat-template-file", template, &p->err) &&
                      (p->chat = sluice_chat_new(p->vocab, config, &p->err))))
        return false;
    p->size = sluice_vocab_size(p->vocab);
    while (p->ender < p->size && !sluice_token_ends_generation(p->vocab, p->ender))
        p->ender++;
    p->logits = allocate((size_t)p->size + 1, sizeof *p->logits, &p->err);
    return p->logits && (p->trie = token_trie_new(p->vocab, &p->err));
}

int main(int argc, char **argv) {
    probe p = {.err = {"wrong arguments"}};
    sluice_config *config = argc > 1 ? sluice_config_new(&p.err) : NULL;
    bool ok = config && start(&p, config, argv[1], argv[2]) && answer_lines(&p);
    if (!ok)
        fprintf(stderr, "%s\n", p.err.message);
    free(p.logits);
    token_trie_free(p.trie);
    sluice_chat_free(p.chat);
    sluice_vocab_close(p.vocab);
    sluice_config_free(config);
    return !ok;
}
