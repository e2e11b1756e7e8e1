/* The way in and out: compiling, JSON to variables, and the rendered text with the request's ranges. */
#include "text/jinja/evaluate.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    jinja_template *compiled;
    const char *source;
    size_t length;
} compilation;

typedef struct {
    const jinja_template *compiled;
    json_t *defaults, *request;
    jinja_output *out;
} rendering;

static void compile(run *r, void *job) {
    const compilation *c = job;
    if (c->length > JINJA_MAX_SOURCE)
        run_fail(r, "over the limit of %d MiB for a template", JINJA_MAX_SOURCE >> 20);
    node *root = jinja_parse(r, c->source, c->length);
    c->compiled->inputs = jinja_resolve(r, root);
    c->compiled->root = root;
}

jinja_template *jinja_compile(const char *source, size_t length, sluice_error *err) {
    compilation job = {allocate(1, sizeof *job.compiled, err), length ? source : "", length};
    if (job.compiled && run_guarded(compile, &job, &job.compiled->memory, err))
        return job.compiled;
    jinja_free(job.compiled);
    return NULL;
}

void jinja_free(jinja_template *compiled) {
    if (compiled)
        arena_free(&compiled->memory);
    free(compiled);
}

static value from_json(run *r, json_t *json, uint8_t mark);

static value from_json_array(run *r, json_t *array, uint8_t mark) {
    value *items = run_alloc(r, json_array_size(array), sizeof *items);
    for (size_t i = 0; i < json_array_size(array); i++)
        items[i] = from_json(r, json_array_get(array, i), mark);
    return list_view(items, json_array_size(array));
}

static value from_json_object(run *r, json_t *object, uint8_t mark) {
    value made = dict_new(r);
    made.dict->is_input = true;
    for (void *member = json_object_iter(object); member; member = json_object_iter_next(object, member)) {
        const char *key = json_object_iter_key(member);
        dict_set(r, made.dict, text_view(key, strlen(key), mark),
                 from_json(r, json_object_iter_value(member), mark));
    }
    return made;
}

static value from_json_string(run *r, const char *text, size_t length, uint8_t mark) {
    value made = EMPTY_TEXT;
    bool trusted = false;
    for (const char *end; (end = memchr(text, *JINJA_TRUST, length)); trusted = !trusted) {
        made = value_concatenate(r, made, text_view(text, end - text, trusted ? MARK_TEMPLATE : mark));
        length -= end + 1 - text;
        text = end + 1;
    }
    return value_concatenate(r, made, text_view(text, length, mark));
}

static value from_json(run *r, json_t *json, uint8_t mark) {
    if (json_is_string(json)) {
        if (json_string_length(json) > JINJA_MAX_TEXT)
            run_fail(r, "over the limit of %d MiB for a string", JINJA_MAX_TEXT >> 20);
        return from_json_string(r, json_string_value(json), json_string_length(json), mark);
    }
    if (json_is_number(json))
        return json_is_real(json) ? real_value(json_real_value(json))
                                  : integer_value(json_integer_value(json));
    if (!json_is_array(json) && !json_is_object(json))
        return json_is_null(json) ? NONE : boolean_value(json_is_true(json));
    run_enter(r);
    value made = (json_is_array(json) ? from_json_array : from_json_object)(r, json, mark);
    run_leave(r);
    return made;
}

static void trust_known_role(run *r, value message) {
    static const char *const roles[] = {"system",   "user",  "assistant", "tool",       "developer",
                                        "function", "model", "ipython",   "observation"};
    value role = message.kind == VALUE_DICT ? dict_get(r, message.dict, TEXT("role")) : ABSENT;
    for (size_t i = 0; role.kind == VALUE_TEXT && i < COUNT_OF(roles); i++)
        if (text_is(role, roles[i]))
            dict_set(r, message.dict, TEXT("role"), text_view(role.bytes, role.length, false));
}

static value from_messages(run *r, json_t *messages) {
    value *items = run_alloc(r, json_array_size(messages), sizeof *items);
    for (size_t i = 0; i < json_array_size(messages); i++) {
        items[i] = from_json(r, json_array_get(messages, i), MARK_MESSAGE + i % MESSAGE_MARKS);
        trust_known_role(r, items[i]);
    }
    return list_view(items, json_array_size(messages));
}

static value input_named(run *r, const rendering *job, value name) {
    const char *key = text_terminated(r, name);
    json_t *requested = json_object_get(job->request, key), *preset = json_object_get(job->defaults, key);
    if (!requested && !preset) {
        const builtin *global = builtin_find(jinja_globals, name);
        return global ? (value){.kind = VALUE_FUNCTION, .function = global} : ABSENT;
    }
    if (json_is_array(requested) && text_is(name, "messages"))
        return from_messages(r, requested);
    return requested ? from_json(r, requested, MARK_REQUEST) : from_json(r, preset, MARK_TEMPLATE);
}

/* Counts the runs of marked bytes, and writes them to `ranges` unless that is NULL. */
static size_t find_ranges(value text, text_range *ranges) {
    const char *marks = text_marks(text), *end = marks + text.length;
    size_t count = 0;
    for (const char *begin = marks, *after;; begin = after, count++) {
        while (begin < end && !*begin)
            begin++;
        if (begin == end)
            return count;
        after = memchr(begin, MARK_TEMPLATE, end - begin);
        after = after ? after : end;
        if (ranges)
            ranges[count] = (text_range){begin - marks, after - marks};
    }
}

static void render(run *r, void *argument) {
    const rendering *job = argument;
    value names = job->compiled->inputs, text = EMPTY_TEXT;
    frame *inputs = run_alloc(r, 1, sizeof *inputs + item_count(names) * sizeof(value));
    for (size_t i = 0; i < item_count(names); i++)
        inputs->slots[i] = input_named(r, job, item_at(names, i));
    jinja_execute_scope(r, inputs, job->compiled->root, NULL, &text);
    text = value_extend(r, text, EMPTY_TEXT); /* into a store, where it has marks and outlives the inputs */
    text_range *ranges = run_alloc(r, find_ranges(text, NULL), sizeof *ranges);
    job->out->literal_count = find_ranges(text, ranges);
    job->out->literal = ranges;
    job->out->marks = (const uint8_t *)text_marks(text);
    job->out->text = text.bytes;
    job->out->length = text.length;
}

bool jinja_render(const jinja_template *compiled, json_t *defaults, json_t *request, jinja_output *out,
                  sluice_error *err) {
    *out = (jinja_output){0};
    bool ok = run_guarded(render, &(rendering){compiled, defaults, request, out}, &out->memory, err);
    if (!ok)
        arena_free(&out->memory);
    return ok;
}
