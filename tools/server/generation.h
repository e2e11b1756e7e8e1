/* The one request and the one stream of events that every dialect translates to and from.
 *
 * A reply is a series of parts: text, reasoning and tool calls. They are kept as they grow, so a whole reply
 * is the sum of what a stream would have sent. */
#ifndef SLUICE_SERVER_GENERATION_H
#define SLUICE_SERVER_GENERATION_H

#include "exchange.h"

enum { ID_DIGITS = 20 };

typedef struct {
    sluice_piece_kind kind; /* never SLUICE_PIECE_ARGUMENTS */
    size_t index, call_index;
    char id[ID_DIGITS + 17]; /* unique; each dialect puts its own prefix before it */
    json_t *name;            /* of a call */
    bytes text;              /* of a call: its arguments */
} part;

/* A token of the reply, with the likeliest ones if the request asked for them. */
typedef struct {
    sluice_token_value chosen;
    int32_t best_count;
    sluice_token_value best[];
} token_record;

/* Only `whole` is called for a reply that is not streamed. `begin_part` and `end_part` may be NULL. */
typedef struct {
    json_t *(*whole)(generation *g);
    void (*open)(generation *g);
    void (*heartbeat)(generation *g);
    void (*begin_part)(generation *g, const part *p);
    void (*extend_part)(generation *g, const part *p, const char *text, size_t length);
    void (*end_part)(generation *g, const part *p);
    void (*close)(generation *g);
    void (*fail)(generation *g); /* NULL: the refusal as an event */
    bool has_news;               /* its events go through with_news */
    bool streams_overflow;       /* a prompt that is too long fails the stream, and gets no status */
} dialect;

struct generation {
    exchange *x;
    const dialect *dialect;
    char id[ID_DIGITS + 1];
    json_int_t created;

    /* The request. */
    sluice_request request;
    bool streams;
    bool wants_progress, wants_timings; /* in the events of a stream */
    bytes prompt;                       /* int32_t: a raw prompt's tokens */
    sluice_turn turn;                   /* or else a conversation's */
    bytes biases;                       /* sluice_token_value */
    sluice_grammar *grammar;
    const char *stops[MOST_STOPS];
    size_t stop_count;

    /* The reply so far. */
    sluice_job *job;
    sluice_parser *parser;
    sluice_event event; /* the latest */
    sluice_draft_counts drafts;
    bool has_begun, is_over, was_cut;
    const char *stopped_by; /* one of `stops` */
    double last_output;
    double progress_sent; /* the share of the prompt */
    bytes parts, records;
    size_t part_count, call_count;
    size_t token_count, reasoning_tokens; /* with the token that ended it */

    /* For the dialect. */
    size_t tokens_sent, counter;
    json_t *notes;
};

extern const dialect chat_dialect, messages_dialect, responses_dialect;

/* generation.c */

/* The exchange owns it. NULL after a refusal. */
generation *generation_new(exchange *x, const dialect *d);
/* Queues it and writes the opening events, unless the request has been refused. */
void generation_begin(generation *g);
/* Waits a moment for the next token, and writes whatever is due. */
void generation_advance(generation *g);
void generation_log(const generation *g, const char *path);
/* Cancels it if it is not over. */
void generation_free(generation *g);

static inline part *part_at(const generation *g, size_t index) {
    return (part *)g->parts.data + index;
}

static inline size_t record_size(const generation *g) {
    return sizeof(token_record) +
           (g->request.logprobs > 0 ? (size_t)g->request.logprobs : 0) * sizeof(sluice_token_value);
}

static inline const token_record *record_at(const generation *g, size_t index) {
    return (const token_record *)(g->records.data + index * record_size(g));
}

/* settings.c */

/* Reads what all dialects spell alike: the stream, sampling, stop strings, biases and a grammar. */
void read_settings(generation *g);
/* Reads one more spelling of the limit on the reply. */
void read_reply_limit(generation *g, const char *key);
void read_stops(generation *g, const char *key);
/* Compiles the schema, if there is one, for a raw prompt. Takes its reference. */
void constrain_to_schema(generation *g, json_t *schema);
/* The schema that OpenAI's `response_format` or the like asks for, as a new reference; or NULL. */
json_t *read_schema(exchange *x, const json_t *format);

/* prompt.c: raw prompts, as arrays of int32_t. */

static inline const int32_t *tokens_in(const bytes *tokens) {
    return (const int32_t *)tokens->data;
}

static inline size_t count_tokens(const bytes *tokens) {
    return tokens->length / sizeof(int32_t);
}

void add_token(exchange *x, bytes *tokens, const json_t *id);
/* `text` is a string or NULL; `flags` are sluice_tokenize's. */
void add_tokens_of(exchange *x, bytes *tokens, const json_t *text, unsigned flags);
/* A text, or an array of texts and token ids. */
void add_prompt(exchange *x, bytes *tokens, const json_t *prompt, unsigned flags);
/* The prompt that asks for what lies between `prefix` and `line`, joined, and `suffix`. Any may be NULL. */
void add_infill_prompt(exchange *x, bytes *tokens, const json_t *files, const json_t *prefix,
                       const json_t *suffix, const json_t *line);
json_t *detokenize(exchange *x, const bytes *tokens);

/* parts.c */

json_t *part_text(const part *p);
/* All parts of one kind, joined. */
json_t *joined_parts(generation *g, sluice_piece_kind kind);
/* A call's arguments as an object, or NULL if they are none. */
json_t *parse_arguments(generation *g, const part *p);

/* logprobs.c */

json_t *token_text(const server *s, int32_t token);
json_t *token_bytes(exchange *x, int32_t token);
json_t *json_logprob(float logprob);
/* The tokens not yet sent, up to `end`, each with its id, text, bytes, logprob and top_logprobs. */
json_t *take_logprobs(generation *g, size_t end);
/* The reply's tokens without the one that ended it. */
size_t visible_tokens(const generation *g);

/* figures.c */

/* 0 if `below` is. */
double ratio(double above, double below);
json_t *describe_timings(const generation *g);
/* Adds to an event of a stream the progress and the timings so far, if the request asked for them. */
json_t *with_news(generation *g, json_t *event);
json_t *describe_sampling(const sluice_sampling *s, int32_t most_tokens);

/* choices.c */

/* One of OpenAI's completions, or a chunk of one, around `choice`, which may be NULL. */
json_t *wrap_choice(const generation *g, const char *object, const char *id_prefix, json_t *choice);
/* Adds the usage and the timings to one. */
json_t *with_figures(generation *g, json_t *reply);
/* Takes the chunk's reference. */
void send_chunk(generation *g, json_t *chunk);
/* Ends such a stream. Both chunks are given up; `empty` has no choice. */
void close_choices(generation *g, json_t *last, json_t *empty);

#endif
