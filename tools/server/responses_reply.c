/* OpenAI's Responses: the reply. Each part is an output item, and `counter` numbers the events. */
#include "generation.h"

typedef struct {
    const char *item_type, *id_prefix;
    const char *content_type; /* of the one content part; NULL for a call */
    const char *stem;         /* of the names of the events that carry its text */
    const char *key;          /* under which that text stands */
} item_kind;

static const item_kind message = {"message", "msg_", "output_text", "output_text", "text"};
static const item_kind reasoning = {"reasoning", "rs_", "reasoning_text", "reasoning_text", "text"};
static const item_kind function_call = {"function_call", "fc_", NULL, "function_call_arguments", "arguments"};
static const item_kind custom_call = {"custom_tool_call", "ctc_", NULL, "custom_tool_call_input", "input"};

/* NULL if the model made the tool up. */
static const json_t *tool_of(const generation *g, const part *p) {
    return field(g->notes, json_string_value(p->name));
}

static const item_kind *kind_of(const generation *g, const part *p) {
    if (p->kind != SLUICE_PIECE_CALL)
        return p->kind == SLUICE_PIECE_TEXT ? &message : &reasoning;
    return json_is_true(field(tool_of(g, p), "custom")) ? &custom_call : &function_call;
}

static json_t *item_text(generation *g, const part *p) {
    json_t *arguments = kind_of(g, p) == &custom_call ? parse_arguments(g, p) : NULL;
    json_t *input = field(arguments, "input"),
           *text = json_is_string(input) ? json_incref(input) : part_text(p);
    json_decref(arguments);
    return text;
}

static json_t *describe_content(generation *g, const part *p) {
    json_t *content = json_pack("{ss so}", "type", kind_of(g, p)->content_type, "text", part_text(p));
    if (p->kind == SLUICE_PIECE_TEXT) {
        put(g->x, content, "annotations", json_array());
        put(g->x, content, "logprobs", json_array());
    }
    return content;
}

static json_t *describe_item(generation *g, const part *p, bool is_done) {
    const item_kind *kind = kind_of(g, p);
    bool is_cut = p->index + 1 == g->part_count && (g->was_cut || g->x->status);
    const char *status = !is_done ? "in_progress" : is_cut ? "incomplete" : "completed";
    json_t *item =
        json_pack("{ss ss+ ss}", "type", kind->item_type, "id", kind->id_prefix, p->id, "status", status);
    json_t *more;
    if (kind->content_type) {
        more = json_pack("{so ss*}", "content",
                         is_done ? json_pack("[o]", describe_content(g, p)) : json_array(), "role",
                         kind == &message ? "assistant" : NULL);
        if (kind != &message)
            put(g->x, more, "summary", json_array());
    } else {
        const json_t *tool = tool_of(g, p);
        more = json_pack("{ss+ sO sO* so}", "call_id", "call_", p->id, "name",
                         tool ? field(tool, "name") : p->name, "namespace", field(tool, "namespace"),
                         kind->key, item_text(g, p));
    }
    had_memory(g->x, !json_object_update_new(item, more));
    return item;
}

static json_t *describe_usage(const generation *g) {
    int input = (int)g->request.count, output = (int)g->token_count;
    return json_pack("{si s{si si} si s{si} si}", "input_tokens", input, "input_tokens_details",
                     "cached_tokens", g->event.prompt_reused, "cache_write_tokens", 0, "output_tokens",
                     output, "output_tokens_details", "reasoning_tokens", (int)g->reasoning_tokens,
                     "total_tokens", input + output);
}

static json_t *describe_error(const exchange *x) {
    return json_pack("{ss so}", "code", x->code ? x->code : "server_error", "message", refusal_message(x));
}

/* A response repeats these settings of its request, or else gives their defaults. */
static json_t *with_settings(generation *g, json_t *response) {
    const sluice_sampling *sampling = &g->request.sampling;
    json_t *settings = json_pack("{s[] ss sb sn s{} sf sf sn s{s{ss}} sn}", "tools", "tool_choice", "auto",
                                 "parallel_tool_calls", true, "instructions", "metadata", "temperature",
                                 sampling->temperature, "top_p", sampling->top_p, "max_output_tokens", "text",
                                 "format", "type", "text", "reasoning");
    had_memory(g->x, settings);
    const char *key;
    json_t *fallback;
    json_object_foreach(settings, key, fallback) {
        json_t *given = field(g->x->body, key);
        put(g->x, response, key, json_incref(given ? given : fallback));
    }
    json_decref(settings);
    return response;
}

