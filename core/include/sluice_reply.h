/* The form of a reply: grammars that constrain it, and the parser that takes it apart as it streams. */
#ifndef SLUICE_REPLY_H
#define SLUICE_REPLY_H

#include "sluice.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Grammars. One never changes once made, so threads may share it. Release it with sluice_grammar_free. */

typedef struct sluice_grammar sluice_grammar;

SLUICE_API sluice_grammar *sluice_grammar_from_gbnf(const char *text, size_t length, sluice_error *err);
/* A keyword that it cannot enforce makes the grammar wider, and is no error. */
SLUICE_API sluice_grammar *sluice_grammar_from_schema(const char *json, size_t length, sluice_error *err);
SLUICE_API void sluice_grammar_free(sluice_grammar *grammar);

/* Chat turns. Threads may share a sluice_chat for this. */

typedef enum { SLUICE_TOOLS_AUTO, SLUICE_TOOLS_NONE, SLUICE_TOOLS_REQUIRED } sluice_tool_choice;

typedef struct {
    /* Template variables, as sluice_chat_prompt's, with messages and tools as OpenAI's chat completions have
     * them: content is a string or null, and there may be reasoning_content, tool_calls (with arguments as
     * JSON text, perhaps broken), tool_call_id, and the roles developer and tool. They are fitted to whatever
     * the template expects, with every message in its place. A last message of the assistant's is continued.
     */
    const char *variables;
    size_t length;
    sluice_tool_choice tool_choice;
    const char *tool_name; /* optional, with SLUICE_TOOLS_REQUIRED: the one to call */
    bool one_call;         /* at most */
    const char *schema;    /* optional JSON schema of the answer, which follows any reasoning */
} sluice_turn_request;

typedef struct sluice_reply_form sluice_reply_form;

typedef struct {
    int32_t *tokens;
    size_t count;
    uint32_t *message_starts; /* the token at which each message begins, and last the reply's opening */
    size_t message_count;     /* of those: one more than there are messages */
    sluice_grammar *grammar;  /* NULL if the reply is free */
    sluice_reply_form *form; /* the syntax of reasoning and calls, the tools, and what the prompt left open */
} sluice_turn;

/* A failure is the request's fault, or lack of memory. Call sluice_turn_free even after one. */
SLUICE_API bool sluice_chat_turn(const sluice_chat *chat, const sluice_turn_request *request,
                                 sluice_turn *turn, sluice_error *err);
SLUICE_API void sluice_turn_free(sluice_turn *turn);
/* The same prompt as text, which the caller releases with sluice_free. */
SLUICE_API char *sluice_chat_turn_text(const sluice_chat *chat, const sluice_turn_request *request,
                                       size_t *length, sluice_error *err);

/* The tokens of a fill-in-the-middle prompt. Each is -1 if the vocabulary lacks it. */
typedef struct {
    int32_t prefix, suffix, middle;
    int32_t repository, separator; /* before the project's name, and before each file's */
} sluice_infill_tokens;

SLUICE_API sluice_infill_tokens sluice_vocab_infill(const sluice_vocab *vocab);

/* Parsing. */

typedef struct sluice_parser sluice_parser;

typedef enum {
    SLUICE_PIECE_TEXT,
    SLUICE_PIECE_REASONING,
    SLUICE_PIECE_CALL,     /* a tool call begins; the text is its whole name */
    SLUICE_PIECE_ARGUMENTS /* more of that call's JSON object, which is valid once its pieces are joined */
} sluice_piece_kind;

typedef struct {
    sluice_piece_kind kind;
    const char *text; /* valid UTF-8, not empty, and good until the parser's next call */
    size_t length;
} sluice_piece;

/* Without a form everything is text. Stop strings are looked for in text alone. The form must outlive the
 * parser; `stops` need not. */
SLUICE_API sluice_parser *sluice_parser_new(const sluice_vocab *vocab, const sluice_reply_form *form,
                                            const char *const *stops, size_t stop_count, sluice_error *err);
SLUICE_API void sluice_parser_free(sluice_parser *parser);
/* These fail only for lack of memory: what cannot be parsed comes out as text. `finish` releases whatever was
 * held back. */
SLUICE_API bool sluice_parser_feed(sluice_parser *parser, int32_t token, sluice_error *err);
SLUICE_API bool sluice_parser_finish(sluice_parser *parser, sluice_error *err);
/* False if no piece is ready. */
SLUICE_API bool sluice_parser_next(sluice_parser *parser, sluice_piece *piece);
/* The index of the stop string that ended the reply, which is left out with all that follows; or -1. */
SLUICE_API int32_t sluice_parser_stopped(const sluice_parser *parser);
/* Whether a call broke off after it had begun to stream. Its arguments were closed there, so they are valid
 * but incomplete, and the reply should be reported as cut short. */
SLUICE_API bool sluice_parser_cut_call(const sluice_parser *parser);

#ifdef __cplusplus
}
#endif
#endif
