/* libsluice: load a model, turn text into tokens, compute logits and sample from them.
 *
 * A call that can fail takes a sluice_error last, returns false or NULL, and leaves one message there.
 * The message ends in "out of memory" if that is the cause.
 * Every _free and _close accepts NULL. A model and its vocabulary may be shared between threads; any other
 * object is used by one thread at a time. */
#ifndef SLUICE_H
#define SLUICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SLUICE_API __attribute__((visibility("default")))

typedef struct {
    char message[1024];
} sluice_error;

SLUICE_API const char *sluice_version(void);
/* Releases memory that a call below hands over to its caller. */
SLUICE_API void sluice_free(void *memory);

/* Logs and progress. The library prints nothing by itself. Set these before any other call. */

typedef enum { SLUICE_LOG_DEBUG, SLUICE_LOG_INFO, SLUICE_LOG_WARNING } sluice_log_level;

typedef struct {
    void (*log)(void *user, sluice_log_level level, const char *line);
    /* `unit` is "B" or "tokens". The last call of a finished job has done == total. */
    void (*progress)(void *user, const char *job, const char *unit, uint64_t done, uint64_t total);
    void *user;
} sluice_observer;

SLUICE_API void sluice_observe(const sluice_observer *observer);

/* Settings, named as their long flags are. docs/options.md lists them. */

typedef struct sluice_config sluice_config;

/* What a setting bears on. */
enum {
    SLUICE_FOR_MODEL = 1,   /* which model */
    SLUICE_FOR_THREADS = 2, /* how many threads */
    SLUICE_FOR_DEVICES = 4, /* plugins and devices */
    SLUICE_FOR_ENGINE = 8,  /* context, memory and placement */
    SLUICE_FOR_CHAT = 16,
    SLUICE_FOR_SAMPLING = 32,
    SLUICE_FOR_SERVER = 64
};

typedef struct {
    const char *name;       /* the long flag without its dashes, and the key in the INI file */
    const char *aliases[5]; /* other flags, with their dashes; NULL after the last */
    const char *value;      /* "N"; NULL for a switch; in brackets if a flag may leave it out */
    const char *help;
    const char *initial; /* the default, or NULL */
    const char *section; /* of the INI file; NULL if there is only the flag */
    unsigned purpose;    /* one of SLUICE_FOR_... */
} sluice_option;

/* The settings in turn, and NULL after the last. */
SLUICE_API const sluice_option *sluice_option_at(size_t index);
/* Whether `flag`, dashes included, spells this option. */
SLUICE_API bool sluice_option_has_flag(const sluice_option *option, const char *flag);
/* Whichever of two names looks more like the misspelt `typed`. `best` may be NULL. */
SLUICE_API const char *sluice_nearer_name(const char *typed, const char *best, const char *candidate);

SLUICE_API sluice_config *sluice_config_new(sluice_error *err);
SLUICE_API void sluice_config_free(sluice_config *config);
/* `name` is any long flag without its dashes. A switch takes "on" or "off". */
SLUICE_API bool sluice_config_set(sluice_config *config, const char *name, const char *value,
                                  sluice_error *err);
/* The last value set, or else the default, or else NULL. It belongs to `config`. */
SLUICE_API const char *sluice_config_get(const sluice_config *config, const char *name);
SLUICE_API bool sluice_config_read(sluice_config *config, const char *ini_path, sluice_error *err);
/* INI text that reads back to the same settings from any folder, all but api-key, which is never written.
 * Release it with sluice_free. */
SLUICE_API char *sluice_config_ini(const sluice_config *config, sluice_error *err);

/* Vocabularies. */

typedef struct sluice_vocab sluice_vocab;

enum {
    SLUICE_ADD_SPECIAL = 1,  /* add BOS (and EOS) where the vocabulary asks for them */
    SLUICE_PARSE_SPECIAL = 2 /* the text of a control token becomes that token */
};

