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
