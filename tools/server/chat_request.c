/* OpenAI's chat completions: the request. */
#include "conversation.h"
#include "routes.h"

static void read_message(conversation *c, const json_t *message) {
    exchange *x = c->x;
    const json_t *content = field(message, "content");
    if (field_is(message, "role", "tool") || field_is(message, "role", "function")) {
        add_result(c, field_of(x, message, "tool_call_id", JSON_STRING), content);
    } else {
        begin_message(c, cli_text(message, "role"));
        add_content(c, content);
    }
    if (field_of(x, message, "name", JSON_STRING))
        put(x, c->message, "name", json_incref(field(message, "name")));
    const json_t *reasoning = field(message, "reasoning_content");
    add_reasoning(c, json_string_length(reasoning) ? reasoning : field(message, "reasoning"));
    const json_t *calls = field_of(x, message, "tool_calls", JSON_ARRAY), *call;
    size_t i;
    json_array_foreach(calls, i, call) {
        const json_t *function = field_needed(x, call, "function", JSON_OBJECT);
        add_call(c, field_of(x, call, "id", JSON_STRING), field_needed(x, function, "name", JSON_STRING),
                 field(function, "arguments"));
    }
}

static conversation read_conversation(exchange *x) {
    conversation c = conversation_open(x);
    const json_t *messages = field_needed(x, x->body, "messages", JSON_ARRAY), *item;
    size_t i;
    json_array_foreach(messages, i, item) {
        read_message(&c, item);
    }
    const json_t *tools = field_of(x, x->body, "tools", JSON_ARRAY);
    json_array_foreach(tools, i, item) {
        if (field(item, "type") && !field_is(item, "type", "function"))
            continue;
        const json_t *function = field_needed(x, item, "function", JSON_OBJECT);
        add_tool(&c, field_needed(x, function, "name", JSON_STRING), function, field(function, "parameters"));
    }
    read_tool_choice(&c);
    c.schema = read_schema(x, field_of(x, x->body, "response_format", JSON_OBJECT));
    set_effort(&c, field_of(x, x->body, "reasoning_effort", JSON_STRING));
    return c;
}

void handle_chat_completions(exchange *x) {
    generation *g = generation_new(x, &chat_dialect);
    if (!g)
        return;
    read_reply_limit(g, "max_completion_tokens");
    int32_t best = (int32_t)field_integer(x, x->body, "top_logprobs", 0, SLUICE_MOST_LOGPROBS, 0);
    if (field_switch(x, x->body, "logprobs", false))
        g->request.logprobs = best;
    conversation c = read_conversation(x);
    conversation_close(&c, &g->turn);
    generation_begin(g);
}

void handle_apply_template(exchange *x) {
    conversation c = read_conversation(x);
    answer(x, json_pack("{so}", "prompt", conversation_close_as_text(&c)));
}
