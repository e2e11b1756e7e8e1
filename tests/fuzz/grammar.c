/* A JSON schema if the input starts with a brace, or else GBNF. What a schema lets a model finish is JSON. */
#include "walk.h"

static void check_finished(const walk *w) {
    buffer text = {0};
    for (size_t i = 0, length; i < w->count; i++) {
        const char *bytes = sluice_token_text(shared_vocab(), w->tokens[i], &length);
        REQUIRE(buffer_append(&text, bytes, length, &last_error));
    }
    REQUIRE(text.size && is_json((slice){text.data, text.size}));
    buffer_free(&text);
}

void fuzz(slice input) {
    bool is_schema = input.size && input.data[0] == '{';
    sluice_grammar *grammar = is_schema ? sluice_grammar_from_schema(input.data, input.size, &last_error)
                                        : sluice_grammar_from_gbnf(input.data, input.size, &last_error);
    if (!grammar)
        return;
    walk w = walk_grammar(grammar, hash_of(input));
    if (is_schema && w.ended)
        check_finished(&w);
    sluice_grammar_free(grammar);
}
