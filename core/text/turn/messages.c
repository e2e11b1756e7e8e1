/* Fitting OpenAI's messages to a template. Nothing moves to the front, so that a conversation which grows
 * keeps its prefix. */
#include "text/turn/turn.h"

#include <string.h>

#define UNPLACED UINT32_MAX

typedef struct {
    const template_traits *traits;
    json_t *messages, *fitted;
    uint32_t *places;
    buffer joined; /* the content of the last fitted message, while more is being added to it */
    bool after_call, after_result;
    sluice_error *err;
} fitter;

bool has_role(const json_t *message, const char *role) {
    const char *own = json_string_value(json_object_get(message, "role"));
    return own && !strcmp(own, role);
}

static bool append_string(buffer *text, const json_t *string, sluice_error *err) {
    return buffer_append(text, json_string_value(string), json_string_length(string), err);
}

static bool set_text(json_t *object, const char *field, const char *text, size_t length, sluice_error *err) {
    return !json_object_set_new(object, field, json_stringn_nocheck(length ? text : "", length)) ||
           FAIL_MEMORY(err);
}

static bool set_role(fitter *f, json_t *message, const char *role) {
    return set_text(message, "role", role, strlen(role), f->err);
}

bool extend_field(json_t *message, const char *field, const char *gap, const char *text, size_t length,
                  sluice_error *err) {
    buffer whole = {0};
    bool ok = append_string(&whole, json_object_get(message, field), err) &&
              (!whole.size || !length || buffer_append(&whole, gap, strlen(gap), err)) &&
              buffer_append(&whole, text, length, err) &&
              set_text(message, field, whole.data, whole.size, err);
    buffer_free(&whole);
    return ok;
}

static json_t *last_fitted(const fitter *f) {
    return json_array_get(f->fitted, json_array_size(f->fitted) - 1);
}

static bool end_joining(fitter *f) {
    size_t length = f->joined.size;
    f->joined.size = 0;
    return !length || set_text(last_fitted(f), "content", f->joined.data, length, f->err);
}

static bool join(fitter *f, const json_t *message, const char *gap) {
    return (f->joined.size ||
            append_string(&f->joined, json_object_get(last_fitted(f), "content"), f->err)) &&
           (!f->joined.size || buffer_append(&f->joined, gap, strlen(gap), f->err)) &&
           append_string(&f->joined, json_object_get(message, "content"), f->err);
}

static bool append(fitter *f, json_t *message) {
    return end_joining(f) && (!json_array_append(f->fitted, message) || FAIL_MEMORY(f->err));
}

static bool append_said(fitter *f, const char *role, const char *text, size_t length) {
    json_t *message = json_object();
    bool ok = set_role(f, message, role) && set_text(message, "content", text, length, f->err) &&
              append(f, message);
    json_decref(message);
    return ok;
}

/* Some templates insist that user and assistant take turns, the user first. */
static bool add(fitter *f, json_t *message) {
    const json_t *last = last_fitted(f);
    if (f->traits->repeated_roles || has_role(message, "tool"))
        return append(f, message);
    if (json_equal(json_object_get(last, "role"), json_object_get(message, "role")) &&
        !json_object_get(last, "tool_calls") && !json_object_get(message, "tool_calls"))
        return join(f, message, "\n\n");
    bool lacks_user = has_role(message, "assistant") && (!last || has_role(last, "system"));
    return (!lacks_user || append_said(f, "user", "", 0)) && append(f, message);
}

static bool add_system(fitter *f, json_t *message, bool is_leading) {
    if (is_leading && json_array_size(f->fitted))
        return join(f, message, "\n\n");
    bool has_place = is_leading ? f->traits->first_system : f->traits->later_system;
    return set_role(f, message, has_place ? "system" : "user") && add(f, message);
}

static bool add_result(fitter *f, json_t *message) {
    /* Harmony names a result after its call, and so cannot render one that has none. */
    bool has_place = f->traits->syntax == SYNTAX_HARMONY
                         ? f->after_call
                         : f->traits->takes_calls || f->traits->syntax == SYNTAX_GRANITE;
    if (has_place)
        return add(f, message);
    buffer text = {0};
    bool ok = buffer_printf(&text, f->err, "<tool_response>\n") &&
              append_string(&text, json_object_get(message, "content"), f->err) &&
              buffer_printf(&text, f->err, "\n</tool_response>") &&
              set_text(message, "content", text.data, text.size, f->err) && set_role(f, message, "user") &&
              (f->after_result ? join(f, message, "\n") : add(f, message));
    buffer_free(&text);
    return ok;
}

