/* The methods of everything but strings. */
#include "text/jinja/evaluate.h"

static value method_get(run *r, const builtin_call *c) {
    return or_default(dict_get(r, c->self.dict, c->at[0]), or_default(c->at[1], NONE));
}

/* The variant is the kind to give. Nothing can change a dict or list, so it serves as its own copy. */
static value method_view(run *r, const builtin_call *c) {
    (void)r;
    return with_kind(c->variant, c->self);
}

static value method_count(run *r, const builtin_call *c) {
    int64_t count = 0;
    for (size_t i = 0; i < c->self.length; i++)
        count += values_equal(r, item_at(c->self, i), c->at[0]);
    return integer_value(count);
}

static value method_index(run *r, const builtin_call *c) {
    value searched = value_slice(r, c->self, c->at[1], c->at[2], NONE);
    size_t skipped = c->self.length - value_slice(r, c->self, c->at[1], NONE, NONE).length;
    for (size_t i = 0; i < searched.length; i++)
        if (values_equal(r, item_at(searched, i), c->at[0]))
            return integer_value((int64_t)(skipped + i));
    run_fail(r, "the item is not in the list");
}

static value method_next(run *r, const builtin_call *c) {
    (void)r;
    iterator *cycler = c->self.cycler;
    value current = item_at(cycler->source, cycler->position);
    cycler->position = (cycler->position + 1) % cycler->source.length;
    return current;
}

static value method_reset(run *r, const builtin_call *c) {
    (void)r;
    c->self.cycler->position = 0;
    return NONE;
}

static const builtin dict_methods[] = {
    {"get", method_get, "key default?", 0},
    {"items", method_view, "", VALUE_ITEMS},
    {"keys", method_view, "", VALUE_KEYS},
    {"values", method_view, "", VALUE_VALUES},
    {"copy", method_view, "", VALUE_DICT},
    {.name = "clear"},
    {.name = "pop"},
    {.name = "popitem"},
    {.name = "setdefault"},
    {.name = "update"},
    {0},
};

static const builtin list_methods[] = {
    {"copy", method_view, "", VALUE_LIST},
    {.name = "append"},
    {.name = "clear"},
    {.name = "extend"},
    {.name = "insert"},
    {.name = "pop"},
    {.name = "remove"},
    {.name = "reverse"},
    {.name = "sort"},
    {0},
};

static const builtin sequence_methods[] = {
    {"count", method_count, "value", 0},
    {"index", method_index, "value start? stop?", 0},
    {0},
};

static const builtin cycler_methods[] = {{"next", method_next, "", 0}, {"reset", method_reset, "", 0}, {0}};

const builtin *method_find(value object, value name) {
    static const builtin *const tables[VALUE_MACRO + 1] = {
        [VALUE_TEXT] = text_methods,      [VALUE_LIST] = sequence_methods, [VALUE_TUPLE] = sequence_methods,
        [VALUE_RANGE] = sequence_methods, [VALUE_DICT] = dict_methods,     [VALUE_CYCLER] = cycler_methods,
        [VALUE_LOOP] = loop_methods};
    const builtin *found = tables[object.kind] ? builtin_find(tables[object.kind], name) : NULL;
    return !found && object.kind == VALUE_LIST ? builtin_find(list_methods, name) : found;
}
