/* Loading a vocabulary from a GGUF file's keys, and what it knows of each token. */
#include "text/split_patterns.h"
#include "text/unicode.h"
#include "text/vocab_tables.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { MAX_TOKEN_BYTES = 1 << 16, PREFETCH_TOKENS = 16 };

static const gguf_value *find_strings(const sluice_vocab *vocab, const char *key, sluice_error *err) {
    const gguf_value *value = gguf_find(vocab->file, key);
    if (value && value->is_array && value->type == GGUF_STRING)
        return value;
    FAIL(err, "the vocabulary is damaged: key %s must be a list of strings", key);
    return NULL;
}

/* *out is NULL if the key is absent. */
static bool find_token_numbers(const sluice_vocab *vocab, const char *key, const gguf_value **out,
                               sluice_error *err) {
    *out = gguf_find(vocab->file, key);
    if (*out && (!gguf_type_bytes((*out)->type) || (*out)->count < (uint64_t)vocab->size))
        return FAIL(err, "the vocabulary is damaged: key %s must have a number for each of %d tokens", key,
                    vocab->size);
    return true;
}

static bool read_spellings(sluice_vocab *vocab, sluice_error *err) {
    const gguf_value *list = find_strings(vocab, GGML_KEY("tokens"), err);
    if (!list)
        return false;
    if (!list->count || list->count > MAX_TOKENS)
        return FAIL(err, "the vocabulary has %zu tokens; it must have 1 to %d", (size_t)list->count,
                    MAX_TOKENS);
    vocab->size = (int32_t)list->count;
    gguf_string *spelled = arena_alloc(&vocab->memory, list->count, sizeof *spelled, err);
    if (!spelled)
        return false;
    const uint8_t *cursor = list->data;
    for (int32_t token = 0; token < vocab->size; token++) {
        spelled[token] = gguf_next_string(&cursor);
        if (spelled[token].length > MAX_TOKEN_BYTES)
            return FAIL(err, "token %d is longer than the limit of %d bytes", token, MAX_TOKEN_BYTES);
    }
    return spellings_init(&vocab->index, spelled, list->count, &vocab->memory, err);
}

static bool read_types(sluice_vocab *vocab, sluice_error *err) {
    const gguf_value *types;
    vocab->tokens = arena_alloc(&vocab->memory, (size_t)vocab->size, sizeof *vocab->tokens, err);
    if (!vocab->tokens || !find_token_numbers(vocab, GGML_KEY("token_type"), &types, err))
        return false;
    for (int32_t token = 0; token < vocab->size; token++) {
        double type = types ? gguf_number_at(types, (uint64_t)token) : TOKEN_NORMAL;
        vocab->tokens[token].type = type >= TOKEN_NORMAL && type <= TOKEN_BYTE ? (uint8_t)type : TOKEN_NORMAL;
    }
    return true;
}

/* Gives each token's spelling to the table that finds it in a text. */
static bool index_tokens(sluice_vocab *vocab, sluice_error *err) {
    for (size_t byte = 0; byte < COUNT_OF(vocab->byte_tokens); byte++)
        vocab->byte_tokens[byte] = NO_TOKEN;
    for (int32_t token = 0; token < vocab->size; token++) {
        gguf_string spelling = vocab->index.of[token];
        token_type type = vocab->tokens[token].type;
        bool control = sluice_token_is_control(vocab, token);
        spellings_prefetch(&vocab->index, vocab->index.of[MIN(token + PREFETCH_TOKENS, vocab->size - 1)]);
        if (type == TOKEN_BYTE && spelled_byte(spelling) >= 0)
            vocab->byte_tokens[spelled_byte(spelling)] = token;
        else if (!control && type != TOKEN_UNUSED)
            spellings_add(&vocab->index, token);
        /* Half a character must not be cut out of a text. */
        if ((control || type == TOKEN_USER_DEFINED) &&
            utf8_valid_length(spelling.data, spelling.length) == spelling.length &&
            !specials_add(&vocab->specials, (special){spelling, token, control}, err))
            return false;
    }
    specials_seal(&vocab->specials);
    return true;
}

/* Writes the bytes that a spelling stands for. `bytes` has one for each character of the alphabet, else -1.
 */
