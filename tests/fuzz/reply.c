/* Reasoning and tool calls: a byte that chooses the template, one for the options, a model's reply, and
 * perhaps the JSON of the request. However the reply is cut into tokens it parses alike, into UTF-8 and JSON
 * objects. */
#include "base/file.h"
#include "walk.h"

#include <stdio.h>

enum { BYTE_TOKENS = 256, NEW_PIECE = 0xff /* which is in no UTF-8 */ };
enum { CHOICE_BITS = 3, ONE_CALL = 4, NAMED_TOOL = 8, WITH_SCHEMA = 16, WITH_STOPS = 32 };

static const char *const families[] = {"glm",   "granite", "harmony",        "hermes",
                                       "llama", "strict",  "text_arguments", "xml"};

static const sluice_chat *chat_of(size_t family) {
    static sluice_chat *chats[COUNT_OF(families)];
    if (!chats[family]) {
        char path[sizeof SOURCE_DIR + 64];
        snprintf(path, sizeof path, SOURCE_DIR "/tests/e2e/templates/%s.jinja", families[family]);
        sluice_config *config = config_with("chat-template-file", path);
        chats[family] = sluice_chat_new(shared_vocab(), config, &last_error);
        sluice_config_free(config);
    }
    REQUIRE(chats[family]);
    return chats[family];
}

static bool make_turn(size_t family, uint8_t options, slice variables, sluice_turn *turn) {
    sluice_turn_request request = {.variables = variables.data,
                                   .length = variables.size,
                                   .tool_choice = (options & CHOICE_BITS) % (SLUICE_TOOLS_REQUIRED + 1),
                                   .tool_name = options & NAMED_TOOL ? "draw" : NULL,
                                   .one_call = options & ONE_CALL,
                                   .schema = options & WITH_SCHEMA ? "{\"type\": \"object\"}" : NULL};
    return sluice_chat_turn(chat_of(family), &request, turn, &last_error);
}

static const sluice_turn *usual_turn(size_t family, uint8_t options) {
    static sluice_turn turns[COUNT_OF(families)][WITH_STOPS];
    sluice_turn *turn = &turns[family][options % WITH_STOPS];
    if (!turn->form) {
        buffer variables = {0};
        REQUIRE(file_read(BUILD_DIR "/seeds/turn.json", MIB, &variables, &last_error));
        REQUIRE(make_turn(family, options, (slice){variables.data, variables.size}, turn));
        buffer_free(&variables);
    }
    return turn;
}

typedef struct {
    buffer joined; /* each run of pieces of one kind, after NEW_PIECE and the kind */
    buffer arguments;
    int kind;
} gathering;

static void end_call(gathering *g) {
    if (g->kind == SLUICE_PIECE_CALL || g->kind == SLUICE_PIECE_ARGUMENTS)
        REQUIRE(g->arguments.size && g->arguments.data[0] == '{' &&
                is_json((slice){g->arguments.data, g->arguments.size}));
    g->arguments.size = 0;
}

static void gather(sluice_parser *parser, gathering *g) {
    for (sluice_piece piece; sluice_parser_next(parser, &piece); g->kind = (int)piece.kind) {
        REQUIRE(piece.length && is_utf8((slice){piece.text, piece.length}));
        if (piece.kind == SLUICE_PIECE_ARGUMENTS)
            REQUIRE((g->kind == SLUICE_PIECE_CALL || g->kind == SLUICE_PIECE_ARGUMENTS) &&
                    buffer_append(&g->arguments, piece.text, piece.length, &last_error));
        else
            end_call(g);
        if ((int)piece.kind != g->kind)
            REQUIRE(buffer_printf(&g->joined, &last_error, "%c%d", NEW_PIECE, piece.kind));
        REQUIRE(buffer_append(&g->joined, piece.text, piece.length, &last_error));
    }
}

static buffer parse(const sluice_turn *turn, uint8_t options, const int32_t *tokens, size_t count) {
    static const char *const stops[] = {"abab", "\n\n\n", "世界", "</t"};
    sluice_parser *parser = sluice_parser_new(shared_vocab(), turn->form, stops,
                                              options & WITH_STOPS ? COUNT_OF(stops) : 0, &last_error);
    gathering g = {.kind = -1};
    REQUIRE(parser && buffer_append(&g.joined, "", 0, &last_error));
    for (size_t i = 0; i < count; i++) {
        REQUIRE(sluice_parser_feed(parser, tokens[i], &last_error));
        gather(parser, &g);
    }
    REQUIRE(sluice_parser_finish(parser, &last_error));
    gather(parser, &g);
    end_call(&g);
    sluice_parser_free(parser);
    buffer_free(&g.arguments);
    return g.joined;
}

/* Control tokens stay whole in any case. */
static int32_t first_token(slice text, bool longest, size_t *length) {
    int32_t best = (uint8_t)text.data[0];
    const char *control = memmem(text.data + 1, text.size - 1, "<|", 2);
    text.size = control ? (size_t)(control - text.data) : text.size;
    *length = 1;
    for (int32_t token = BYTE_TOKENS;
         (longest || text.data[0] == '<') && token < sluice_vocab_size(shared_vocab()); token++) {
        size_t size;
        const char *bytes = sluice_token_text(shared_vocab(), token, &size);
        if (*bytes == *text.data && size > *length && size <= text.size && !memcmp(bytes, text.data, size) &&
            (longest || sluice_token_is_control(shared_vocab(), token))) {
            best = token;
            *length = size;
        }
    }
    return best;
}

static buffer parse_text(const sluice_turn *turn, uint8_t options, slice text, bool longest) {
    int32_t *tokens = allocate(text.size, sizeof *tokens, &last_error);
    size_t count = 0;
    REQUIRE(tokens);
    for (size_t at = 0, length; at < text.size; at += length)
        tokens[count++] = first_token((slice){text.data + at, text.size - at}, longest, &length);
    buffer joined = parse(turn, options, tokens, count);
    free(tokens);
    return joined;
}

static void check_reply(const sluice_turn *turn, uint8_t options, slice reply) {
    buffer fine = parse_text(turn, options, reply, false), coarse = parse_text(turn, options, reply, true);
    error_set(&last_error, "\n%.400s\n%.400s", fine.data, coarse.data);
    REQUIRE(fine.size == coarse.size && !memcmp(fine.data, coarse.data, fine.size));
    buffer_free(&fine);
    buffer_free(&coarse);
}

void fuzz(slice input) {
    uint64_t seed = hash_of(input);
    size_t family = take_byte(&input) % COUNT_OF(families);
    uint8_t options = take_byte(&input);
    slice reply = take_part(&input);
    sluice_turn own = {0};
    if (!input.size) {
        check_reply(usual_turn(family, options), options, reply);
    } else if (make_turn(family, options, input, &own)) {
        check_reply(&own, options, reply);
        walk w = own.grammar ? walk_grammar(own.grammar, seed) : (walk){0};
        buffer joined = parse(&own, options, w.tokens, w.count);
        buffer_free(&joined);
    }
    sluice_turn_free(&own);
}
