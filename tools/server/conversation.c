/* Builds the messages and tools that sluice_chat_turn takes. */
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

static json_t *take_text(bytes *text) {
    json_t *value = json_stringn_nocheck(text->length ? text->data : "", text->length);
    text->length = 0;
    return value;
}

static void end_message(conversation *c) {
    if (!c->message)
        return;
    put(c->x, c->message, "content", take_text(&c->content));
    if (c->reasoning.length)
        put(c->x, c->message, "reasoning_content", take_text(&c->reasoning));
    push(c->x, c->messages, c->message);
    c->message = NULL;
}

void begin_message(conversation *c, const char *role) {
    static const char *const roles[] = {"system", "developer", "user", "assistant", "tool", NULL};
    const char *const *known = roles;
    while (*known && strcmp(*known, role) != 0)
        known++;
    if (!*known)
        REFUSE(c->x, "each message needs a 'role': system, developer, user, assistant or tool");
    end_message(c);
    c->message = json_pack("{ss}", "role", role);
    had_memory(c->x, c->message);
}

void continue_message(conversation *c, const char *role) {
    if (!c->message || !field_is(c->message, "role", role))
        begin_message(c, role);
}

/* The assistant's blocks are joined as it wrote them, so that its tokens are found again. */
void add_text(conversation *c, const char *text, size_t length) {
    if (length && c->content.length && !field_is(c->message, "role", "assistant"))
        add_bytes(c->x, &c->content, "\n", 1);
    add_bytes(c->x, &c->content, text, length);
}

/* A user can take an image out again. One in a tool's result would end the agent's whole session. */
static void add_unreadable(conversation *c, const char *type) {
    static const char note[] = "[left out: content that is not text]";
    if (field_is(c->message, "role", "tool"))
        add_text(c, note, strlen(note));
    else if (!field_is(c->message, "role", "assistant"))
        REFUSE(c->x, "this server reads only text; remove the content of type '%.40s'", type);
}

static void add_block(conversation *c, const json_t *block) {
    const json_t *source = field(block, "source");
    const json_t *text = json_is_string(block)                ? block
                         : field_is(source, "type", "text")   ? field(source, "data")
                         : field_is(block, "type", "refusal") ? field(block, "refusal")
                                                              : field(block, "text");
    if (json_is_string(text))
        add_text(c, json_string_value(text), json_string_length(text));
    else if (text || !*cli_text(block, "type"))
        REFUSE(c->x, "content must be a string, or an array of objects with 'type' and 'text'");
    else if (!json_object_get(block, "text"))
        add_unreadable(c, cli_text(block, "type"));
}

void add_content(conversation *c, const json_t *content) {
    if (content && !json_is_array(content))
        add_block(c, content);
    for (size_t i = 0; i < json_array_size(content); i++)
        add_block(c, json_array_get(content, i));
}

void add_reasoning(conversation *c, const json_t *text) {
    add_bytes(c->x, &c->reasoning, json_string_value(text), json_string_length(text));
}

void add_call(conversation *c, json_t *id, json_t *name, json_t *arguments) {
    exchange *x = c->x;
    if (x->status)
        return;
    bytes text = {0};
    if (json_is_string(arguments))
        add_bytes(x, &text, json_string_value(arguments), json_string_length(arguments));
    else
        add_json(x, &text, arguments ? json_incref(arguments) : json_object());
    if (!field(c->message, "tool_calls"))
        put(x, c->message, "tool_calls", json_array());
    push(x, field(c->message, "tool_calls"),
         json_pack("{sO* ss s{sO so}}", "id", id, "type", "function", "function", "name", name, "arguments",
                   take_text(&text)));
    free(text.data);
}

void add_result(conversation *c, json_t *call_id, const json_t *content) {
    begin_message(c, "tool");
    if (call_id)
        put(c->x, c->message, "tool_call_id", json_incref(call_id));
    add_content(c, content);
}

void add_tool(conversation *c, json_t *name, const json_t *described, json_t *parameters) {
    json_t *description = field_of(c->x, described, "description", JSON_STRING);
    if (!c->x->status)
        push(c->x, c->tools,
             json_pack("{ss s{sO so so}}", "type", "function", "function", "name", name, "description",
                       description ? json_incref(description) : json_string(""), "parameters",
                       parameters ? json_incref(parameters)
                                  : json_pack("{ss s{}}", "type", "object", "properties")));
}

json_t *read_tool_choice(conversation *c) {
    const json_t *body = c->x->body;
    json_t *choice = field(body, "tool_choice");
    c->one_call = !field_switch(c->x, body, "parallel_tool_calls", true);
    if (json_is_object(choice)) {
        json_t *named = field(choice, "function") ? field(choice, "function") : choice;
        const json_t *allowed = field(choice, "allowed_tools") ? field(choice, "allowed_tools") : choice;
        if (field(named, "name") || field_is(allowed, "mode", "required"))
            c->tool_choice = SLUICE_TOOLS_REQUIRED;
        return field_of(c->x, named, "name", JSON_STRING) ? named : NULL;
    }
    if (field_is(body, "tool_choice", "none"))
        c->tool_choice = SLUICE_TOOLS_NONE;
    else if (field_is(body, "tool_choice", "required"))
        c->tool_choice = SLUICE_TOOLS_REQUIRED;
    else if (choice && !field_is(body, "tool_choice", "auto"))
        REFUSE(c->x, "'tool_choice' must be auto, none, required, or an object that names a tool");
    return NULL;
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
        REFUSE(c->x, "%s", err.message);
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
        REFUSE(c->x, "%s", err.message);
    size_t start = text ? leading_bos(s->vocab, text, length) : 0;
    json_t *value = text ? json_from_bytes(text + start, length - start) : NULL;
    sluice_free(text);
    release(c);
    return value;
}