static char *decode_letters(char *out, gguf_string spelling, const int16_t bytes[ALPHABET_END]) {
    for (const uint8_t *at = (const uint8_t *)spelling.data, *end = at + spelling.length; at < end;) {
        int32_t letter = *at;
        ptrdiff_t length = letter < 0x80 ? 1 : utf8proc_iterate(at, end - at, &letter);
        bool known = length > 0 && letter < ALPHABET_END && bytes[letter] >= 0;
        *out++ = (char)(known ? bytes[letter] : *at);
        at += known ? length : 1;
    }
    return out;
}

static char *decode_spaces(char *out, gguf_string spelling) {
    for (size_t at = 0; at < spelling.length;) {
        bool space = starts_with_space_mark(spelling.data + at, spelling.length - at);
        *out++ = space ? ' ' : spelling.data[at];
        at += space ? SPACE_MARK_BYTES : 1;
    }
    return out;
}

static char *decode_token(const sluice_vocab *vocab, int32_t token, const int16_t *bytes, char *out) {
    gguf_string spelling = vocab->index.of[token];
    token_type type = vocab->tokens[token].type;
    if (type == TOKEN_UNUSED)
        return out;
    if (type == TOKEN_BYTE && spelled_byte(spelling) >= 0) {
        *out = (char)spelled_byte(spelling);
        return out + 1;
    }
    if (sluice_token_is_control(vocab, token) || (vocab->split && type == TOKEN_USER_DEFINED))
        return mempcpy(out, spelling.data, spelling.length);
    return vocab->split ? decode_letters(out, spelling, bytes) : decode_spaces(out, spelling);
}

static bool decode_tokens(sluice_vocab *vocab, sluice_error *err) {
    int16_t bytes[ALPHABET_END];
    memset(bytes, -1, sizeof bytes);
    for (int byte = 0; byte <= UINT8_MAX; byte++)
        bytes[alphabet_letter((uint8_t)byte)] = (int16_t)byte;
    size_t room = 0;
    for (int32_t token = 0; token < vocab->size; token++)
        room += vocab->index.of[token].length + 1;
    char *text = arena_alloc(&vocab->memory, room, 1, err);
    if (!text)
        return false;
    for (int32_t token = 0; token < vocab->size; token++) {
        char *end = decode_token(vocab, token, bytes, text);
        vocab->tokens[token].text = text;
        vocab->tokens[token].length = (uint32_t)(end - text);
        text = end + 1;
    }
    return true;
}

static bool read_tokens(sluice_vocab *vocab, sluice_error *err) {
    return read_spellings(vocab, err) && read_types(vocab, err) && vocab_read_roles(vocab, err) &&
           index_tokens(vocab, err) && decode_tokens(vocab, err);
}

static bool read_split_pattern(sluice_vocab *vocab, sluice_error *err) {
    gguf_string name = {0};
    if (!gguf_get_string(vocab->file, GGML_KEY("pre"), &name, err))
        return false;
    if (!name.length)
        return FAIL(err,
                    "key %s is missing, so the file does not say how to split text; convert the model again",
                    GGML_KEY("pre"));
    const split_pattern *pattern = split_pattern_named(name, err);
    if (!pattern)
        return false;
    vocab->nfc = pattern->nfc;
    vocab->whole_pieces = pattern->whole_pieces;
    vocab->add_bos = pattern->adds_bos;
    int code;
    size_t offset;
    vocab->split = pcre2_compile((PCRE2_SPTR)pattern->expression, PCRE2_ZERO_TERMINATED,
                                 PCRE2_UTF | PCRE2_ANCHORED, &code, &offset, NULL);
    if (!vocab->split)
        return code == PCRE2_ERROR_HEAP_FAILED
                   ? FAIL_MEMORY(err)
                   : FAIL(err, "PCRE2 cannot compile the split pattern (error %d)", code);
    /* Where the system forbids making code, PCRE2 interprets the pattern instead. */
    pcre2_jit_compile(vocab->split, PCRE2_JIT_COMPLETE);
    return gguf_get_bool(vocab->file, KEY_NFC, &vocab->nfc, err) &&
           gguf_get_bool(vocab->file, KEY_WHOLE_PIECES, &vocab->whole_pieces, err);
}

