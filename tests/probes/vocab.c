/* Reaches the vocabulary code for the tokenizer tests.
 *
 *   probe-vocab convert FOLDER ROWS OUT.gguf   a vocabulary-only file from a Hugging Face tokenizer
 *   probe-vocab describe FILE                  what the library knows of it and of each token, as JSON
 *   probe-vocab tokenize FILE                  reads [[TEXT, FLAGS, [[BEGIN, END], ...]], ...]; prints the
 * ids */
#include "text/vocab.h"
#include "convert/hf_vocab.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static bool convert(const char *folder, const char *rows, const char *path, sluice_error *err) {
    gguf_writer *writer = gguf_writer_new(err);
    if (!writer)
        return false;
    gguf_put_string(writer, "general.architecture", "llama");
    bool ok = hf_vocab_write(writer, folder, (uint32_t)strtoul(rows, NULL, 10), err) &&
              gguf_write_header(writer, path, err) && gguf_write_end(writer, err);
    gguf_writer_free(writer);
    return ok;
}

static json_t *describe(const sluice_vocab *vocab) {
    json_t *texts = json_array(), *controls = json_array(), *enders = json_array();
    for (int32_t token = 0; token < sluice_vocab_size(vocab); token++) {
        size_t length;
        const char *text = sluice_token_text(vocab, token, &length);
        json_t *bytes = json_array();
        for (size_t i = 0; i < length; i++)
            json_array_append_new(bytes, json_integer((uint8_t)text[i]));
        json_array_append_new(texts, bytes);
        if (sluice_token_is_control(vocab, token))
            json_array_append_new(controls, json_integer(token));
        if (sluice_token_ends_generation(vocab, token))
            json_array_append_new(enders, json_integer(token));
    }
    return json_pack("{so so so si sb}", "texts", texts, "controls", controls, "enders", enders, "added_bos",
                     sluice_vocab_bos(vocab), "adds_space", sluice_vocab_adds_space(vocab));
}

static json_t *tokenize_one(const sluice_vocab *vocab, const json_t *request, sluice_error *err) {
    const json_t *text = json_array_get(request, 0), *ranges = json_array_get(request, 2);
    text_range literal[16];
    size_t literal_count = MIN(json_array_size(ranges), COUNT_OF(literal)), count;
    for (size_t i = 0; i < literal_count; i++) {
        const json_t *range = json_array_get(ranges, i);
        literal[i] = (text_range){(size_t)json_integer_value(json_array_get(range, 0)),
                                  (size_t)json_integer_value(json_array_get(range, 1))};
    }
    int32_t *tokens;
    if (!vocab_tokenize(vocab, json_string_value(text), json_string_length(text),
                        (unsigned)json_integer_value(json_array_get(request, 1)), literal, literal_count,
                        &tokens, &count, err))
        return json_string(err->message);
    json_t *ids = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(ids, json_integer(tokens[i]));
    sluice_free(tokens);
    return ids;
}

static json_t *tokenize_all(const sluice_vocab *vocab, sluice_error *err) {
    json_t *requests = json_loadf(stdin, JSON_ALLOW_NUL, NULL), *results = json_array();
    for (size_t i = 0; i < json_array_size(requests); i++)
        json_array_append_new(results, tokenize_one(vocab, json_array_get(requests, i), err));
    json_decref(requests);
    return results;
}

static bool answer(const char *question, const char *path, sluice_error *err) {
    sluice_config *config = sluice_config_new(err);
    sluice_vocab *vocab =
        config && sluice_config_set(config, "model", path, err) ? sluice_vocab_open(config, err) : NULL;
    sluice_config_free(config);
    if (!vocab)
        return false;
    json_t *result = strcmp(question, "describe") != 0 ? tokenize_all(vocab, err) : describe(vocab);
    json_dumpf(result, stdout, JSON_COMPACT);
    json_decref(result);
    sluice_vocab_close(vocab);
    return true;
}

int main(int argc, char **argv) {
    sluice_error err = {"wrong arguments"};
    if ((argc == 5 && convert(argv[2], argv[3], argv[4], &err)) ||
        (argc == 3 && answer(argv[1], argv[2], &err)))
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
