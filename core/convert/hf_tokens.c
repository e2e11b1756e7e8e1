/* Numbering, typing and padding the tokens, and turning merges into GGUF's strings or scores. */
#include "convert/hf_tokens.h"

#include "text/merge_rules.h"

#include <stdlib.h>

static bool is_row(const hf_tokens *tokens, double id) {
    return id >= 0 && id < tokens->count;
}

static bool same_string(gguf_string a, gguf_string b) {
    return a.length == b.length && (!a.length || !memcmp(a.data, b.data, a.length));
}

int32_t hf_tokens_find(const hf_tokens *tokens, const json_t *value) {
    if (json_is_number(value))
        return is_row(tokens, json_number_value(value)) ? (int32_t)json_number_value(value) : NO_TOKEN;
    gguf_string wanted = string_of_json(json_is_object(value) ? json_object_get(value, "content") : value);
    for (uint32_t token = 0; wanted.length && token < tokens->count; token++)
        if (same_string(tokens->spellings[token], wanted))
            return (int32_t)token;
    return NO_TOKEN;
}

static bool read_ordinary(hf_tokens *tokens, json_t *vocab, bool sentencepiece, sluice_error *err) {
    const char *key;
    const json_t *id;
    json_object_foreach(vocab, key, id) {
        int32_t token = json_is_number(id) ? hf_tokens_find(tokens, id) : NO_TOKEN;
        if (token == NO_TOKEN)
            return FAIL(err,
                        "token '%.100s' has no id among the %u rows of the embedding table; use the "
                        "tokenizer that belongs to this model",
                        key, tokens->count);
        if (tokens->types[token])
            return FAIL(err, "two tokens have the id %d", token);
        tokens->spellings[token] = (gguf_string){key, strlen(key)};
        tokens->types[token] =
            sentencepiece && spelled_byte(tokens->spellings[token]) >= 0 ? TOKEN_BYTE : TOKEN_NORMAL;
    }
    return true;
}

static bool is_wrapped(gguf_string text, const char *open, const char *close) {
    return text.length > strlen(open) + strlen(close) && !memcmp(text.data, open, strlen(open)) &&
           !memcmp(text.data + text.length - strlen(close), close, strlen(close));
}

static bool read_added(hf_tokens *tokens, double id, const json_t *entry, bool sentencepiece,
                       sluice_error *err) {
    gguf_string text = string_of_json(json_object_get(entry, "content"));
    /* A text model may lack the rows of tokens that were added for images. */
    if (!is_row(tokens, id) || !text.length)
        return true;
    if (json_is_true(json_object_get(entry, "lstrip")) || json_is_true(json_object_get(entry, "rstrip")) ||
        json_is_true(json_object_get(entry, "single_word")))
        return FAIL(
            err, "the added token '%.100s' has lstrip, rstrip or single_word set, which GGUF cannot express",
            text.data);
    int32_t *type = &tokens->types[(uint32_t)id];
    tokens->spellings[(uint32_t)id] = text;
    /* Some makers leave role markers unflagged. As control tokens, a user's text cannot forge them. */
    if (json_is_true(json_object_get(entry, "special")) || is_wrapped(text, "<|", "|>") ||
        is_wrapped(text, "<｜", "｜>"))
        *type = TOKEN_CONTROL;
    /* Gemma lists its runs of spaces as added tokens, but it is merges that make them from spaces. */
    else if (*type != TOKEN_CONTROL && !(sentencepiece && *type && strstr(text.data, SPACE_MARK)))
        *type = TOKEN_USER_DEFINED;
    return true;
}

static bool read_all_added(hf_tokens *tokens, const json_t *list, json_t *by_id, bool sentencepiece,
                           sluice_error *err) {
    const json_t *entry;
    for (size_t i = 0; (entry = json_array_get(list, i)); i++) {
        const json_t *id = json_object_get(entry, "id");
        if (!json_is_number(id))
            return FAIL(err, "added token %zu has no id", i);
        if (!read_added(tokens, json_number_value(id), entry, sentencepiece, err))
            return false;
    }
    const char *key;
    json_object_foreach(by_id, key, entry) {
        char *end;
        double id = (double)strtol(key, &end, 10);
        if (end != key && !read_added(tokens, id, entry, sentencepiece, err))
            return false;
    }
    return true;
}