/* Arguments that are no JSON object become the one member of such an object. */
static bool fit_arguments(fitter *f, json_t *function) {
    json_t *given = json_object_get(function, "arguments");
    json_error_t problem = {0};
    json_t *object = json_string_length(given)
                         ? json_from_text(json_string_value(given), json_string_length(given), &problem)
                     : !given || json_is_null(given) || json_is_string(given) ? json_object()
                                                                              : json_incref(given);
    if (!object && (!json_string_length(given) || json_lacked_memory(object, &problem)))
        return FAIL_MEMORY(f->err);
    if (!json_is_object(object)) {
        json_decref(object);
        object = json_pack("{s:O}", "arguments", given);
    }
    if (json_object_set_new(function, "arguments", object))
        return FAIL_MEMORY(f->err);
    buffer text = {0};
    bool ok = !f->traits->text_arguments || (append_json(&text, object, f->err) &&
                                             set_text(function, "arguments", text.data, text.size, f->err));
    buffer_free(&text);
    return ok;
}

/* For a template that drops calls. */
static bool write_calls(fitter *f, json_t *message, const json_t *calls) {
    const call_syntax *syntax = &call_syntaxes[f->traits->syntax];
    bool as_list = f->traits->syntax == SYNTAX_GRANITE, ok = true;
    buffer text = {0};
    for (size_t i = 0, count = json_array_size(calls); ok && i < count; i++) {
        const json_t *call = json_array_get(calls, i);
        json_t *object = json_pack("{s:O, s:O}", "name", function_field(call, "name"), "arguments",
                                   function_field(call, "arguments"));
        ok = (as_list && i ? buffer_printf(&text, f->err, ", ")
                           : buffer_printf(&text, f->err, "%s" JINJA_TRUST "%s" JINJA_TRUST "%s",
                                           i ? "\n" : "", syntax->open, as_list ? "[" : "\n")) &&
             append_json(&text, object, f->err) &&
             (as_list ? i + 1 < count || buffer_printf(&text, f->err, "]")
                      : buffer_printf(&text, f->err, "\n" JINJA_TRUST "%s" JINJA_TRUST, syntax->close));
        json_decref(object);
    }
    ok = ok && extend_field(message, "content", "\n", text.data, text.size, f->err);
    json_object_del(message, "tool_calls");
    buffer_free(&text);
    return ok;
}

static bool place(fitter *f, size_t index, bool added) {
    f->places[index] = MIN(f->places[index], json_array_size(f->fitted) - 1);
    return added;
}

/* Maps the id of each result that follows message `index` to its number. */
static json_t *results_by_id(const fitter *f, size_t index) {
    json_t *numbers = json_object(), *result;
    while (numbers && has_role(result = json_array_get(f->messages, ++index), "tool")) {
        const char *id = json_string_value(json_object_get(result, "tool_call_id"));
        if (id && json_object_set_new(numbers, id, json_integer((json_int_t)index))) {
            json_decref(numbers);
            return NULL;
        }
    }
    return numbers;
}

/* For a template that takes one call to a message: each is followed by its own result. */
static bool add_calls_singly(fitter *f, size_t index, json_t *calls) {
    json_t *results = results_by_id(f, index), *message = json_incref(json_array_get(f->messages, index));
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(calls); i++) {
        json_t *call = json_array_get(calls, i);
        ok = ((results && !json_object_set_new(message, "tool_calls", json_pack("[O]", call))) ||
              FAIL_MEMORY(f->err)) &&
             place(f, index, add(f, message));
        const char *id = json_string_value(json_object_get(call, "id"));
        size_t number = id ? (size_t)json_integer_value(json_object_get(results, id)) : 0;
        if (ok && number && f->places[number] == UNPLACED)
            ok = place(f, number, add(f, json_array_get(f->messages, number)));
        json_decref(message);
        message = json_pack("{s:s, s:s}", "role", "assistant", "content", "");
    }
    json_decref(message);
    json_decref(results);
    return ok;
}

/* Harmony's template refuses a message that quotes a channel's header, until a space is put into it. */
static bool defuse_channels(fitter *f, json_t *message, const char *field) {
    const char *tag = harmony_spellings[HARMONY_MESSAGE], *found;
    const json_t *string = json_object_get(message, field);
    const char *at = json_string_value(string), *end = at ? at + json_string_length(string) : NULL;
    buffer text = {0};
    bool ok = true;
    for (const char *from = at; ok && at && (found = memmem(from, end - from, tag, strlen(tag)));
         from = found + 1) {
        ok = buffer_append(&text, at, found - at, f->err) && buffer_append(&text, " ", 1, f->err);
        at = found;
    }
    ok = ok && (!text.size || (buffer_append(&text, at, end - at, f->err) &&
                               set_text(message, field, text.data, text.size, f->err)));
    buffer_free(&text);
    return ok;
}

