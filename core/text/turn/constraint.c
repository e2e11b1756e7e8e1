/* The grammar of a constrained reply: free reasoning, and then calls in the model's syntax or an answer. */
#include "text/grammar/json_rules.h"
#include "text/turn/turn.h"

#include <string.h>

enum { STEPS_PER_VALUE = 100 };

typedef struct {
    builder b;
    json_rules j;
    const sluice_vocab *vocab;
    const sluice_reply_form *form;
    const call_syntax *syntax;
    element gap;       /* a little white space */
    element raw_value; /* a tagged string, and its closing tag */
} writer;

static element token_or(writer *w, const char *text, element otherwise) {
    int32_t token = vocab_find_token(w->vocab, text);
    return token < 0 ? otherwise : token_element(&w->b, NULL, 0, token);
}

static element tag(writer *w, const char *text) {
    return CHOICE(&w->b, literal(&w->b, text), token_or(w, text, NOTHING));
}

static element harmony(writer *w, harmony_token token) {
    return token_or(w, harmony_spellings[token], literal(&w->b, harmony_spellings[token]));
}

/* Text that does not hold `avoided`, whose first byte is its only '<'. Rule i has just read i bytes of it. */
static element text_without(builder *b, const char *avoided) {
    size_t length = strlen(avoided);
    element start = new_rule(b), after_bracket = new_rule(b), rule = start;
    for (size_t i = 0; i < length; i++) {
        uint32_t wanted = (uint8_t)avoided[i], low = MIN(wanted, '<'), high = MAX(wanted, '<');
        element other = new_rule(b), next = i ? new_rule(b) : after_bracket;
        spell_characters(b, other, 0, low - 1);
        spell_characters(b, other, low + 1, high - 1);
        spell_characters(b, other, high + 1, LAST_CHARACTER);
        ALTERNATIVE(b, rule, EMPTY);
        ALTERNATIVE(b, rule, other, start);
        ALTERNATIVE(b, rule, literal(b, "<"), after_bracket);
        if (i)
            ALTERNATIVE(b, rule, byte_range(wanted, wanted), next);
        rule = next;
    }
    return start;
}

static element json_member(writer *w, const char *key, element value) {
    return SEQUENCE(&w->b, json_string_literal(&w->j, key, strlen(key)), w->j.colon, value);
}

static element json_call(writer *w, const char *name, json_t *parameters) {
    element members = SEQUENCE(
        &w->b, json_member(w, "name", json_string_literal(&w->j, name, strlen(name))), w->j.comma,
        json_member(w, w->syntax->arguments_key, schema_element(&w->j, parameters, parameters, TYPE_OBJECT)));
    return json_enclosed(&w->j, "{}", members, false);
}

/* A value and its closing tag. Of a string's keywords, only "enum" and "const" hold here. */
static element tagged_value(writer *w, json_t *parameters, json_t *schema) {
    builder *b = &w->b;
    if (json_rules_spend(&w->j, STEPS_PER_VALUE))
        return w->raw_value;
    unsigned types = schema_types(parameters, schema);
    json_t *target = schema_target(parameters, schema) ? schema_target(parameters, schema) : schema;
    json_t *constant = json_object_get(target, "const"), *list = json_object_get(target, "enum");
    if ((types & TYPE_STRING && !constant && !json_array_size(list)) ||
        json_rules_spend(&w->j, json_array_size(list)))
        return w->raw_value;
    element value = CHOICE(b, schema_element(&w->j, parameters, schema, types & ~TYPE_STRING));
    for (size_t i = 0; i < (constant ? 1 : json_array_size(list)); i++) {
        const json_t *word = constant ? constant : json_array_get(list, i);
        if (json_is_string(word))
            ALTERNATIVE(b, value, literal_bytes(b, json_string_value(word), json_string_length(word)));
    }
    if (types & TYPE_BOOLEAN && !constant && !list) /* as Qwen's templates write them */
        ALTERNATIVE(b, value, CHOICE(b, literal(b, "True"), literal(b, "False")));
    return SEQUENCE(b, value, literal(b, w->syntax->tags->padding), tag(w, w->syntax->tags->value_close));
}

