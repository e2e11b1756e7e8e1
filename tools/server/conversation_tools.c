/* The tools that a conversation offers, and the choice among them. */
#include "conversation.h"

#include <string.h>

json_t *flat_name(exchange *x, const json_t *space, const json_t *named) {
    const char *name = json_string_value(field_needed(x, named, "name", JSON_STRING));
    const char *prefix = json_string_length(space) ? json_string_value(space) : "";
    if (!name)
        return NULL;
    json_t *flat =
        json_sprintf("%s%s%s", prefix, !*prefix || prefix[strlen(prefix) - 1] == '_' ? "" : "__", name);
    had_memory(x, flat);
    return flat;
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

/* Chat completions have a tool's name under "function", and Responses beside its type. NULL if it has none.
 */
static json_t *chosen_name(exchange *x, const json_t *choice) {
    const json_t *named = field(choice, "function") ? field(choice, "function") : choice;
    return field(named, "name") ? flat_name(x, field(named, "namespace"), named) : NULL;
}

static void keep_allowed_tools(conversation *c, const json_t *allowed) {
    exchange *x = c->x;
    json_t *names = json_object(), *kept = json_array(), *tool;
    had_memory(x, names && kept);
    size_t i;
    json_array_foreach(allowed, i, tool) {
        json_t *name = chosen_name(x, tool);
        if (name)
            put(x, names, json_string_value(name), json_true());
        json_decref(name);
    }
    json_array_foreach(c->tools, i, tool) {
        if (field(names, cli_text(field(tool, "function"), "name")))
            push(x, kept, json_incref(tool));
    }
    json_decref(names);
    json_decref(c->tools);
    c->tools = kept;
}

static void read_chosen_tools(conversation *c, const json_t *choice) {
    const json_t *subset = field(choice, "allowed_tools") ? field(choice, "allowed_tools") : choice;
    if (field_is(choice, "type", "allowed_tools"))
        keep_allowed_tools(c, field_needed(c->x, subset, "tools", JSON_ARRAY));
    c->tool_name = chosen_name(c->x, choice);
    if (c->tool_name || field_is(subset, "mode", "required"))
        c->tool_choice = SLUICE_TOOLS_REQUIRED;
}

void read_tool_choice(conversation *c) {
    const json_t *body = c->x->body, *choice = field(body, "tool_choice");
    c->one_call = !field_switch(c->x, body, "parallel_tool_calls", true);
    if (json_is_object(choice))
        read_chosen_tools(c, choice);
    else if (field_is(body, "tool_choice", "none"))
        c->tool_choice = SLUICE_TOOLS_NONE;
    else if (field_is(body, "tool_choice", "required"))
        c->tool_choice = SLUICE_TOOLS_REQUIRED;
    else if (choice && !field_is(body, "tool_choice", "auto"))
        REFUSE(c->x, "'tool_choice' must be auto, none, required, or an object that names a tool");
}