/* Beside a call, it has room for reasoning or for content, and writes either as analysis. */
static bool fit_to_harmony(fitter *f, json_t *message) {
    const json_t *content = json_object_get(message, "content");
    if (json_object_get(message, "tool_calls") && json_object_get(message, "reasoning_content") &&
        !(extend_field(message, "reasoning_content", "\n\n", json_string_value(content),
                       json_string_length(content), f->err) &&
          set_text(message, "content", "", 0, f->err)))
        return false;
    return defuse_channels(f, message, "content") && defuse_channels(f, message, "reasoning_content");
}

static bool add_assistant(fitter *f, size_t index, json_t *message) {
    json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *call = json_array_get(calls, i);
        if (!json_is_string(function_field(call, "name")))
            return FAIL(f->err, "messages[%zu].tool_calls[%zu] needs \"function\", an object with a \"name\"",
                        index, i);
        if (!fit_arguments(f, json_object_get(call, "function")))
            return false;
    }
    f->after_call = calls;
    if ((f->traits->syntax == SYNTAX_HARMONY && !fit_to_harmony(f, message)) ||
        (calls && !f->traits->takes_calls && !write_calls(f, message, calls)))
        return false;
    if (f->traits->several_calls || json_array_size(calls) < 2)
        return add(f, message);
    json_incref(calls);
    bool ok = add_calls_singly(f, index, calls);
    json_decref(calls);
    return ok;
}

/* Leaves content a string, and reasoning and calls present only if there are any. */
static bool normalise(json_t *message, size_t index, sluice_error *err) {
    if (!json_is_string(json_object_get(message, "role")))
        return FAIL(err, "messages[%zu] needs a \"role\"", index);
    const json_t *content = json_object_get(message, "content");
    if (content && !json_is_null(content) && !json_is_string(content))
        return FAIL(err, "the content of messages[%zu] must be text or null", index);
    if (!json_array_size(json_object_get(message, "tool_calls")) || !has_role(message, "assistant"))
        json_object_del(message, "tool_calls");
    if (!json_string_length(json_object_get(message, "reasoning_content")))
        json_object_del(message, "reasoning_content");
    return json_is_string(content) || set_text(message, "content", "", 0, err);
}

static bool is_system(const json_t *message) {
    return has_role(message, "system") || has_role(message, "developer");
}

static bool offer_tools(fitter *f, json_t *tools) {
    if (f->traits->takes_tools || !json_array_size(tools))
        return true;
    buffer text = {0};
    json_t *message = json_object();
    bool ok = tools_describe(tools, &text, f->err) &&
              set_text(message, "content", text.data, text.size, f->err) && add_system(f, message, true);
    json_decref(message);
    buffer_free(&text);
    return ok;
}

static bool add_all(fitter *f, json_t *tools) {
    size_t count = json_array_size(f->messages), i = 0;
    for (size_t n = 0; n < count; n++) {
        f->places[n] = UNPLACED;
        if (!normalise(json_array_get(f->messages, n), n, f->err))
            return false;
    }
    bool ok = true;
    for (; ok && is_system(json_array_get(f->messages, i)); i++)
        ok = place(f, i, add_system(f, json_array_get(f->messages, i), true));
    for (ok = ok && offer_tools(f, tools); ok && i < count; i++) {
        json_t *message = json_array_get(f->messages, i);
        bool is_result = has_role(message, "tool");
        if (f->places[i] == UNPLACED)
            ok = place(f, i,
                       is_result                        ? add_result(f, message)
                       : is_system(message)             ? add_system(f, message, false)
                       : has_role(message, "assistant") ? add_assistant(f, i, message)
                                                        : add(f, message));
        f->after_result = is_result;
    }
    return ok && end_joining(f);
}

json_t *fit_messages(const template_traits *traits, json_t *messages, json_t *tools, uint32_t *places,
                     sluice_error *err) {
    fitter f = {.traits = traits, .messages = messages, .fitted = json_array(), .places = places, .err = err};
    bool ok = (f.fitted || FAIL_MEMORY(err)) && add_all(&f, tools);
    buffer_free(&f.joined);
    if (ok)
        return f.fitted;
    json_decref(f.fitted);
    return NULL;
}