static bool pad(hf_tokens *tokens, sluice_error *err) {
    for (uint32_t token = 0; token < tokens->count; token++) {
        if (tokens->types[token])
            continue;
        const char *name = arena_printf(&tokens->memory, err, "[PAD%u]", token);
        if (!name)
            return false;
        tokens->spellings[token] = (gguf_string){name, strlen(name)};
        tokens->types[token] = TOKEN_UNUSED;
    }
    return true;
}

/* A merge is "LEFT RIGHT" or ["LEFT", "RIGHT"]. */
static bool split_merge(const json_t *entry, gguf_string *left, gguf_string *right) {
    *left = string_of_json(json_array_get(entry, 0));
    *right = string_of_json(json_array_get(entry, 1));
    return (left->length && right->length) || split_at_space(string_of_json(entry), left, right);
}

static gguf_string join(arena *memory, gguf_string left, const char *between, gguf_string right,
                        sluice_error *err) {
    size_t length = left.length + strlen(between) + right.length;
    char *text = arena_alloc(memory, length + 1, 1, err);
    if (text)
        memcpy(stpcpy(mempcpy(text, left.data, left.length), between), right.data, right.length);
    return (gguf_string){text, length};
}

static bool read_merges(hf_tokens *tokens, const json_t *list, const hf_pipeline *pipeline,
                        sluice_error *err) {
    tokens->merge_count = json_array_size(list);
    if (tokens->merge_count > MAX_MERGES)
        return FAIL(err, "there are more than the limit of %d merges", MAX_MERGES);
    tokens->merges = arena_alloc(&tokens->memory, tokens->merge_count, sizeof *tokens->merges, err);
    for (size_t i = 0; tokens->merges && i < tokens->merge_count; i++) {
        gguf_string left, right;
        if (!split_merge(json_array_get(list, i), &left, &right))
            return FAIL(err, "merge %zu is not a pair of tokens", i);
        if (pipeline->splits_words && starts_with_space_mark(right.data, right.length))
            return FAIL(err, "a Metaspace step that splits where merge %zu joins is not supported", i);
        tokens->merges[i] = join(&tokens->memory, left, pipeline->pattern ? " " : "", right, err);
        if (!tokens->merges[i].data)
            return false;
    }
    return tokens->merges;
}

/* The earlier the first merge that makes a token, the higher its score. */
static bool score(hf_tokens *tokens, const json_t *vocab, sluice_error *err) {
    tokens->scores = arena_alloc(&tokens->memory, tokens->count, sizeof *tokens->scores, err);
    if (!tokens->scores)
        return false;
    for (uint32_t token = 0; token < tokens->count; token++)
        tokens->scores[token] = -(float)tokens->merge_count;
    for (size_t i = tokens->merge_count; i--;) {
        int32_t token = hf_tokens_find(tokens, json_object_get(vocab, tokens->merges[i].data));
        if (token != NO_TOKEN)
            tokens->scores[token] = -(float)i;
    }
    return true;
}

bool hf_tokens_read(const json_t *tokenizer, const json_t *settings, const hf_pipeline *pipeline,
                    uint32_t rows, hf_tokens *out, sluice_error *err) {
    *out = (hf_tokens){.count = rows};
    if (rows > MAX_TOKENS)
        return FAIL(err, "the model has more than the limit of %d tokens", MAX_TOKENS);
    const json_t *model = json_object_get(tokenizer, "model");
    json_t *vocab = json_object_get(model, "vocab");
    bool sentencepiece = !pipeline->pattern;
    out->spellings = arena_alloc(&out->memory, rows, sizeof *out->spellings, err);
    out->types = arena_alloc(&out->memory, rows, sizeof *out->types, err);
    if (!out->spellings || !out->types || !read_ordinary(out, vocab, sentencepiece, err) ||
        !read_all_added(out, json_object_get(tokenizer, "added_tokens"),
                        json_object_get(settings, "added_tokens_decoder"), sentencepiece, err) ||
        !pad(out, err) || !read_merges(out, json_object_get(model, "merges"), pipeline, err))
        return false;
    return !sentencepiece || score(out, vocab, err);
}
