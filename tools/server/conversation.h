/* A conversation on its way from any dialect to the chat template. */
#ifndef SLUICE_SERVER_CONVERSATION_H
#define SLUICE_SERVER_CONVERSATION_H

#include "generation.h"

typedef struct {
    exchange *x;
    json_t *variables; /* for the template */
    json_t *messages, *tools;
    /* The last message, which grows until another begins. */
    json_t *message;
    bytes content, reasoning;

    sluice_tool_choice tool_choice;
    json_t *tool_name, *schema; /* owned, or NULL */
    bool one_call;
    bytes variables_text, schema_text;
} conversation;

/* conversation.c */

conversation conversation_open(exchange *x);
/* `effort` is a string or NULL. */
void set_effort(conversation *c, json_t *effort);
void set_thinking(conversation *c, bool thinks);
/* Renders and releases it. The turn needs sluice_turn_free, whether or not the request was refused. */
void conversation_close(conversation *c, sluice_turn *turn);
/* The same, to the text that the tokenizer would turn into the turn's tokens. NULL after a refusal. */
json_t *conversation_close_as_text(conversation *c);

/* conversation_messages.c */

void begin_message(conversation *c, const char *role);
void end_message(conversation *c);
/* Begins a message unless the last has this role. */
void continue_message(conversation *c, const char *role);
void add_text(conversation *c, const char *text, size_t length);
/* A string, a typed block such as {"type": "text"}, an array of those, or NULL. */
void add_content(conversation *c, const json_t *content);
/* A string or NULL. */
void add_reasoning(conversation *c, const json_t *text);
/* `arguments` are JSON text or a value. */
void add_call(conversation *c, json_t *id, json_t *name, json_t *arguments);
void add_result(conversation *c, json_t *call_id, const json_t *content);

/* conversation_tools.c */

/* The "name" of `named`, after that of its namespace, which may be NULL. A new reference; NULL after a
 * refusal. */
json_t *flat_name(exchange *x, const json_t *space, const json_t *named);
/* `described` has the description. */
void add_tool(conversation *c, json_t *name, const json_t *described, json_t *parameters);
/* OpenAI's tool_choice and parallel_tool_calls, once the tools have been added. */
void read_tool_choice(conversation *c);

#endif
