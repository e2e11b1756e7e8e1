/* The inside of a sluice_chat, for the files that make turns with it. */
#ifndef SLUICE_TEXT_CHAT_H
#define SLUICE_TEXT_CHAT_H

#include "text/jinja/jinja.h"
#include "text/json_input.h"
#include "text/reply/form.h"

#include <pthread.h>

/* What a template can render. */
typedef struct {
    syntax_kind syntax;
    bool takes_tools;     /* or else the system message must describe them */
    bool takes_calls;     /* and results; or else they must be written into the content */
    bool text_arguments;  /* rather than an object */
    bool several_calls;   /* in one message */
    bool needs_tool_list; /* even an empty one */
    bool first_system, later_system;
    bool repeated_roles;
    int32_t opener; /* the control token with which a reply's turn begins, or -1 */
} template_traits;

struct sluice_chat {
    const sluice_vocab *vocab;
    jinja_template *compiled;
    json_t *defaults;
    char *name; /* of the template, for errors */
    char *source;
    bool names_think;

    /* Found on the first turn, since plain prompts do without them. */
    pthread_mutex_t lock;
    bool has_traits;
    template_traits traits;
};

bool chat_render(const sluice_chat *chat, json_t *request, jinja_output *prompt, sluice_error *err);
/* May replace *tokens, with NULL on failure. */
bool ensure_bos(const sluice_vocab *vocab, int32_t **tokens, size_t *count, sluice_error *err);

#endif