static bool read_byte_level(sluice_vocab *vocab, sluice_error *err) {
    if (!read_split_pattern(vocab, err) || !read_tokens(vocab, err))
        return false;
    const gguf_value *merges = find_strings(vocab, GGML_KEY("merges"), err);
    return merges && merge_rules_from_list(&vocab->rules, &vocab->index, merges, &vocab->memory, err);
}

static bool read_sentencepiece(sluice_vocab *vocab, sluice_error *err) {
    const gguf_value *scores;
    int64_t prefix = PREFIX_EVERY;
    vocab->add_bos = vocab->add_space = true;
    if (!gguf_get_bool(vocab->file, GGML_KEY("add_space_prefix"), &vocab->add_space, err) ||
        !gguf_get_int(vocab->file, KEY_PREFIX_RULE, PREFIX_EVERY, PREFIX_FIRST_UNSPACED, &prefix, err))
        return false;
    vocab->prefix = (prefix_rule)prefix;
    return read_tokens(vocab, err) && find_token_numbers(vocab, GGML_KEY("scores"), &scores, err) &&
           merge_rules_from_scores(&vocab->rules, &vocab->index, scores, (size_t)vocab->size, &vocab->memory,
                                   err);
}

static bool read_vocab(sluice_vocab *vocab, sluice_error *err) {
    gguf_string model = {0};
    if (!gguf_get_string(vocab->file, GGML_KEY("model"), &model, err))
        return false;
    if (gguf_string_is(model, "gpt2"))
        return read_byte_level(vocab, err);
    if (gguf_string_is(model, "llama"))
        return read_sentencepiece(vocab, err);
    if (!model.length || gguf_string_is(model, "none") || gguf_string_is(model, "no_vocab"))
        return FAIL(err,
                    "the file has no tokenizer, so it cannot read or write text; use a model that has one");
    return FAIL(err,
                "the tokenizer '%.*s' is not supported; use a model with byte-level BPE (gpt2) or "
                "SentencePiece (llama)",
                (int)MIN(model.length, 100), model.data);
}

sluice_vocab *vocab_open(const char *path, sluice_error *err) {
    sluice_vocab *vocab = allocate(1, sizeof *vocab, err);
    if (vocab)
        vocab->file = gguf_open(path, GGUF_METADATA, err);
    if (vocab && vocab->file) {
        if (read_vocab(vocab, err))
            return vocab;
        error_prefix(err, "%s", vocab->file->path);
    }
    sluice_vocab_close(vocab);
    return NULL;
}

void sluice_vocab_close(sluice_vocab *vocab) {
    if (!vocab)
        return;
    pcre2_code_free(vocab->split);
    specials_free(&vocab->specials);
    arena_free(&vocab->memory);
    gguf_close(vocab->file);
    free(vocab);
}

/* A model may have more logits than tokens. Those stand for nothing. */
static const token_entry *entry_of(const sluice_vocab *vocab, int32_t token) {
    static const token_entry nothing = {.text = "", .type = TOKEN_UNUSED};
    return token >= 0 && token < vocab->size ? &vocab->tokens[token] : &nothing;
}

int32_t sluice_vocab_size(const sluice_vocab *vocab) {
    return vocab->size;
}

int32_t sluice_vocab_bos(const sluice_vocab *vocab) {
    return vocab->add_bos ? vocab->bos : NO_TOKEN;
}

bool sluice_vocab_adds_space(const sluice_vocab *vocab) {
    return vocab->add_space;
}

bool sluice_token_ends_generation(const sluice_vocab *vocab, int32_t token) {
    return entry_of(vocab, token)->ends_generation;
}

bool sluice_token_is_control(const sluice_vocab *vocab, int32_t token) {
    token_type type = entry_of(vocab, token)->type;
    return type == TOKEN_CONTROL || type == TOKEN_UNKNOWN;
}

const char *sluice_token_text(const sluice_vocab *vocab, int32_t token, size_t *length) {
    *length = entry_of(vocab, token)->length;
    return entry_of(vocab, token)->text;
}

const gguf *vocab_file(const sluice_vocab *vocab) {
    return vocab->file;
}

int32_t vocab_bos_token(const sluice_vocab *vocab) {
    return vocab->bos;
}

int32_t vocab_eos_token(const sluice_vocab *vocab) {
    return vocab->eos;
}
