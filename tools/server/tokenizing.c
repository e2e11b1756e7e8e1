/* llama-server's /tokenize and /detokenize. */
#include "generation.h"
#include "routes.h"

#include <stdlib.h>

/* A piece that is only part of a character is given as its bytes. */
static json_t *describe_piece(exchange *x, int32_t token) {
    size_t length;
    const char *text = sluice_token_text(x->server->vocab, token, &length);
    json_error_t fault;
    json_t *piece = json_pack_ex(&fault, 0, "s%", text, length);
    bool is_partial = !piece && json_error_code(&fault) == json_error_invalid_utf8;
    return json_pack("{si so}", "id", token, "piece", is_partial ? token_bytes(x, token) : piece);
}

/* Written token by token: as one value, the tokens of a large text would take a hundred times its size. */
void handle_tokenize(exchange *x) {
    const json_t *body = x->body, *content = field(body, "content");
    unsigned flags = (field_switch(x, body, "add_special", false) ? SLUICE_ADD_SPECIAL : 0) |
                     (field_switch(x, body, "parse_special", true) ? SLUICE_PARSE_SPECIAL : 0);
    bool with_pieces = field_switch(x, body, "with_pieces", false);
    bytes tokens = {0};
    if (content)
        add_prompt(x, &tokens, content, flags);
    send_text(x, "{\"tokens\":[");
    for (size_t i = 0; !x->status && i < count_tokens(&tokens); i++) {
        int32_t token = tokens_in(&tokens)[i];
        size_t before = x->out.length;
        send_text(x, i ? "," : "");
        answer(x, with_pieces ? describe_piece(x, token) : json_integer(token));
        hold_bytes(x, x->out.length - before);
    }
    send_text(x, "]}");
    free(tokens.data);
}

void handle_detokenize(exchange *x) {
    const json_t *ids = field_of(x, x->body, "tokens", JSON_ARRAY);
    bytes tokens = {0};
    for (size_t i = 0; i < json_array_size(ids); i++)
        add_token(x, &tokens, json_array_get(ids, i));
    answer(x, json_pack("{so}", "content", detokenize(x, &tokens)));
    free(tokens.data);
}
