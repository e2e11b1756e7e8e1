/* A request's settings: sampling, limits, stop strings, biases and grammars. Every dialect takes all of them,
 * as llama-server's do. */
#include "generation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MOST_BIAS 1e9

static void read_sampling(exchange *x, sluice_sampling *s) {
    const json_t *body = x->body;
    s->temperature = (float)field_number(x, body, "temperature", -1, 1000, s->temperature);
    s->top_k = (int32_t)field_integer(x, body, "top_k", -1, INT32_MAX, s->top_k);
    s->top_p = (float)field_number(x, body, "top_p", 0, 1, s->top_p);
    s->min_p = (float)field_number(x, body, "min_p", 0, 1, s->min_p);
    s->repeat_penalty = (float)field_number(x, body, "repeat_penalty", 0.001, 1000, s->repeat_penalty);
    s->presence_penalty = (float)field_number(x, body, "presence_penalty", -1000, 1000, s->presence_penalty);
    s->frequency_penalty =
        (float)field_number(x, body, "frequency_penalty", -1000, 1000, s->frequency_penalty);
    s->repeat_last_n = (int32_t)field_integer(x, body, "repeat_last_n", -1, INT32_MAX, s->repeat_last_n);
    int64_t seed = field_integer(x, body, "seed", INT64_MIN, INT64_MAX, s->seed);
    /* llama.cpp's clients also write -1 without its sign. */
    s->seed = seed == -1 || seed == UINT32_MAX ? -1 : seed & INT64_MAX;
}

void read_reply_limit(generation *g, const char *key) {
    int64_t asked = field_integer(g->x, g->x->body, key, -2, INT64_MAX, -1);
    int32_t *most = &g->request.most_tokens;
    if (asked >= 0)
        *most = (int32_t)MIN(asked, *most < 0 ? g->x->server->context : *most);
}

static void add_stop(generation *g, const char *key, const json_t *stop) {
    const char *text = json_string_value(stop);
    size_t length = json_string_length(stop);
    if (!text || length > MOST_STOP_BYTES || strlen(text) != length || g->stop_count == MOST_STOPS)
        REFUSE(g->x, "'%s' must be at most %d strings of up to %d bytes, without NUL", key, MOST_STOPS,
               MOST_STOP_BYTES);
    else if (length)
        g->stops[g->stop_count++] = text;
}

void read_stops(generation *g, const char *key) {
    const json_t *stops = field(g->x->body, key);
    if (stops && !json_is_array(stops))
        add_stop(g, key, stops);
    for (size_t i = 0; i < json_array_size(stops); i++)
        add_stop(g, key, json_array_get(stops, i));
}

/* `target` is a token id, or a text that stands for each of its tokens. A bias of false bans them. */
static void add_bias(generation *g, const json_t *target, const json_t *bias) {
    exchange *x = g->x;
    if (!json_is_false(bias) && !(json_is_number(bias) && fabs(json_number_value(bias)) <= MOST_BIAS))
        REFUSE(x, "each bias in 'logit_bias' must be false, or a number from %g to %g", -MOST_BIAS,
               MOST_BIAS);
    if (x->status)
        return;
    bytes tokens = {0};
    if (json_is_string(target))
        add_tokens_of(x, &tokens, target, 0);
    else
        add_token(x, &tokens, target);
    for (size_t i = 0; !x->status && i < count_tokens(&tokens); i++) {
        sluice_token_value entry = {tokens_in(&tokens)[i],
                                    json_is_false(bias) ? -INFINITY : (float)json_number_value(bias)};
        if (add_bytes(x, &g->biases, &entry, sizeof entry) && g->biases.length > MOST_BIASES * sizeof entry)
            REFUSE(x, "'logit_bias' names more than the limit of %d tokens", MOST_BIASES);
    }
    free(tokens.data);
}

/* OpenAI's form is {"id": bias}, and llama-server's is [[id, bias]]. */
static void read_biases(generation *g) {
    json_t *biases = field(g->x->body, "logit_bias"), *value;
    if (biases && !json_is_array(biases) && !json_is_object(biases))
        REFUSE(g->x, "'logit_bias' must be an object, or an array of pairs");
    size_t i;
    json_array_foreach(biases, i, value) {
        add_bias(g, json_array_get(value, 0), json_array_get(value, 1));
    }
    const char *key;
    json_object_foreach(biases, key, value) {
        char *end;
        json_int_t id = strtoll(key, &end, 10);
        json_t *target = *key && !*end ? json_integer(id) : json_string(key);
        if (had_memory(g->x, target))
            add_bias(g, target, value);
        json_decref(target);
    }
}

static void read_grammar(generation *g) {
    const json_t *text = field_of(g->x, g->x->body, "grammar", JSON_STRING);
    if (!json_string_length(text) || g->x->status)
        return;
    sluice_error err;
    g->grammar = sluice_grammar_from_gbnf(json_string_value(text), json_string_length(text), &err);
    if (!g->grammar)
        refuse_for(g->x, "'grammar': ", &err);
}

void read_settings(generation *g) {
    exchange *x = g->x;
    sluice_request *request = &g->request;
    g->streams = field_switch(x, x->body, "stream", false);
    g->wants_progress =
        g->streams && g->dialect->has_news && field_switch(x, x->body, "return_progress", false);
    g->wants_timings =
        g->streams && g->dialect->has_news && field_switch(x, x->body, "timings_per_token", false);
    request->sampling = sluice_service_sampling(x->server->service);
    read_sampling(x, &request->sampling);
    request->most_tokens = MAX(cli_setting_number(x->server->config, "predict"), -1);
    read_reply_limit(g, "max_tokens");
    read_reply_limit(g, "n_predict");
    request->logprobs = -1;
    request->ignore_end = field_switch(x, x->body, "ignore_eos", false);
    request->no_reuse = !field_switch(x, x->body, "cache_prompt", true);
    if (field_integer(x, x->body, "n", 1, INT64_MAX, 1) > 1)
        REFUSE(x, "'n' must be 1; send a request for each reply, and they will share the prompt");
    read_stops(g, "stop");
    read_biases(g);
    read_grammar(g);
}

json_t *read_schema(exchange *x, const json_t *format) {
    const json_t *inner = field_of(x, format, "json_schema", JSON_OBJECT);
    json_t *schema = field(inner ? inner : format, "schema");
    if (!format || field_is(format, "type", "text") || !field(format, "type"))
        schema = field(x->body, "json_schema");
    else if (!field_is(format, "type", "json_schema") && !field_is(format, "type", "json_object"))
        REFUSE(x, "the format's 'type' must be text, json_object or json_schema");
    else if (!schema) {
        schema = json_pack("{ss}", "type", "object");
        had_memory(x, schema);
        return schema;
    }
    if (schema && x->generation && x->generation->grammar)
        REFUSE(x, "'grammar' and a JSON schema both give the form of the reply; keep one");
    return json_incref(schema);
}

void constrain_to_schema(generation *g, json_t *schema) {
    if (!schema)
        return;
    bytes text = {0};
    sluice_error err;
    add_json(g->x, &text, schema);
    if (!g->x->status && !(g->grammar = sluice_grammar_from_schema(text.data, text.length, &err)))
        refuse_for(g->x, "the JSON schema: ", &err);
    free(text.data);
}
