/* A chat turn: the request is fitted to the template and rendered, and the reply's form is read off its end.
 */
#include "text/turn/turn.h"

#include <stdlib.h>
#include <string.h>

/* Put after a message that is to be continued. The prompt is cut there. */
#define CUT_HERE "SLUICE_CONTINUES_HERE"

typedef struct {
    json_t *variables, *tools;
    jinja_output prompt;
} rendering;

static bool make_form(const sluice_turn_request *request, json_t *tools, sluice_reply_form *form,
                      sluice_error *err) {
    form->one_call = request->one_call;
    form->tools = json_object();
    for (size_t i = 0; request->tool_choice != SLUICE_TOOLS_NONE && i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);
        /* A copy, because the template may get simpler schemas. */
        if (json_object_set_new(form->tools, json_string_value(function_field(tool, "name")),
                                json_deep_copy(function_field(tool, "parameters"))))
            return FAIL_MEMORY(err);
    }
    if (request->tool_choice != SLUICE_TOOLS_REQUIRED)
        return true;
    if (!json_array_size(tools))
        return FAIL(err, "tool_choice asks for a call, but the request has no tools");
    return !request->tool_name || json_object_get(form->tools, request->tool_name) ||
           FAIL(err, "tool_choice names '%s', which is not among the tools", request->tool_name);
}

/* A last message of the assistant's is continued, unless it has calls or the request says how to end. */
static bool mark_continuation(json_t *variables, json_t *messages, sluice_reply_form *form,
                              sluice_error *err) {
    json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    if (!has_role(last, "assistant") || json_array_size(json_object_get(last, "tool_calls")) ||
        json_is_false(json_object_get(variables, "add_generation_prompt")))
        return true;
    const json_t *content = json_object_get(last, "content");
    form->continues = json_string_length(content);
    if (!form->continues)
        return true;
    return extend_field(last, "content", "", CUT_HERE, strlen(CUT_HERE), err) &&
           (!json_object_set_new(variables, "add_generation_prompt", json_false()) || FAIL_MEMORY(err));
}

/* The offset just past the last `word` from `start` on, or 0. */
static size_t end_of_last(const jinja_output *prompt, size_t start, const char *word) {
    size_t end = 0;
    for (const char *found;
         (found = memmem(prompt->text + start, prompt->length - start, word, strlen(word)));)
        start = end = (size_t)(found - prompt->text) + strlen(word);
    return end;
}

static bool cut_prompt(jinja_output *prompt, sluice_error *err) {
    size_t end = end_of_last(prompt, 0, CUT_HERE);
    if (!end)
        return FAIL(err,
                    "the chat template leaves out the assistant's last message, so it cannot be continued");
    prompt->length = end - strlen(CUT_HERE);
    return true;
}

static bool set_tools(const template_traits *traits, rendering *r, sluice_error *err) {
    json_t *tools = traits->takes_tools && json_array_size(r->tools) ? json_incref(r->tools)
                    : traits->needs_tool_list                        ? json_array()
                                                                     : json_null();
    return !json_object_set_new(r->variables, "tools", tools) || FAIL_MEMORY(err);
}

static bool run_template(const sluice_chat *chat, rendering *r, sluice_error *err) {
    if (chat_render(chat, r->variables, &r->prompt, err))
        return true;
    /* Templates make assumptions about schemas, such as that a default is a string. */
    return !error_is_lack_of_memory(err) && chat->traits.takes_tools && json_array_size(r->tools) &&
           tools_simplify(r->tools, err) && chat_render(chat, r->variables, &r->prompt, err);
}

