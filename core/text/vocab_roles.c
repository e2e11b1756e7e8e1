/* The tokens that start and end things. Files name too few of those that end a reply, so we also go by
 * their spelling. */
#include "sluice_reply.h"
#include "text/vocab_tables.h"

static const char *const enders[] = {
    "<|im_end|>",      "<|endoftext|>", "<|fim_pad|>",     "<|repo_name|>", "<|file_sep|>", /* Qwen */
    "<|eot_id|>",      "<|eom_id|>",    "<|end_of_text|>",                                  /* Llama 3 */
    "<|return|>",      "<|call|>",                                                          /* gpt-oss */
    "<end_of_turn>",   "<eos>",                                                             /* Gemma */
    "<|observation|>",                                                                      /* GLM */
};

/* Leaves *token as it is if the key is absent. Files write "none" as -1, signed or not. */
static bool read_token(const sluice_vocab *vocab, const char *key, int32_t *token, sluice_error *err) {
    int64_t number = *token;
    if (!gguf_get_int(vocab->file, key, NO_TOKEN, UINT32_MAX, &number, err))
        return false;
    if (number >= vocab->size && number != UINT32_MAX)
        return FAIL(err, "key %s is %u, but the vocabulary has only %d tokens", key, (uint32_t)number,
                    vocab->size);
    *token = number == UINT32_MAX ? NO_TOKEN : (int32_t)number;
    return true;
}

static int32_t find_token(const sluice_vocab *vocab, token_type type, const char *spelling) {
    for (int32_t token = 0; token < vocab->size; token++)
        if (vocab->tokens[token].type == type && gguf_string_is(vocab->index.of[token], spelling))
            return token;
    return NO_TOKEN;
}

static void set_ending(sluice_vocab *vocab, int32_t token, bool ends) {
    if (token != NO_TOKEN)
        vocab->tokens[token].ends_generation = ends;
}

static bool mark_listed_enders(sluice_vocab *vocab, sluice_error *err) {
    int32_t turn = NO_TOKEN, message = NO_TOKEN;
    if (!read_token(vocab, GGML_KEY("eot_token_id"), &turn, err) ||
        !read_token(vocab, GGML_KEY("eom_token_id"), &message, err))
        return false;
    set_ending(vocab, vocab->eos, true);
    set_ending(vocab, turn, true);
    set_ending(vocab, message, true);
    const gguf_value *list = gguf_find(vocab->file, KEY_END_TOKENS);
    for (uint64_t i = 0; list && i < list->count; i++) {
        if (list->type != GGUF_U32 || gguf_number_at(list, i) >= vocab->size)
            return FAIL(err, "key %s must list tokens of the vocabulary", KEY_END_TOKENS);
        set_ending(vocab, (int32_t)gguf_number_at(list, i), true);
    }
    return true;
}

static void mark_known_enders(sluice_vocab *vocab) {
    for (int32_t token = 0; token < vocab->size; token++) {
        token_entry *entry = &vocab->tokens[token];
        if (entry->type != TOKEN_CONTROL && entry->type != TOKEN_USER_DEFINED)
            continue;
        for (size_t i = 0; i < COUNT_OF(enders); i++)
            if (gguf_string_is(vocab->index.of[token], enders[i])) {
                entry->type = TOKEN_CONTROL; /* or a user's text could end a turn */
                entry->ends_generation = true;
            }
    }
    /* Gemma has a user-defined </s>, which is only HTML. */
    set_ending(vocab, find_token(vocab, TOKEN_CONTROL, "</s>"), true);
    /* In gpt-oss, <|end|> closes one message of a reply that goes on. */
    set_ending(vocab, find_token(vocab, TOKEN_CONTROL, "<|end|>"),
               find_token(vocab, TOKEN_CONTROL, "<|return|>") == NO_TOKEN);
    /* GLM ends its turn by starting the next. */
    if (find_token(vocab, TOKEN_CONTROL, "<|observation|>") != NO_TOKEN)
        set_ending(vocab, find_token(vocab, TOKEN_CONTROL, "<|user|>"), true);
}

bool vocab_read_roles(sluice_vocab *vocab, sluice_error *err) {
    vocab->bos = find_token(vocab, TOKEN_CONTROL, "<s>");
    vocab->eos = find_token(vocab, TOKEN_CONTROL, "</s>");
    vocab->unknown = find_token(vocab, TOKEN_UNKNOWN, "<unk>");
    if (!read_token(vocab, GGML_KEY("bos_token_id"), &vocab->bos, err) ||
        !read_token(vocab, GGML_KEY("eos_token_id"), &vocab->eos, err) ||
        !read_token(vocab, GGML_KEY("unknown_token_id"), &vocab->unknown, err) ||
        !gguf_get_bool(vocab->file, GGML_KEY("add_bos_token"), &vocab->add_bos, err) ||
        !gguf_get_bool(vocab->file, GGML_KEY("add_eos_token"), &vocab->add_eos, err) ||
        !mark_listed_enders(vocab, err))
        return false;
    vocab->add_bos &= vocab->bos != NO_TOKEN;
    vocab->add_eos &= vocab->eos != NO_TOKEN;
    mark_known_enders(vocab);
    return true;
}

int32_t vocab_find_token(const sluice_vocab *vocab, const char *spelling) {
    special_search search = {.text = spelling, .length = strlen(spelling)};
    const special *found = specials_next(&vocab->specials, &search);
    return found && found->text.length == search.length
               ? found->token
               : spellings_find(&vocab->index, spelling, search.length);
}

/* `names` ends with NULL. */
static int32_t infill_token(const sluice_vocab *vocab, const char *key, const char *const *names) {
    int32_t token = NO_TOKEN;
    sluice_error ignored; /* a damaged key counts as an absent one */
    read_token(vocab, key, &token, &ignored);
    for (; token == NO_TOKEN && *names; names++)
        token = vocab_find_token(vocab, *names);
    return token;
}

#define INFILL_TOKEN(key, ...) infill_token(vocab, GGML_KEY(key), (const char *const[]){__VA_ARGS__, NULL})

sluice_infill_tokens sluice_vocab_infill(const sluice_vocab *vocab) {
    return (sluice_infill_tokens){
        .prefix =
            INFILL_TOKEN("fim_pre_token_id", "<|fim_prefix|>", "<fim_prefix>", "<|code_prefix|>", "▁<PRE>"),
        .suffix =
            INFILL_TOKEN("fim_suf_token_id", "<|fim_suffix|>", "<fim_suffix>", "<|code_suffix|>", "▁<SUF>"),
        .middle =
            INFILL_TOKEN("fim_mid_token_id", "<|fim_middle|>", "<fim_middle>", "<|code_middle|>", "▁<MID>"),
        .repository = INFILL_TOKEN("fim_rep_token_id", "<|repo_name|>", "<reponame>"),
        .separator = INFILL_TOKEN("fim_sep_token_id", "<|file_sep|>", "<file_sep>")};
}
