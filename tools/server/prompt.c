/* Prompts that do not go through the chat template: raw text, token ids, and fill-in-the-middle. */
#include "generation.h"

#include <stdlib.h>
#include <string.h>

static void add_known_token(exchange *x, bytes *tokens, int32_t token) {
    if (token >= 0)
        add_bytes(x, tokens, &token, sizeof token);
}

void add_token(exchange *x, bytes *tokens, const json_t *id) {
    json_int_t token = json_is_integer(id) ? json_integer_value(id) : -1;
    if (token < 0 || token >= x->server->token_count)
        REFUSE(x, "a token id must be a whole number from 0 to %d", x->server->token_count - 1);
    else
        add_known_token(x, tokens, (int32_t)token);
}

static void add_tokenized(exchange *x, bytes *tokens, const char *text, size_t length, unsigned flags) {
    int32_t *found;
    size_t count;
    sluice_error err;
    if (x->status)
        return;
    if (!sluice_tokenize(x->server->vocab, text, length, flags, &found, &count, &err)) {
        refuse_for(x, "", &err);
        return;
    }
    add_bytes(x, tokens, found, count * sizeof *found);
    sluice_free(found);
}

void add_tokens_of(exchange *x, bytes *tokens, const json_t *text, unsigned flags) {
    if (text)
        add_tokenized(x, tokens, json_string_value(text), json_string_length(text), flags);
}

void add_prompt(exchange *x, bytes *tokens, const json_t *prompt, unsigned flags) {
    if (json_is_array(json_array_get(prompt, 0)) && json_array_size(prompt) == 1)
        prompt = json_array_get(prompt, 0);
    if (json_is_string(prompt))
        add_tokens_of(x, tokens, prompt, flags);
    else if (!json_is_array(prompt))
        REFUSE(x, "the prompt must be a string or an array of token ids");
    bool has_ids = false, has_lists = false;
    size_t i;
    const json_t *item;
    json_array_foreach(prompt, i, item) {
        has_ids |= json_is_number(item);
        has_lists |= json_is_array(item);
        if (json_is_string(item))
            add_tokens_of(x, tokens, item, i ? flags & ~SLUICE_ADD_SPECIAL : flags);
        else if (!json_is_array(item))
            add_token(x, tokens, item);
    }
    if (has_lists || (json_array_size(prompt) > 1 && !has_ids))
        REFUSE(x, "send one prompt in each request; requests that arrive together run together");
}

json_t *detokenize(exchange *x, const bytes *tokens) {
    bytes text = {0};
    for (size_t i = 0; i < count_tokens(tokens); i++) {
        size_t length;
        const char *piece = sluice_token_text(x->server->vocab, tokens_in(tokens)[i], &length);
        add_bytes(x, &text, piece, length);
    }
    json_t *value = json_from_bytes(text.data, text.length);
    free(text.data);
    return value;
}

static void add_heading(exchange *x, bytes *tokens, int32_t token, const char *name) {
    bytes line = {0};
    add_known_token(x, tokens, token);
    if (add_bytes(x, &line, name, strlen(name)) && add_bytes(x, &line, "\n", 1))
        add_tokenized(x, tokens, line.data, line.length, 0);
    free(line.data);
}

/* The layout of a repository that Qwen's coders were trained on, with llama-server's stand-ins for names. */
static void add_other_files(exchange *x, bytes *tokens, const json_t *files) {
    const sluice_infill_tokens *marks = &x->server->infill;
    if (marks->repository >= 0)
        add_heading(x, tokens, marks->repository, "myproject");
    size_t i;
    const json_t *file;
    json_array_foreach(files, i, file) {
        const char *name = field_of(x, file, "filename", JSON_STRING) ? cli_text(file, "filename") : "tmp";
        add_heading(x, tokens, marks->separator, marks->separator < 0 ? "\n\n--- snippet ---\n" : name);
        add_tokens_of(x, tokens, field_needed(x, file, "text", JSON_STRING), 0);
    }
    if (marks->separator >= 0)
        add_heading(x, tokens, marks->separator, "filename");
}

void add_infill_prompt(exchange *x, bytes *tokens, const json_t *files, const json_t *prefix,
                       const json_t *suffix, const json_t *line) {
    const sluice_infill_tokens *marks = &x->server->infill;
    if (marks->prefix < 0 || marks->suffix < 0 || marks->middle < 0)
        REFUSE(x, "this model has no tokens for filling in the middle; serve a code model that has them");
    add_known_token(x, tokens, sluice_vocab_bos(x->server->vocab));
    add_other_files(x, tokens, files);
    add_known_token(x, tokens, marks->prefix);
    add_tokens_of(x, tokens, prefix, 0);
    add_tokens_of(x, tokens, line, 0);
    add_known_token(x, tokens, marks->suffix);
    add_tokens_of(x, tokens, suffix, 0);
    add_known_token(x, tokens, marks->middle);
}