static element tagged_call(writer *w, const char *name, json_t *parameters) {
    builder *b = &w->b;
    const argument_tags *t = w->syntax->tags;
    json_t *list, *schema, *properties = schema_properties(parameters, &list), *required = json_object();
    builder_check(b, required || FAIL_MEMORY(b->err));
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_is_string(json_array_get(list, i)))
            builder_check(
                b, !json_object_set_new(required, json_string_value(json_array_get(list, i)), json_true()) ||
                       FAIL_MEMORY(b->err));
    element call = new_rule(b), line = *t->padding ? literal(b, t->padding) : optional(b, literal(b, "\n"));
    element key_open = tag(w, t->key_open),
            value_open = SEQUENCE(b, tag(w, t->key_close), line, tag(w, t->value_open));
    size_t mark = b->stack.size;
    push_element(b, SEQUENCE(b, literal(b, t->padding), literal(b, t->name_open), literal(b, name),
                             literal(b, t->name_close), line));
    const char *key;
    json_object_foreach(properties, key, schema) {
        element argument =
            SEQUENCE(b, key_open, literal(b, key), value_open, tagged_value(w, parameters, schema), line);
        push_element(b, json_object_get(required, key) ? argument : optional(b, argument));
    }
    push_element(b, SEQUENCE(b, literal(b, t->end), literal(b, t->padding)));
    pop_alternative(b, call, mark);
    json_decref(required);
    return call;
}

/* The end of a header that JSON follows. */
static element harmony_json(writer *w) {
    builder *b = &w->b;
    element space = literal(b, " ");
    element sign = CHOICE(b, space, SEQUENCE(b, optional(b, space), harmony(w, HARMONY_CONSTRAIN)));
    return SEQUENCE(b, optional(b, SEQUENCE(b, sign, literal(b, "json"))), harmony(w, HARMONY_MESSAGE));
}

static element harmony_call(writer *w, const char *name, json_t *parameters) {
    builder *b = &w->b;
    element recipient = SEQUENCE(b, literal(b, " to=functions."), literal(b, name));
    element channel = SEQUENCE(b, harmony(w, HARMONY_CHANNEL), literal(b, "commentary"));
    return SEQUENCE(b, CHOICE(b, SEQUENCE(b, channel, recipient), SEQUENCE(b, recipient, channel)),
                    harmony_json(w), schema_element(&w->j, parameters, parameters, TYPE_OBJECT));
}

/* From the end of one of Harmony's messages to the header of the next. */
static element harmony_break(writer *w) {
    return SEQUENCE(&w->b, harmony(w, HARMONY_END), harmony(w, HARMONY_START), literal(&w->b, "assistant"));
}

static element any_call(writer *w, const char *only) {
    element rule = new_rule(&w->b);
    const char *name;
    json_t *parameters;
    json_object_foreach(w->form->tools, name, parameters) {
        if (!only || !strcmp(name, only))
            ALTERNATIVE(&w->b, rule,
                        (w->syntax->tags            ? tagged_call
                         : w->syntax->arguments_key ? json_call
                                                    : harmony_call)(w, name, parameters));
    }
    return rule;
}

