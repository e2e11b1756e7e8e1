/* A chat template, and perhaps the JSON of its variables. Its output is UTF-8, and has sound ranges. */
#include "support.h"
#include "text/jinja/jinja.h"

static json_t *usual_variables(void) {
    static json_t *variables;
    if (!variables)
        variables = json_load_file(BUILD_DIR "/seeds/variables.json", JSON_ALLOW_NUL, NULL);
    REQUIRE(variables);
    return variables;
}

static void check_output(const jinja_output *out) {
    REQUIRE(is_utf8((slice){out->text, out->length}));
    size_t end = 0;
    for (const text_range *range = out->literal; range < out->literal + out->literal_count; range++) {
        REQUIRE(end <= range->begin && range->begin < range->end && range->end <= out->length);
        REQUIRE(out->marks[range->begin] && out->marks[range->end - 1]);
        end = range->end;
    }
}

/* This also finds the template's traits, fits the messages to them and tokenizes the prompt. */
static void make_turn(slice source, slice variables) {
    write_file("chat.jinja", source, 0);
    sluice_config *config = config_with("chat-template-file", "chat.jinja");
    sluice_chat *chat = sluice_chat_new(shared_vocab(), config, &last_error);
    sluice_turn_request request = {.variables = variables.data, .length = variables.size};
    sluice_turn turn = {0};
    if (chat && sluice_chat_turn(chat, &request, &turn, &last_error))
        for (size_t i = 0; i < turn.message_count; i++)
            REQUIRE(turn.message_starts[i] <=
                    (i + 1 < turn.message_count ? turn.message_starts[i + 1] : turn.count));
    sluice_turn_free(&turn);
    sluice_chat_free(chat);
    sluice_config_free(config);
}

void fuzz(slice input) {
    slice source = take_part(&input);
    jinja_template *compiled = jinja_compile(source.data, source.size, &last_error);
    if (!compiled)
        return;
    json_t *given = json_loadb(input.data, input.size, JSON_ALLOW_NUL, NULL);
    jinja_output out;
    if (jinja_render(compiled, NULL, given ? given : usual_variables(), &out, &last_error)) {
        check_output(&out);
        arena_free(&out.memory);
    }
    if (json_object_get(given, "messages"))
        make_turn(source, input);
    json_decref(given);
    jinja_free(compiled);
}
