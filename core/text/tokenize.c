/* From text to tokens: cut out the special tokens, respell the rest as the vocabulary does, and merge it. */
#include "text/merger.h"
#include "text/unicode.h"
#include "text/vocab_tables.h"

#include <string.h>

/* Respelled, a text must stay below the merger's 4 GiB. */
#define MAX_TEXT_BYTES (512 * MIB)

typedef struct {
    const sluice_vocab *vocab;
    buffer tokens;
    buffer normal, spelled;
    merger merging;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    sluice_error *err;
} tokenizer;

static bool emit(tokenizer *t, int32_t token) {
    return buffer_append(&t->tokens, &token, sizeof token, t->err);
}

/* A character that has no token becomes its bytes or, failing that, the unknown token. */
static bool emit_fallback(tokenizer *t, const char *character, size_t length, bool follows_another) {
    const sluice_vocab *vocab = t->vocab;
    for (size_t i = 0; i < length; i++) {
        if (vocab->byte_tokens[(uint8_t)character[i]] != NO_TOKEN)
            continue;
        if (vocab->unknown == NO_TOKEN)
            return FAIL(t->err, "the vocabulary has no token for '%.*s'", (int)length, character);
        /* One unknown token stands for a whole run of such characters. */
        const int32_t *end = (const int32_t *)(t->tokens.data + t->tokens.size);
        return (follows_another && end[-1] == vocab->unknown) || emit(t, vocab->unknown);
    }
    for (size_t i = 0; i < length; i++)
        if (!emit(t, vocab->byte_tokens[(uint8_t)character[i]]))
            return false;
    return true;
}

static bool emit_merged(tokenizer *t, const char *spelled, size_t length) {
    bool ok = merger_run(&t->merging, spelled, length, t->err);
    const merged_part *parts = (const merged_part *)t->merging.parts.data;
    size_t count = t->merging.parts.size / sizeof *parts;
    for (size_t i = 0; ok && i < count; i++) {
        size_t begin = parts[i].begin, end = i + 1 < count ? parts[i + 1].begin : length;
        ok = parts[i].token == NO_TOKEN ? emit_fallback(t, spelled + begin, end - begin, i > 0)
                                        : emit(t, parts[i].token);
    }
    return ok;
}

static bool add_piece(tokenizer *t, const char *piece, size_t length) {
    const sluice_vocab *vocab = t->vocab;
    char *spelled = buffer_reuse(&t->spelled, 2 * length, t->err);
    if (!spelled)
        return false;
    size_t size = 0;
    for (size_t i = 0; i < length; i++) {
        int32_t letter = alphabet_letter((uint8_t)piece[i]);
        if (vocab->rules.letters[letter] == NO_TOKEN)
            continue; /* left out, as it was when the model was trained */
        if (letter >= 0x80)
            spelled[size++] = (char)(0xc0 | letter >> 6);
        spelled[size++] = (char)(letter < 0x80 ? letter : 0x80 | (letter & 0x3f));
    }
    int32_t whole = vocab->whole_pieces && size ? spellings_find(&vocab->index, spelled, size) : NO_TOKEN;
    return whole == NO_TOKEN ? emit_merged(t, spelled, size) : emit(t, whole);
}

static bool add_byte_level(tokenizer *t, const char *text, size_t length) {
    if (t->vocab->nfc) {
        t->normal.size = 0;
        if (!append_nfc(&t->normal, text, length, t->err))
            return false;
        text = t->normal.data;
        length = t->normal.size;
    }
    const size_t *bounds = pcre2_get_ovector_pointer(t->match);
    for (size_t at = 0; at < length; at = bounds[1]) {
        int code = pcre2_match(t->vocab->split, (PCRE2_SPTR)text, length, at, PCRE2_NO_UTF_CHECK, t->match,
                               t->limits);
        if (code < 0)
            return code == PCRE2_ERROR_NOMEMORY
                       ? FAIL_MEMORY(t->err)
                       : FAIL(t->err, "PCRE2 cannot split the text (error %d)", code);
        if (!add_piece(t, text + at, bounds[1] - at))
            return false;
    }
    return true;
}

static bool needs_space(const sluice_vocab *vocab, const char *text, size_t length, bool first) {
    if (!vocab->add_space || vocab->prefix == PREFIX_EVERY)
        return vocab->add_space;
    return *text != ' ' && !starts_with_space_mark(text, length) &&
           (first || vocab->prefix == PREFIX_UNSPACED);
}