static bool render(const sluice_chat *chat, const sluice_turn_request *request, rendering *r,
                   sluice_turn *turn, sluice_error *err) {
    const template_traits *traits = chat_traits(chat, err);
    r->variables = traits ? parse_object(request->variables, request->length, "the chat request", err) : NULL;
    if (!r->variables)
        return false;
    json_t *messages = json_object_get(r->variables, "messages");
    r->tools = json_incref(json_object_get(r->variables, "tools"));
    if (!json_array_size(messages))
        return FAIL(err, "the chat request needs \"messages\", an array of at least one");
    if (r->tools && !json_is_null(r->tools) && !json_is_array(r->tools))
        return FAIL(err, "\"tools\" must be an array");
    turn->message_count = json_array_size(messages) + 1;
    turn->message_starts = allocate(turn->message_count, sizeof *turn->message_starts, err);
    turn->form = turn->message_starts ? allocate(1, sizeof *turn->form, err) : NULL;
    if (!turn->form || !tools_complete(r->tools, err) || !make_form(request, r->tools, turn->form, err) ||
        !mark_continuation(r->variables, messages, turn->form, err))
        return false;
    turn->form->syntax = traits->syntax;
    json_t *fitted = fit_messages(traits, messages, r->tools, turn->message_starts, err);
    return fitted && (!json_object_set_new(r->variables, "messages", fitted) || FAIL_MEMORY(err)) &&
           set_tools(traits, r, err) && run_template(chat, r, err) &&
           (!turn->form->continues || cut_prompt(&r->prompt, err));
}

static void rendering_free(rendering *r) {
    arena_free(&r->prompt.memory);
    json_decref(r->tools);
    json_decref(r->variables);
}

static reasoning_state find_reasoning(const sluice_chat *chat, const jinja_output *prompt, size_t opening,
                                      bool continues) {
    if (chat->traits.syntax == SYNTAX_HARMONY ||
        (!chat->names_think && vocab_find_token(chat->vocab, THINK_OPEN) < 0))
        return REASONING_NONE;
    size_t opened = end_of_last(prompt, opening, THINK_OPEN),
           closed = end_of_last(prompt, opening, THINK_CLOSE);
    return opened > closed ? REASONING_OPEN : closed || continues ? REASONING_NONE : REASONING_MAY_OPEN;
}

static bool tokenize(const sluice_chat *chat, const jinja_output *prompt, sluice_turn *turn,
                     sluice_error *err) {
    size_t opening;
    if (!vocab_tokenize(chat->vocab, prompt->text, prompt->length, SLUICE_PARSE_SPECIAL, prompt->literal,
                        prompt->literal_count, &turn->tokens, &turn->count, err) ||
        !find_starts(chat, prompt, turn->form->continues, turn, &opening, err))
        return false;
    turn->form->reasoning = find_reasoning(chat, prompt, opening, turn->form->continues);
    size_t without_bos = turn->count;
    if (!ensure_bos(chat->vocab, &turn->tokens, &turn->count, err))
        return false;
    for (size_t i = 0; i < turn->message_count; i++)
        turn->message_starts[i] += turn->count - without_bos;
    return true;
}

bool sluice_chat_turn(const sluice_chat *chat, const sluice_turn_request *request, sluice_turn *turn,
                      sluice_error *err) {
    *turn = (sluice_turn){0};
    rendering r = {0};
    bool ok = render(chat, request, &r, turn, err) && tokenize(chat, &r.prompt, turn, err) &&
              constrain(chat, request, json_array_size(r.tools), turn, err);
    rendering_free(&r);
    return ok;
}

char *sluice_chat_turn_text(const sluice_chat *chat, const sluice_turn_request *request, size_t *length,
                            sluice_error *err) {
    sluice_turn turn = {0};
    rendering r = {0};
    buffer text = {0};
    if (render(chat, request, &r, &turn, err))
        buffer_append(&text, r.prompt.text, r.prompt.length, err);
    rendering_free(&r);
    sluice_turn_free(&turn);
    *length = text.size;
    return text.data;
}

void sluice_turn_free(sluice_turn *turn) {
    if (!turn)
        return;
    if (turn->form)
        json_decref(turn->form->tools);
    free(turn->form);
    sluice_grammar_free(turn->grammar);
    free(turn->message_starts);
    free(turn->tokens);
    *turn = (sluice_turn){0};
}