/* Reads only the vocabulary of the configured model, whatever its architecture. */
SLUICE_API sluice_vocab *sluice_vocab_open(const sluice_config *config, sluice_error *err);
SLUICE_API void sluice_vocab_close(sluice_vocab *vocab);
SLUICE_API int32_t sluice_vocab_size(const sluice_vocab *vocab);
/* The token that starts a text, or -1 if the vocabulary adds none. */
SLUICE_API int32_t sluice_vocab_bos(const sluice_vocab *vocab);
/* Whether a space is put before each text, as SentencePiece does. Drop one from the start of a reply. */
SLUICE_API bool sluice_vocab_adds_space(const sluice_vocab *vocab);
SLUICE_API bool sluice_token_ends_generation(const sluice_vocab *vocab, int32_t token);
SLUICE_API bool sluice_token_is_control(const sluice_vocab *vocab, int32_t token);
/* The bytes that a token stands for, which may be part of a character. They belong to the vocabulary. */
SLUICE_API const char *sluice_token_text(const sluice_vocab *vocab, int32_t token, size_t *length);
/* The caller releases *tokens with sluice_free. */
SLUICE_API bool sluice_tokenize(const sluice_vocab *vocab, const char *text, size_t length, unsigned flags,
                                int32_t **tokens, size_t *count, sluice_error *err);

/* Models. */

typedef struct sluice_model sluice_model;

typedef struct {
    const char *path; /* the GGUF file */
    const char *name;
    const char *architecture;
    const char *file_type; /* "Q4_K_M" */
    uint64_t bytes;        /* of the weights that run, so without layers for multi-token prediction */
    uint64_t parameters;
    int32_t layers;
    int32_t logits; /* floats in one row of logits */
    int32_t trained_context;
} sluice_model_info;

/* Downloads or converts the configured model if need be, maps it and checks its headers. */
SLUICE_API sluice_model *sluice_model_open(const sluice_config *config, sluice_error *err);
SLUICE_API void sluice_model_close(sluice_model *model);
SLUICE_API const sluice_model_info *sluice_model_describe(const sluice_model *model);

/* Chat prompts. */

typedef struct sluice_chat sluice_chat;

/* Compiles the model's chat template, or the configured one. `vocab` must outlive the result. */
SLUICE_API sluice_chat *sluice_chat_new(const sluice_vocab *vocab, const sluice_config *config,
                                        sluice_error *err);
SLUICE_API void sluice_chat_free(sluice_chat *chat);
/* The template's source, which belongs to `chat`. */
SLUICE_API const char *sluice_chat_template(const sluice_chat *chat);
/* `request` is a JSON object of template variables: "messages", and any of "tools", "add_generation_prompt"
 * (true if absent) and the template's own. Control-token text inside them stays text. The caller releases
 * *tokens with sluice_free. */
SLUICE_API bool sluice_chat_prompt(const sluice_chat *chat, const char *request, size_t length,
                                   int32_t **tokens, size_t *count, sluice_error *err);

/* Engines: a model placed on devices, with a KV cache that its sequences share. */

typedef struct sluice_engine sluice_engine;

enum { SLUICE_SNAPSHOTS = 4 }; /* for each sequence */

typedef struct {
    int32_t context;   /* tokens that all sequences together may hold */
    int32_t sequences; /* numbered from 0 */
    int32_t chunk;     /* tokens in one pass over the weights */
    int32_t threads;
    int32_t threads_batch;
    const char *devices;  /* those in use, as "cpu (avx2)" */
    bool needs_snapshots; /* the model has windowed or recurrent layers, which cannot be cut back freely */
    int32_t short_chunk;  /* tokens in one pass while a background pass is under way */
} sluice_engine_info;

/* Tokens to append to one sequence. */
typedef struct {
    int32_t sequence;
    const int32_t *tokens;
    size_t count;
    size_t outputs; /* how many of the last tokens need logits */
    float *logits;  /* receives that many rows */
} sluice_input;

/* `model` must outlive the engine; `config` need not. */
SLUICE_API sluice_engine *sluice_engine_new(const sluice_model *model, const sluice_config *config,
                                            sluice_error *err);
SLUICE_API void sluice_engine_free(sluice_engine *engine);
SLUICE_API const sluice_engine_info *sluice_engine_describe(const sluice_engine *engine);
/* An engine works at once, but more slowly while its weights are still being read from the disk. This waits
 * until they are in memory, as a benchmark should. */
SLUICE_API void sluice_engine_await_weights(sluice_engine *engine);
/* Runs inputs of any length, for distinct sequences, together. If the inputs are refused, nothing changes.
 * If a device fails, each sequence is truncated to its length before the call, which leaves it shorter than
 * that only if the engine needs snapshots and had none there. */
