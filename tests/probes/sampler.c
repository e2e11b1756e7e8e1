/* Samples again and again from one row of float logits, and prints the tokens. The variable GRAMMAR may hold
 * GBNF for the first token of the configured model. Usage: probe-sampler LOGITS_FILE HISTORY_FILE DRAWS
 * [SETTING VALUE]... */
#include "engine/sampler.h"
#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool sample(const sluice_config *config, const buffer *logits, const buffer *history, long draws,
                   matcher *grammar, sluice_error *err) {
    sluice_sampler *sampler = sluice_sampler_new(config, (int32_t)(logits->size / sizeof(float)), err);
    const float *row = (const float *)logits->data;
    const int32_t *earlier = (const int32_t *)history->data;
    size_t count = history->size / sizeof *earlier;
    bool ok = sampler;
    for (int32_t token; ok && draws--;) {
        ok = grammar ? sampler_pick(sampler, row, earlier, count, grammar, &token, err)
                     : sluice_sample(sampler, row, earlier, count, &token, err);
        if (ok)
            printf("%d\n", token);
    }
    sluice_sampler_free(sampler);
    return ok;
}

static bool sample_within(const char *gbnf, const sluice_config *config, const buffer *logits,
                          const buffer *history, long draws, sluice_error *err) {
    sluice_vocab *vocab = sluice_vocab_open(config, err);
    token_trie *trie = vocab ? token_trie_new(vocab, err) : NULL;
    sluice_grammar *grammar = trie ? sluice_grammar_from_gbnf(gbnf, strlen(gbnf), err) : NULL;
    matcher *m = grammar ? matcher_new(grammar, trie, err) : NULL;
    bool ok = m && sample(config, logits, history, draws, m, err);
    matcher_free(m);
    sluice_grammar_free(grammar);
    token_trie_free(trie);
    sluice_vocab_close(vocab);
    return ok;
}

int main(int argc, char **argv) {
    sluice_error err = {"too few arguments"};
    buffer logits = {0}, history = {0};
    sluice_config *config = argc >= 4 ? sluice_config_new(&err) : NULL;
    bool ok = config && file_read(argv[1], GIB, &logits, &err) && file_read(argv[2], GIB, &history, &err);
    for (int i = 4; ok && i + 1 < argc; i += 2)
        ok = sluice_config_set(config, argv[i], argv[i + 1], &err);
    const char *gbnf = getenv("GRAMMAR");
    long draws = ok ? strtol(argv[3], NULL, 10) : 0;
    ok = ok && (gbnf ? sample_within(gbnf, config, &logits, &history, draws, &err)
                     : sample(config, &logits, &history, draws, NULL, &err));
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    buffer_free(&logits);
    buffer_free(&history);
    sluice_config_free(config);
    return !ok;
}
