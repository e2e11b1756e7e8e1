/* Anthropic's Messages: the request. */
#include "conversation.h"
#include "routes.h"

#include <string.h>

#define BILLING_HEADER "x-anthropic-billing-header:"

/* Claude Code opens its system prompt with a line that differs in every request, and would defeat the cache.
 */
static void add_system_block(conversation *c, const json_t *block) {
    const json_t *value = json_is_string(block) ? block : field_needed(c->x, block, "text", JSON_STRING);
    const char *text = json_string_value(value);
    size_t length = json_string_length(value), skipped = 0;
    if (length && !strncmp(text, BILLING_HEADER, strlen(BILLING_HEADER))) {
        skipped = strcspn(text, "\n");
        skipped += strspn(text + skipped, "\n");
    }
    if (skipped == length)
        return;
    continue_message(c, "system");
    add_text(c, text + skipped, length - skipped);
}

static void add_message_block(conversation *c, const char *role, const json_t *block) {
    exchange *x = c->x;
    if (field_is(block, "type", "tool_result")) {
        add_result(c, field_of(x, block, "tool_use_id", JSON_STRING), field(block, "content"));
        return;
    }
    continue_message(c, role);
    if (field_is(block, "type", "tool_use"))
        add_call(c, field_of(x, block, "id", JSON_STRING), field_needed(x, block, "name", JSON_STRING),
                 field(block, "input"));
    else if (field_is(block, "type", "thinking"))
        add_reasoning(c, field_of(x, block, "thinking", JSON_STRING));
    else
        add_content(c, block);
}

static void read_message(conversation *c, const json_t *message) {
    const char *role = cli_text(message, "role");
    const json_t *content = field(message, "content");
    if (!json_array_size(content)) {
        continue_message(c, role);
        add_content(c, content);
    }
    for (size_t i = 0; i < json_array_size(content); i++)
        add_message_block(c, role, json_array_get(content, i));
}

static void read_tools(conversation *c) {
    exchange *x = c->x;
    const json_t *tools = field_of(x, x->body, "tools", JSON_ARRAY), *tool;
    size_t i;
    json_array_foreach(tools, i, tool) {
        bool is_hosted =
            field(tool, "type") && !field_is(tool, "type", "custom") && !field(tool, "input_schema");
        if (!is_hosted)
            add_tool(c, field_needed(x, tool, "name", JSON_STRING), tool, field(tool, "input_schema"));
    }
    const json_t *choice = field_of(x, x->body, "tool_choice", JSON_OBJECT);
    c->one_call = field_switch(x, choice, "disable_parallel_tool_use", false);
    if (field_is(choice, "type", "tool"))
        c->tool_name = json_incref(field_needed(x, choice, "name", JSON_STRING));
    if (c->tool_name || field_is(choice, "type", "any"))
        c->tool_choice = SLUICE_TOOLS_REQUIRED;
    else if (field_is(choice, "type", "none"))
        c->tool_choice = SLUICE_TOOLS_NONE;
}

static void read_conversation(exchange *x, sluice_turn *turn) {
    conversation c = conversation_open(x);
    const json_t *body = x->body, *system = field(body, "system");
    if (system && !json_is_array(system))
        add_system_block(&c, system);
    for (size_t i = 0; i < json_array_size(system); i++)
        add_system_block(&c, json_array_get(system, i));
    const json_t *messages = field_needed(x, body, "messages", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(messages); i++)
        read_message(&c, json_array_get(messages, i));
    read_tools(&c);
    const json_t *output = field_of(x, body, "output_config", JSON_OBJECT),
                 *thinking = field(body, "thinking");
    c.schema =
        read_schema(x, field(output, "format") ? field(output, "format") : field(body, "output_format"));
    set_effort(&c, field_of(x, output, "effort", JSON_STRING));
    if (field(thinking, "type"))
        set_thinking(&c, !field_is(thinking, "type", "disabled"));
    conversation_close(&c, turn);
}

void handle_messages(exchange *x) {
    generation *g = generation_new(x, &messages_dialect);
    if (!g)
        return;
    read_stops(g, "stop_sequences");
    read_conversation(x, &g->turn);
    generation_begin(g);
}

void handle_count_tokens(exchange *x) {
    sluice_turn turn = {0};
    read_conversation(x, &turn);
    answer(x, json_pack("{sI}", "input_tokens", (json_int_t)turn.count));
    sluice_turn_free(&turn);
}