static json_t *describe_response(generation *g) {
    exchange *x = g->x;
    bool has_failed = g->is_over && x->status;
    const char *status = !g->is_over  ? "in_progress"
                         : has_failed ? "failed"
                         : g->was_cut ? "incomplete"
                                      : "completed";
    json_t *output = json_array();
    for (size_t i = 0; g->is_over && i < g->part_count; i++)
        push(x, output, describe_item(g, part_at(g, i), true));
    json_t *response =
        json_pack("{ss+ ss sI ss sO so so so so sb}", "id", "resp_", g->id, "object", "response",
                  "created_at", g->created, "status", status, "model", x->server->name, "output", output,
                  "error", has_failed ? describe_error(x) : json_null(), "incomplete_details",
                  g->was_cut ? json_pack("{ss}", "reason", "max_output_tokens") : json_null(), "usage",
                  g->is_over && !has_failed ? describe_usage(g) : json_null(), "store", false);
    return with_settings(g, response);
}

/* The event is named response.STEM.STEP, or response.STEP. */
static json_t *make_event(generation *g, const char *stem, const char *step, const char *key, json_t *value) {
    return json_pack("{ss+++ sI so}", "type", "response.", stem, *stem ? "." : "", step, "sequence_number",
                     (json_int_t)g->counter++, key, value);
}

static void send_response(generation *g, const char *step) {
    send_event(g->x, make_event(g, "", step, "response", describe_response(g)));
}

static void send_item(generation *g, const part *p, bool is_done) {
    json_t *event =
        make_event(g, "output_item", is_done ? "done" : "added", "item", describe_item(g, p, is_done));
    put(g->x, event, "output_index", json_integer((json_int_t)p->index));
    send_event(g->x, event);
}

static void send_within_item(generation *g, const part *p, json_t *event) {
    const item_kind *kind = kind_of(g, p);
    put(g->x, event, "item_id", json_pack("s+", kind->id_prefix, p->id));
    put(g->x, event, "output_index", json_integer((json_int_t)p->index));
    if (kind->content_type)
        put(g->x, event, "content_index", json_integer(0));
    if (kind == &message && !field(event, "part"))
        put(g->x, event, "logprobs", json_array());
    send_event(g->x, event);
}

static void heartbeat(generation *g) {
    send_response(g, "in_progress");
}

static void open_stream(generation *g) {
    send_response(g, "created");
    heartbeat(g);
}

static void begin_part(generation *g, const part *p) {
    send_item(g, p, false);
    if (kind_of(g, p)->content_type)
        send_within_item(g, p, make_event(g, "content_part", "added", "part", describe_content(g, p)));
}

static void send_delta(generation *g, const part *p, json_t *delta) {
    send_within_item(g, p, make_event(g, kind_of(g, p)->stem, "delta", "delta", delta));
}

/* A custom tool's input is known only once the JSON around it is whole. */
static void extend_part(generation *g, const part *p, const char *text, size_t length) {
    if (kind_of(g, p) != &custom_call)
        send_delta(g, p, json_stringn(text, length));
}

static void end_part(generation *g, const part *p) {
    const item_kind *kind = kind_of(g, p);
    if (kind == &custom_call)
        send_delta(g, p, item_text(g, p));
    send_within_item(g, p, make_event(g, kind->stem, "done", kind->key, item_text(g, p)));
    if (kind->content_type)
        send_within_item(g, p, make_event(g, "content_part", "done", "part", describe_content(g, p)));
    send_item(g, p, true);
}

/* Also for a reply that was cut short: without this event, clients throw it away and ask again. */
static void close_stream(generation *g) {
    send_response(g, "completed");
}

static void fail_stream(generation *g) {
    send_response(g, "failed");
}

const dialect responses_dialect = {.whole = describe_response,
                                   .open = open_stream,
                                   .heartbeat = heartbeat,
                                   .begin_part = begin_part,
                                   .extend_part = extend_part,
                                   .end_part = end_part,
                                   .close = close_stream,
                                   .fail = fail_stream,
                                   .streams_overflow = true};
