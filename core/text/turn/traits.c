/* Learning what a template can do, by rendering small conversations and looking for their words. Its source
 * says less: uploaders edit templates freely. */
#include "text/turn/turn.h"

#include <stdlib.h>
#include <string.h>

#define SAY(role, text) "{\"role\":\"" role "\",\"content\":\"" text "\"}"
#define ASK SAY("user", "probe_question")
#define ASK_AGAIN SAY("user", "probe_more")
#define ANSWER SAY("assistant", "probe_answer")
#define SYSTEM SAY("system", "probe_system")
#define RESULT "{\"role\":\"tool\",\"content\":\"probe_result\",\"tool_call_id\":\"probe0001\"}"
#define CALL(name, arguments)                                                    \
    "{\"id\":\"probe0001\",\"type\":\"function\",\"function\":{\"name\":\"" name \
    "\",\"arguments\":" arguments "}}"
#define CALLING(calls) ASK ",{\"role\":\"assistant\",\"content\":\"\",\"tool_calls\":[" calls "]}," RESULT
#define AS_OBJECT "{\"probe_key\":\"1\"}"
#define AS_TEXT "\"{\\\"probe_key\\\": \\\"1\\\"}\""
#define TOOLS                                                                                                \
    "[{\"type\":\"function\",\"function\":{\"name\":\"probe_tool\",\"description\":\"probe_offer\","         \
    "\"parameters\":{\"type\":\"object\",\"properties\":{\"a\":{\"type\":\"string\",\"description\":\"b\"}}" \
    "}}}]"

typedef struct {
    const sluice_chat *chat;
    bool lacked_memory; /* which must not pass for the template's refusal */
} prober;

/* The prompt, to be freed, or NULL if the template refuses. */
static char *try_chat(prober *p, const char *messages, const char *tools) {
    sluice_error err;
    buffer request = {0};
    json_t *variables = buffer_printf(&request, &err, "{\"messages\":[%s],\"tools\":%s}", messages, tools)
                            ? parse_object(request.data, request.size, "", &err)
                            : NULL;
    jinja_output prompt = {0};
    bool renders = variables && chat_render(p->chat, variables, &prompt, &err);
    char *text = renders ? strndup(prompt.text, prompt.length) : NULL;
    p->lacked_memory |= renders ? !text : error_is_lack_of_memory(&err);
    arena_free(&prompt.memory);
    json_decref(variables);
    buffer_free(&request);
    return text;
}

/* Whether the text holds these words in this order. */
static bool holds(const char *text, const char *const *words) {
    for (; text && *words; words++)
        text = strstr(text, *words);
    return text;
}

static bool shows(prober *p, const char *messages, const char *tools, const char *const *words) {
    char *text = try_chat(p, messages, tools);
    bool found = holds(text, words);
    free(text);
    return found;
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool find_call_syntax(prober *p, const char *messages, syntax_kind *syntax) {
    char *text = try_chat(p, messages, TOOLS);
    const char *const *signs[] = {
        [SYNTAX_HERMES] = WORDS("probe_question", "<tool_call>", "\"probe_call\"", "\"arguments\"",
                                "\"probe_key\":", "</tool_call>"),
        [SYNTAX_XML] = WORDS("<tool_call>\n<function=probe_call>", "<parameter=probe_key>"),
        [SYNTAX_GLM] = WORDS("<tool_call>probe_call", "<arg_key>probe_key</arg_key>"),
        [SYNTAX_HARMONY] = WORDS("to=functions.probe_call", "<|message|>", "\"probe_key\":"),
        [SYNTAX_LLAMA] = WORDS("\n{\"name\": \"probe_call\", \"parameters\": {\"probe_key\":")};
    size_t found = 0;
    while (found < COUNT_OF(signs) && !holds(text, signs[found]))
        found++;
    bool is_known = found < COUNT_OF(signs) && strstr(text, "probe_result");
    *syntax = is_known ? (syntax_kind)found : SYNTAX_HERMES;
    free(text);
    return is_known;
}

static void find_tool_traits(prober *p, template_traits *t) {
    t->takes_calls = find_call_syntax(p, CALLING(CALL("probe_call", AS_OBJECT)), &t->syntax);
    if (!t->takes_calls)
        t->takes_calls = t->text_arguments =
            find_call_syntax(p, CALLING(CALL("probe_call", AS_TEXT)), &t->syntax);
    t->several_calls = !t->takes_calls || t->text_arguments ||
                       shows(p, CALLING(CALL("probe_call", AS_OBJECT) "," CALL("probe_second", AS_OBJECT)),
                             TOOLS, WORDS("probe_call", "probe_second"));
    if (!t->takes_calls && shows(p, ASK, TOOLS, WORDS(call_syntaxes[SYNTAX_GRANITE].open, "probe_offer")))
        t->syntax = SYNTAX_GRANITE;
    t->takes_tools =
        t->syntax == SYNTAX_GRANITE || (t->takes_calls && shows(p, ASK, TOOLS, WORDS("probe_offer")));
}

/* The first control token after the question that does not just end its turn. */
static int32_t find_opener(prober *p, const char *tools) {
    char *text = try_chat(p, ASK, tools);
    const char *question = text ? strstr(text, "probe_question") : NULL;
    int32_t *tokens = NULL, opener = -1;
    size_t count = 0, length;
    sluice_error err;
    if (question && !sluice_tokenize(p->chat->vocab, question, strlen(question), SLUICE_PARSE_SPECIAL,
                                     &tokens, &count, &err))
        p->lacked_memory |= error_is_lack_of_memory(&err);
    for (size_t i = 0; opener < 0 && i < count; i++)
        if (sluice_token_is_control(p->chat->vocab, tokens[i]) &&
            !sluice_token_ends_generation(p->chat->vocab, tokens[i]) &&
            strcmp(sluice_token_text(p->chat->vocab, tokens[i], &length), harmony_spellings[HARMONY_END]) !=
                0)
            opener = tokens[i];
    free(tokens);
    free(text);
    return opener;
}

static void find_traits(prober *p, template_traits *t) {
    t->needs_tool_list = !shows(p, ASK, "null", WORDS("probe_question"));
    const char *none = t->needs_tool_list ? "[]" : "null";
    t->first_system = shows(p, SYSTEM "," ASK, none, WORDS("probe_system"));
    t->later_system = shows(p, ASK "," ANSWER "," SYSTEM "," ASK_AGAIN, none,
                            WORDS("probe_answer", "probe_system", "probe_more"));
    t->repeated_roles = shows(p, ASK "," ASK_AGAIN, none, WORDS("probe_question", "probe_more"));
    t->opener = find_opener(p, none);
    find_tool_traits(p, t);
}

const template_traits *chat_traits(const sluice_chat *chat, sluice_error *err) {
    sluice_chat *shared = (sluice_chat *)chat;
    prober p = {.chat = chat};
    pthread_mutex_lock(&shared->lock);
    if (!shared->has_traits) {
        shared->traits = (template_traits){0};
        find_traits(&p, &shared->traits);
        shared->has_traits = !p.lacked_memory;
    }
    pthread_mutex_unlock(&shared->lock);
    return !p.lacked_memory || FAIL_MEMORY(err) ? &chat->traits : NULL;
}
