/* What a turn tells the parser and the grammar about the reply to come. */
#ifndef SLUICE_TEXT_REPLY_FORM_H
#define SLUICE_TEXT_REPLY_FORM_H

#include "base/error.h"
#include "sluice_reply.h"

#include <jansson.h>

#define THINK_OPEN "<think>"
#define THINK_CLOSE "</think>"

typedef enum {
    SYNTAX_HERMES,
    SYNTAX_XML,
    SYNTAX_GLM,
    SYNTAX_HARMONY,
    SYNTAX_LLAMA,
    SYNTAX_GRANITE
} syntax_kind;

/* Arguments that are written as tags rather than as JSON. */
typedef struct {
    const char *name_open, *name_close, *key_open, *key_close, *value_open, *value_close, *end;
    const char *padding; /* on each side of a value */
} argument_tags;

typedef struct {
    const char *open, *close;  /* around a call; NULL where there is none */
    const char *arguments_key; /* where a call is a JSON object */
    const argument_tags *tags;
} call_syntax;

extern const call_syntax call_syntaxes[];

/* Harmony's tokens, in the order of harmony_spellings. */
typedef enum {
    HARMONY_START,
    HARMONY_CHANNEL,
    HARMONY_CONSTRAIN,
    HARMONY_MESSAGE,
    HARMONY_END,
    HARMONY_TOKENS
} harmony_token;

extern const char *const harmony_spellings[HARMONY_TOKENS];

typedef enum { REASONING_NONE, REASONING_MAY_OPEN, REASONING_OPEN } reasoning_state;

struct sluice_reply_form {
    syntax_kind syntax;
    reasoning_state reasoning;
    bool continues; /* a message that the prompt began */
    bool one_call;
    json_t *tools; /* from each name that may be called to the schema of its parameters */
};

#endif