SLUICE_API bool sluice_engine_eval(sluice_engine *engine, const sluice_input *inputs, size_t count,
                                   sluice_error *err);
/* A background pass reads up to `chunk` tokens of one input a layer at a time, so that other sequences can be
 * evaluated between its layers. There is one at most. The input's logits must stay valid until it ends. The
 * sequence has its new length at once; truncating it abandons the pass, and keeps none of the pass's tokens.
 */
SLUICE_API bool sluice_engine_begin(sluice_engine *engine, const sluice_input *input, sluice_error *err);
/* Runs the next layer, and sets *done to the share of the pass that is done: 1 once it has ended. A failure
 * abandons the pass. */
SLUICE_API bool sluice_engine_advance(sluice_engine *engine, double *done, sluice_error *err);
SLUICE_API int32_t sluice_engine_length(const sluice_engine *engine, int32_t sequence);
/* Keeps at most the first `length` tokens of a sequence, and returns how many it kept; evaluate the rest
 * again. An engine that needs snapshots goes back to the latest point that it can resume from: the sequence's
 * end, a snapshot, or 0. With windows and no recurrent layers, the last 128 tokens evaluated are such points
 * too. */
SLUICE_API int32_t sluice_engine_truncate(sluice_engine *engine, int32_t sequence, int32_t length);
/* Marks the present length as a point to resume from, until the sequence is cut shorter. One snapshot too
 * many replaces the earliest. Their memory is part of the plan, so this cannot fail. */
SLUICE_API void sluice_engine_snapshot(sluice_engine *engine, int32_t sequence);

/* Reports, as JSON text that the caller releases with sluice_free. docs/library.md lists their fields. */

/* The plugins and devices found, with measured rates and advice. */
SLUICE_API char *sluice_devices_report(const sluice_config *config, sluice_error *err);
/* Where each tensor would go, the memory on each device and the predicted speed. Reads no weights. */
SLUICE_API char *sluice_plan_report(const sluice_model *model, const sluice_config *config,
                                    sluice_error *err);
/* While tracing, queued work on GPUs is timed too, at some cost in speed, and the profile has a Chrome trace.
 */
SLUICE_API bool sluice_engine_trace(sluice_engine *engine, bool on, sluice_error *err);
/* Time per op, device and link, and tokens per expert, since the last such report. */
SLUICE_API char *sluice_profile_report(sluice_engine *engine, sluice_error *err);

/* Sampling. */

typedef struct sluice_sampler sluice_sampler;

SLUICE_API sluice_sampler *sluice_sampler_new(const sluice_config *config, int32_t logits, sluice_error *err);
SLUICE_API void sluice_sampler_free(sluice_sampler *sampler);
/* Picks the token to follow `history`, whose end the penalties look at. */
SLUICE_API bool sluice_sample(sluice_sampler *sampler, const float *logits, const int32_t *history,
                              size_t history_count, int32_t *token, sluice_error *err);

/* Decoders: an engine whose sequence 0 gains several tokens a step where they can be guessed, as
 * docs/speculation.md describes. The tokens are those that sluice_sample would give one by one. */

typedef struct sluice_decoder sluice_decoder;

typedef struct {
    int32_t drafted, accepted;
} sluice_draft_counts;

/* The model and the vocabulary must outlive it. */
SLUICE_API sluice_decoder *sluice_decoder_new(const sluice_model *model, const sluice_vocab *vocab,
                                              const sluice_config *config, sluice_error *err);
SLUICE_API void sluice_decoder_free(sluice_decoder *decoder);
/* It belongs to the decoder. Between replies, use it like any other. */
SLUICE_API sluice_engine *sluice_decoder_engine(sluice_decoder *decoder);
/* Starts a reply, to a text that need not continue the last one. */
SLUICE_API void sluice_decoder_begin(sluice_decoder *decoder);
/* `text` has *count tokens and room for `most`; sequence 0 holds a shorter beginning of it. Reads the rest,
 * and appends at least one token, of which only the last can end generation. */
SLUICE_API bool sluice_decoder_step(sluice_decoder *decoder, sluice_sampler *sampler, int32_t *text,
                                    size_t *count, size_t most, sluice_error *err);
/* Of the present reply. */
SLUICE_API sluice_draft_counts sluice_decoder_drafts(const sluice_decoder *decoder);

#ifdef __cplusplus
}
#endif
#endif
