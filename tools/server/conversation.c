/* Opens a conversation, and renders it through the chat template. */
#include "conversation.h"

#include <stdlib.h>
#include <string.h>

conversation conversation_open(exchange *x) {
    conversation c = {.x = x, .variables = json_object(), .messages = json_array(), .tools = json_array()};
    had_memory(x, c.variables && c.messages && c.tools);
    if (!x->server->chat)
        REFUSE(x, "%s", x->server->chat_error.message);
    return c;
}

void set_thinking(conversation *c, bool thinks) {
    put(c->x, c->variables, "enable_thinking", json_boolean(thinks));
}

void set_effort(conversation *c, json_t *effort) {
    if (!effort)
        return;
    put(c->x, c->variables, "reasoning_effort", json_incref(effort));
    if (field_is(c->variables, "reasoning_effort", "none"))
        set_thinking(c, false);
}

/* The client's own variables override those that its settings imply, but never the conversation. */
static void gather_variables(conversation *c) {
    exchange *x = c->x;
    json_t *own = field_of(x, x->body, "chat_template_kwargs", JSON_OBJECT);
    had_memory(x, !own || !json_object_update(c->variables, own));
    if (!field_switch(x, x->body, "add_generation_prompt", true))
        put(x, c->variables, "add_generation_prompt", json_false());
    put(x, c->variables, "messages", json_incref(c->messages));
    put(x, c->variables, "tools", json_array_size(c->tools) ? json_incref(c->tools) : json_null());
}

static sluice_turn_request make_request(conversation *c) {
    end_message(c);
    if (!json_array_size(c->messages))
        REFUSE(c->x, "the conversation is empty; send at least one message");
    gather_variables(c);
    add_json(c->x, &c->variables_text, json_incref(c->variables));
    if (c->schema)
        add_json(c->x, &c->schema_text, json_incref(c->schema));
    return (sluice_turn_request){.variables = c->variables_text.data,
                                 .length = c->variables_text.length,
                                 .tool_choice = c->tool_choice,
                                 .tool_name = json_string_value(c->tool_name),
                                 .one_call = c->one_call,
                                 .schema = c->schema_text.data};
}

static void release(conversation *c) {
    json_decref(c->variables);
    json_decref(c->messages);
    json_decref(c->tools);
    json_decref(c->tool_name);
    json_decref(c->schema);
    free(c->content.data);
    free(c->reasoning.data);
    free(c->variables_text.data);
    free(c->schema_text.data);
}

void conversation_close(conversation *c, sluice_turn *turn) {
    sluice_turn_request request = make_request(c);
    sluice_error err;
    if (!c->x->status && !sluice_chat_turn(c->x->server->chat, &request, turn, &err))
        refuse_for(c->x, "", &err);
    release(c);
}

/* The length of the start token's text, if the template wrote it. The tokenizer will add that token itself.
 */
static size_t leading_bos(const sluice_vocab *vocab, const char *text, size_t length) {
    size_t bos_length = 0;
    const char *bos =
        sluice_vocab_bos(vocab) < 0 ? "" : sluice_token_text(vocab, sluice_vocab_bos(vocab), &bos_length);
    return bos_length <= length && !memcmp(text, bos, bos_length) ? bos_length : 0;
}

json_t *conversation_close_as_text(conversation *c) {
    const server *s = c->x->server;
    sluice_turn_request request = make_request(c);
    sluice_error err;
    size_t length = 0;
    char *text = NULL;
    if (!c->x->status && !(text = sluice_chat_turn_text(s->chat, &request, &length, &err)))
        refuse_for(c->x, "", &err);
    size_t start = text ? leading_bos(s->vocab, text, length) : 0;
    json_t *value = text ? json_from_bytes(text + start, length - start) : NULL;
    sluice_free(text);
    release(c);
    return value;
}
