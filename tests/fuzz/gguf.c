/* The header of a GGUF file, perhaps that of a second shard, and perhaps a text to tokenize. The file is
 * opened as it is, and then with zeros for weights as a model and as a vocabulary. */
#include "support.h"
#include "text/grammar/matcher.h"
#include "text/vocab.h"

#include <unistd.h>

#define FIRST "model-00001-of-00002.gguf"
#define SECOND "model-00002-of-00002.gguf"
#define SAMPLE "ab ba, it's 1234 e\xcc\x81 世界<s>\n\n  <|im_end|>aab "
#define REQUEST "{\"messages\": [{\"role\": \"user\", \"content\": \"ab <s>\"}]}"

enum { PADDED_BYTES = 2 << 20, LOGITS = 100 };

static void check_value(const gguf *file, const gguf_value *value) {
    const uint8_t *end = value->data + value->count * gguf_type_bytes(value->type);
    for (uint64_t i = 0; value->type == GGUF_STRING && i < value->count; i++)
        gguf_next_string(&end);
    REQUIRE(end <= file->shards[0].data + file->shards[0].size && gguf_find(file, value->key) == value);
}

static void check_tables(const gguf *file) {
    for (size_t i = 0; i < file->value_count; i++)
        check_value(file, &file->values[i]);
    for (size_t i = 0; i < file->tensor_count; i++) {
        const gguf_tensor *t = &file->tensors[i];
        REQUIRE(t->shard < file->shard_count && t->offset <= file->shards[t->shard].size &&
                t->bytes <= file->shards[t->shard].size - t->offset && gguf_find_tensor(file, t->name) == t);
    }
}

static void check_tokens(const sluice_vocab *vocab, int32_t *tokens, size_t count) {
    for (size_t i = 0, length; i < count; i++) {
        const char *text = sluice_token_text(vocab, tokens[i], &length);
        REQUIRE(tokens[i] >= 0 && tokens[i] < sluice_vocab_size(vocab) && !text[length]);
    }
    sluice_free(tokens);
}

static void mask_tokens(const sluice_vocab *vocab) {
    static sluice_grammar *grammar;
    if (!grammar)
        grammar = sluice_grammar_from_gbnf("root ::= [a-m ]*", strlen("root ::= [a-m ]*"), &last_error);
    float logits[LOGITS] = {0};
    token_trie *trie = token_trie_new(vocab, &last_error);
    matcher *m = trie ? matcher_new(grammar, trie, &last_error) : NULL;
    REQUIRE(m && matcher_mask(m, logits, LOGITS, &last_error));
    matcher_free(m);
    token_trie_free(trie);
}

static void use_vocab(const sluice_vocab *vocab, const sluice_config *config, slice text) {
    int32_t *tokens;
    size_t count;
    for (unsigned flags = 0; flags <= (SLUICE_ADD_SPECIAL | SLUICE_PARSE_SPECIAL); flags += 3)
        if (sluice_tokenize(vocab, text.data, text.size, flags, &tokens, &count, &last_error))
            check_tokens(vocab, tokens, count);
    sluice_vocab_infill(vocab);
    mask_tokens(vocab);
    sluice_chat *chat = sluice_chat_new(vocab, config, &last_error);
    if (chat && sluice_chat_prompt(chat, REQUEST, strlen(REQUEST), &tokens, &count, &last_error))
        check_tokens(vocab, tokens, count);
    sluice_chat_free(chat);
}

static bool opens(gguf_extent extent) {
    gguf *file = gguf_open(FIRST, extent, &last_error);
    bool ok = file;
    if (ok)
        check_tables(file);
    gguf_close(file);
    return ok;
}

void fuzz(slice input) {
    static sluice_config *config;
    if (!config)
        config = config_with("model", FIRST);
    write_file(FIRST, take_part(&input), 0);
    write_file(SECOND, take_part(&input), PADDED_BYTES);
    opens(GGUF_WHOLE);
    if (!opens(GGUF_METADATA))
        return;
    sluice_vocab *vocab = sluice_vocab_open(config, &last_error);
    if (vocab)
        use_vocab(vocab, config, input.size ? input : (slice){SAMPLE, strlen(SAMPLE)});
    sluice_vocab_close(vocab);
    REQUIRE(!truncate(FIRST, PADDED_BYTES));
    if (opens(GGUF_WHOLE))
        sluice_model_close(sluice_model_open(config, &last_error));
}