static element calls(writer *w, const char *only) {
    builder *b = &w->b;
    if (w->syntax->tags)
        w->raw_value =
            SEQUENCE(b, text_without(b, w->syntax->tags->value_close), tag(w, w->syntax->tags->value_close));
    element call = any_call(w, only);
    uint32_t most = w->form->one_call || only ? 1 : UNBOUNDED;
    if (w->form->syntax == SYNTAX_HARMONY)
        return w->form->continues ? SEQUENCE(b, harmony_break(w), call) : call;
    if (w->form->syntax == SYNTAX_LLAMA)
        return SEQUENCE(b, optional(b, token_or(w, "<|python_tag|>", NOTHING)), call);
    if (w->form->syntax == SYNTAX_GRANITE)
        return SEQUENCE(b, tag(w, w->syntax->open),
                        json_enclosed(&w->j, "[]", json_list(&w->j, call, 1, most), false));
    element line = w->syntax->tags ? EMPTY : optional(b, literal(b, "\n"));
    /* A line break after a call must not commit the model to another. */
    element whole = SEQUENCE(b, tag(w, w->syntax->open), line, call, line, tag(w, w->syntax->close), w->gap);
    return SEQUENCE(b, w->gap, repeated(b, whole, 1, most));
}

static element harmony_header(writer *w, const char *channel, element end) {
    return SEQUENCE(&w->b, harmony(w, HARMONY_CHANNEL), literal(&w->b, channel), end);
}

/* What a schema describes or, without one, any text that is no call. */
static element answer(writer *w, json_t *schema) {
    bool is_harmony = w->form->syntax == SYNTAX_HARMONY;
    element body = schema
                       ? schema_element(&w->j, schema, schema, TYPE_ANY)
                       : text_without(&w->b, is_harmony ? harmony_spellings[HARMONY_END] : w->syntax->open);
    return is_harmony && !w->form->continues
               ? SEQUENCE(&w->b, harmony_header(w, "final", harmony_json(w)), body)
               : body;
}

static element reasoning(writer *w, bool may_think) {
    builder *b = &w->b;
    if (w->form->syntax == SYNTAX_HARMONY && !w->form->continues)
        return optional(b, SEQUENCE(b, harmony_header(w, "analysis", harmony(w, HARMONY_MESSAGE)),
                                    text_without(b, harmony_spellings[HARMONY_END]), harmony_break(w)));
    if (!w->form->reasoning || !may_think)
        return EMPTY;
    element rest = SEQUENCE(b, text_without(b, THINK_CLOSE), tag(w, THINK_CLOSE), w->gap);
    if (w->form->reasoning == REASONING_OPEN)
        return rest;
    /* Where the tag is a token, a model that starts to spell something else must not be led into it. */
    return optional(
        b, SEQUENCE(b, optional(b, literal(b, "\n")), token_or(w, THINK_OPEN, literal(b, THINK_OPEN)), rest));
}

bool constrain(const sluice_chat *chat, const sluice_turn_request *request, bool has_tools, sluice_turn *turn,
               sluice_error *err) {
    const sluice_reply_form *form = turn->form;
    bool must_call = request->tool_choice == SLUICE_TOOLS_REQUIRED;
    /* Forbidden tools stay in the prompt, which keeps its prefix. Llama's calls have no tag to forbid. */
    bool must_not_call =
        has_tools && request->tool_choice == SLUICE_TOOLS_NONE && form->syntax != SYNTAX_LLAMA;
    if (!must_call && !must_not_call && !request->schema)
        return true;
    json_t *schema = request->schema ? schema_parse(request->schema, strlen(request->schema), err) : NULL;
    if (request->schema && !schema)
        return false;
    writer w = {.vocab = chat->vocab, .form = form, .syntax = &call_syntaxes[form->syntax]};
    builder_open(&w.b, err);
    json_rules_open(&w.j, &w.b);
    w.gap = repeated(&w.b, literal(&w.b, "\n"), 0, 2);
    element body =
        CHOICE(&w.b, must_call ? NOTHING : answer(&w, schema),
               json_object_size(form->tools) ? calls(&w, must_call ? request->tool_name : NULL) : NOTHING);
    element root = SEQUENCE(&w.b, reasoning(&w, chat->names_think), body);
    json_rules_close(&w.j);
    json_decref(schema);
    turn->grammar = builder_finish_pruned(&w.b, root);
    return turn->grammar;
}