static bool add_sentencepiece(tokenizer *t, const char *text, size_t length, bool first) {
    char *spelled = buffer_reuse(&t->spelled, SPACE_MARK_BYTES * (length + 1), t->err), *end = spelled;
    if (!spelled)
        return false;
    if (needs_space(t->vocab, text, length, first))
        end = mempcpy(end, SPACE_MARK, SPACE_MARK_BYTES);
    for (size_t i = 0; i < length; i++) {
        if (text[i] == ' ')
            end = mempcpy(end, SPACE_MARK, SPACE_MARK_BYTES);
        else
            *end++ = text[i];
    }
    return emit_merged(t, spelled, (size_t)(end - spelled));
}

static bool add_plain(tokenizer *t, const char *text, size_t begin, size_t end) {
    if (begin == end)
        return true;
    return t->vocab->split ? add_byte_level(t, text + begin, end - begin)
                           : add_sentencepiece(t, text + begin, end - begin, !begin);
}

static bool add_text(tokenizer *t, special_search search, bool add_special) {
    const sluice_vocab *vocab = t->vocab;
    const special *next = specials_next(&vocab->specials, &search), *last = NULL;
    bool has_bos = next && !search.at && next->token == vocab->bos;
    if (add_special && vocab->add_bos && !has_bos && !emit(t, vocab->bos))
        return false;
    size_t done = 0;
    for (; next; next = specials_next(&vocab->specials, &search)) {
        if (!add_plain(t, search.text, done, search.at) || !emit(t, next->token))
            return false;
        done = search.at += next->text.length;
        last = next;
    }
    bool has_eos = last && done == search.length && last->token == vocab->eos;
    return add_plain(t, search.text, done, search.length) &&
           (!add_special || !vocab->add_eos || has_eos || emit(t, vocab->eos));
}

static bool check_text(const char *text, size_t length, sluice_error *err) {
    if (length > MAX_TEXT_BYTES)
        return FAIL(err, "the text is longer than the limit of %d MiB", (int)(MAX_TEXT_BYTES / MIB));
    size_t valid = utf8_valid_length(text, length);
    if (valid < length)
        return FAIL(err, "the text is not valid UTF-8: byte 0x%02x at offset %zu; convert it to UTF-8",
                    (uint8_t)text[valid], valid);
    return true;
}

static bool prepare(tokenizer *t) {
    t->match = pcre2_match_data_create(1, NULL);
    t->limits = pcre2_match_context_create(NULL);
    if (!t->match || !t->limits)
        return FAIL_MEMORY(t->err);
    /* The patterns step back through a run once, and the run may be longer than PCRE2 allows by default. */
    pcre2_set_match_limit(t->limits, UINT32_MAX);
    return buffer_extend(&t->tokens, 0, t->err); /* so that no tokens is not a NULL */
}

bool vocab_tokenize(const sluice_vocab *vocab, const char *text, size_t length, unsigned flags,
                    const text_range *literal, size_t literal_count, int32_t **tokens, size_t *count,
                    sluice_error *err) {
    const text_range everything = {0, length};
    special_search search = flags & SLUICE_PARSE_SPECIAL
                                ? (special_search){text, length, literal, literal_count, 0}
                                : (special_search){text, length, &everything, 1, 0};
    tokenizer t = {.vocab = vocab, .merging.rules = &vocab->rules, .err = err};
    bool ok =
        check_text(text, length, err) && prepare(&t) && add_text(&t, search, flags & SLUICE_ADD_SPECIAL);
    pcre2_match_context_free(t.limits);
    pcre2_match_data_free(t.match);
    merger_free(&t.merging);
    buffer_free(&t.spelled);
    buffer_free(&t.normal);
    if (!ok)
        buffer_free(&t.tokens);
    *tokens = (int32_t *)t.tokens.data;
    *count = t.tokens.size / sizeof **tokens;
    return ok;
}

bool sluice_tokenize(const sluice_vocab *vocab, const char *text, size_t length, unsigned flags,
                     int32_t **tokens, size_t *count, sluice_error *err) {
    return vocab_tokenize(vocab, text, length, flags, NULL, 0, tokens, count, err);
}
