/* Builds the messages that sluice_chat_turn takes. */
#include "conversation.h"

#include <stdlib.h>
#include <string.h>

static json_t *take_text(bytes *text) {
    json_t *value = json_stringn_nocheck(text->length ? text->data : "", text->length);
    text->length = 0;
    return value;
}

void end_message(conversation *c) {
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
