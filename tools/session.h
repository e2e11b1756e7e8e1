/* One conversation with a model, for `run`: from messages or raw text to a streamed reply. */
#ifndef SLUICE_TOOLS_SESSION_H
#define SLUICE_TOOLS_SESSION_H

#include "cli.h"

#include <stdatomic.h>

typedef struct {
    sluice_vocab *vocab;
    sluice_chat *chat; /* NULL for raw text */
    sluice_model *model;
    sluice_decoder *decoder;
    sluice_engine *engine; /* the decoder's */
    sluice_sampler *sampler;
    size_t context;
    size_t reply_limit;
    bool has_more_turns; /* so that it pays to take snapshots */
    json_t *messages;
    int32_t *tokens; /* the latest text, of which the KV cache has a beginning; room for a context and one */
} session;

/* A signal handler sets this to end the reply. */
extern atomic_bool session_interrupted;

/* `system` may be NULL. The session needs closing after a failure too. */
bool session_open(session *s, const sluice_config *config, bool is_raw, const char *system,
                  sluice_error *err);
void session_close(session *s);
/* Prints the reply to `text`. A failure leaves the conversation as it was. */
bool session_answer(session *s, const char *text, size_t length, sluice_error *err);
/* Forgets all but the system message. */
void session_clear(session *s);

/* chat.c: answers lines typed at the terminal, until its end. */
bool chat_run(session *s, sluice_error *err);

#endif
