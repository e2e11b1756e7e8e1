/* OpenAI's Responses: the request. Nothing is stored, so it carries the whole conversation.
 *
 * The model knows only functions. A custom tool becomes one with a single string, and a namespace becomes a
 * prefix. The generation's notes map each such name back to {"name", "namespace", "custom"}. */
#include "conversation.h"
#include "routes.h"

#include <string.h>

static json_t *custom_parameters(const json_t *tool) {
    const char *grammar = cli_text(field(tool, "format"), "definition");
    return json_pack("{ss s{s{ss ss++}} s[s]}", "type", "object", "properties", "input", "type", "string",
                     "description", "The tool's whole input, as plain text.",
                     *grammar ? " It follows this grammar:\n" : "", grammar, "required", "input");
}

/* Hosted tools, such as web search, are left out. */
static void read_tool(conversation *c, json_t *space, const json_t *tool) {
    exchange *x = c->x;
    bool is_custom = field_is(tool, "type", "custom");
    json_t *name = is_custom || field_is(tool, "type", "function") ? flat_name(x, space, tool) : NULL;
    if (!name)
        return;
    json_t *parameters = is_custom ? custom_parameters(tool) : json_incref(field(tool, "parameters"));
    add_tool(c, name, tool, parameters);
    put(x, x->generation->notes, json_string_value(name),
        json_pack("{sO sO* sb}", "name", field(tool, "name"), "namespace", space, "custom", is_custom));
    json_decref(parameters);
    json_decref(name);
}

static void read_tools(conversation *c, const json_t *holder) {
    const json_t *tools = field_of(c->x, holder, "tools", JSON_ARRAY), *tool;
    size_t i;
    json_array_foreach(tools, i, tool) {
        read_tool(c, NULL, tool);
        if (!field_is(tool, "type", "namespace"))
            continue;
        const json_t *members = field_of(c->x, tool, "tools", JSON_ARRAY);
        for (size_t m = 0; m < json_array_size(members); m++)
            read_tool(c, field_needed(c->x, tool, "name", JSON_STRING), json_array_get(members, m));
    }
}

static void read_call(conversation *c, const json_t *item, json_t *arguments) {
    exchange *x = c->x;
    json_t *name = flat_name(x, field_of(x, item, "namespace", JSON_STRING), item);
    continue_message(c, "assistant");
    add_call(c, field_of(x, item, "call_id", JSON_STRING), name, arguments);
    json_decref(name);
}

static void read_custom_call(conversation *c, const json_t *item) {
    json_t *arguments = json_pack("{sO*}", "input", field_of(c->x, item, "input", JSON_STRING));
    had_memory(c->x, arguments);
    read_call(c, item, arguments);
    json_decref(arguments);
}

static void read_reasoning(conversation *c, const json_t *item) {
    const json_t *content = field(item, "content");
    const json_t *blocks = json_array_size(content) ? content : field(item, "summary");
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        continue_message(c, "assistant");
        add_reasoning(c, field(json_array_get(blocks, i), "text"));
    }
}

/* The items of one reply become one message again. Those of hosted tools are left out. */
static void read_item(conversation *c, const json_t *item) {
    const char *type = cli_text(item, "type"), *role = cli_text(item, "role");
    if (!strcmp(type, "function_call")) {
        read_call(c, item, field(item, "arguments"));
    } else if (!strcmp(type, "custom_tool_call")) {
        read_custom_call(c, item);
    } else if (!strcmp(type, "function_call_output") || !strcmp(type, "custom_tool_call_output")) {
        add_result(c, field_of(c->x, item, "call_id", JSON_STRING), field(item, "output"));
    } else if (!strcmp(type, "reasoning")) {
        read_reasoning(c, item);
    } else if (!strcmp(type, "additional_tools")) {
        read_tools(c, item);
    } else if (!strcmp(type, "item_reference")) {
        REFUSE(c->x, "this server stores no items to refer to; set 'store' to false and send them whole");
    } else if (!strcmp(type, "message") || !*type) {
        (strcmp(role, "assistant") ? begin_message : continue_message)(c, role);
        add_content(c, field(item, "content"));
    }
}

static void read_input(conversation *c) {
    exchange *x = c->x;
    const json_t *instructions = field_of(x, x->body, "instructions", JSON_STRING),
                 *input = field(x->body, "input");
    if (json_string_length(instructions)) {
        begin_message(c, "system");
        add_content(c, instructions);
    }
    if (json_is_string(input)) {
        begin_message(c, "user");
        add_content(c, input);
    } else if (!json_is_array(input)) {
        REFUSE(x, "'input' must be a string or an array of items");
    }
    for (size_t i = 0; i < json_array_size(input); i++)
        read_item(c, json_array_get(input, i));
}

void handle_responses(exchange *x) {
    generation *g = generation_new(x, &responses_dialect);
    if (!g)
        return;
    const json_t *body = x->body;
    if (field(body, "previous_response_id") || field(body, "conversation"))
        REFUSE(x, "this server stores no responses; send the whole conversation in 'input'");
    read_reply_limit(g, "max_output_tokens");
    conversation c = conversation_open(x);
    read_tools(&c, body);
    read_input(&c);
    read_tool_choice(&c);
    c.schema = read_schema(x, field_of(x, field(body, "text"), "format", JSON_OBJECT));
    set_effort(&c, field_of(x, field(body, "reasoning"), "effort", JSON_STRING));
    conversation_close(&c, &g->turn);
    generation_begin(g);
}
