/* The steps from a request to a turn. */
#ifndef SLUICE_TEXT_TURN_TURN_H
#define SLUICE_TEXT_TURN_TURN_H

#include "base/buffer.h"
#include "text/chat.h"

/* traits.c */
const template_traits *chat_traits(const sluice_chat *chat, sluice_error *err);

/* tools.c. Gives every tool the shape {"type", "function": {"name", "description", "parameters"}}. */
bool tools_complete(json_t *tools, sluice_error *err);
/* Puts each parameter's schema into its description, for a template that cannot render it. */
bool tools_simplify(json_t *tools, sluice_error *err);
/* The text that offers tools to a model whose template has no place for them. */
bool tools_describe(json_t *tools, buffer *text, sluice_error *err);
/* Appends JSON on one line, with spaces as models write them. */
bool append_json(buffer *text, const json_t *value, sluice_error *err);

static inline json_t *function_field(const json_t *tool_or_call, const char *name) {
    return json_object_get(json_object_get(tool_or_call, "function"), name);
}

/* messages.c. Returns the messages as the template wants them; places[i] gets where message i went. */
json_t *fit_messages(const template_traits *traits, json_t *messages, json_t *tools, uint32_t *places,
                     sluice_error *err);
bool has_role(const json_t *message, const char *role);
/* Appends the gap, unless either side is empty, and the text to a field of the message. */
bool extend_field(json_t *message, const char *field, const char *gap, const char *text, size_t length,
                  sluice_error *err);

/* starts.c. On entry, turn->message_starts holds the places, and the tokens are the prompt's alone. Returns
 * the offset in the prompt of the reply's opening through *opening. */
bool find_starts(const sluice_chat *chat, const jinja_output *prompt, bool continues, sluice_turn *turn,
                 size_t *opening, sluice_error *err);

/* constraint.c. Leaves turn->grammar NULL if the reply is free. */
bool constrain(const sluice_chat *chat, const sluice_turn_request *request, bool has_tools, sluice_turn *turn,
               sluice_error *err);

#endif
