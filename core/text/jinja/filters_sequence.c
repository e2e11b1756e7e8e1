/* Filters on lists and whatever else has items. */
#include "text/jinja/builtins.h"

/* Variants of select and its relatives. */
enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

/* The generator of map or select, which does its work as items are asked for. */
typedef struct {
    generator base;
    const builtin *function; /* the filter or test to apply, if any */
    call_arguments arguments;
    value attribute, fallback;
    bool rejects;
} pipeline;

/* Follows a path such as "function.name" or "calls.0"; a path not given leads to the item itself. */
static value follow(run *r, value item, value path, value fallback) {
    for (bool more = is_given(path); more;) {
        value key = path;
        size_t dot = path.kind == VALUE_TEXT ? text_find(r, path, TEXT("."), 0) : NOT_FOUND;
        more = dot != NOT_FOUND;
        if (more) {
            key = text_part(path, 0, dot);
            path = text_from(path, dot + 1);
        }
        if (key.kind == VALUE_TEXT && key.length && letter_is_digit((unsigned char)key.bytes[0]))
            key = or_default(text_to_integer(r, key, 10), key);
        item = value_item(r, item, key);
        if (item.kind == VALUE_UNDEFINED && is_given(fallback))
            item = fallback;
    }
    return item;
}

static value folded(run *r, value key, value case_sensitive) {
    return key.kind == VALUE_TEXT && !value_is_true(case_sensitive) ? text_recase(r, key, CASE_LOWER) : key;
}

/* What the items of a list are compared by. */
static value keys_of(run *r, value items, value path, value fallback, value case_sensitive) {
    value keys = EMPTY_LIST;
    for (size_t i = 0; i < items.length; i++)
        list_add(r, &keys, folded(r, follow(r, item_at(items, i), path, fallback), case_sensitive));
    return keys;
}

static value filter_length(run *r, const builtin_call *c) {
    return integer_value((int64_t)value_length(r, c->self));
}

static value filter_list(run *r, const builtin_call *c) {
    return list_of(r, c->self);
}

static value filter_items(run *r, const builtin_call *c) {
    if (c->self.kind != VALUE_DICT && c->self.kind != VALUE_UNDEFINED)
        value_reject(r, c->self, "a dict to take the items of");
    return generator_of(r, c->self.kind == VALUE_DICT ? with_kind(VALUE_ITEMS, c->self) : c->self);
}

static value filter_first(run *r, const builtin_call *c) {
    iterator it = iterator_of(r, c->self);
    value item;
    return iterator_next(r, &it, &item) ? item : undefined_value(NONE);
}

static value filter_last(run *r, const builtin_call *c) {
    if (c->self.kind == VALUE_GENERATOR)
        value_reject(r, c->self, "a list");
    return value_item(r, c->self.kind == VALUE_TEXT ? c->self : list_of(r, c->self), integer_value(-1));
}

static value filter_reverse(run *r, const builtin_call *c) {
    bool is_sliced = c->self.kind == VALUE_TEXT || c->self.kind == VALUE_RANGE;
    value reversed = value_slice(r, is_sliced ? c->self : list_of(r, c->self), NONE, NONE, integer_value(-1));
    return c->self.kind == VALUE_TEXT || c->self.kind == VALUE_GENERATOR ? reversed
                                                                         : generator_of(r, reversed);
}

static value filter_join(run *r, const builtin_call *c) {
    value pieces = EMPTY_LIST;
    iterator it = iterator_of(r, c->self);
    for (value item; iterator_next(r, &it, &item);)
        list_add(r, &pieces, value_text(r, follow(r, item, c->at[1], NONE)));
    return text_join(r, text_plain(value_text(r, or_default(c->at[0], EMPTY_TEXT))), pieces);
}

static value filter_sum(run *r, const builtin_call *c) {
    value sum = or_default(c->at[1], integer_value(0));
    iterator it = iterator_of(r, c->self);
    for (value item; iterator_next(r, &it, &item);)
        sum = value_operate(r, OPERATOR_ADD, sum, follow(r, item, c->at[0], NONE));
    return sum;
}

/* The variant is the operator by which one item beats another. */
static value filter_extreme(run *r, const builtin_call *c) {
    value items = list_of(r, c->self), keys = keys_of(r, items, c->at[1], NONE, c->at[0]);
    size_t best = 0;
    for (size_t i = 1; i < keys.length; i++)
        if (value_operate(r, c->variant, item_at(keys, i), item_at(keys, best)).integer)
            best = i;
    return value_item(r, items, integer_value((int64_t)best));
}

static value filter_unique(run *r, const builtin_call *c) {
    value items = list_of(r, c->self), keys = keys_of(r, items, c->at[1], NONE, c->at[0]), seen = dict_new(r);
    for (size_t i = 0; i < keys.length; i++)
        if (!value_contains(r, seen, item_at(keys, i)))
            dict_set(r, seen.dict, item_at(keys, i), item_at(items, i));
    return generator_of(r, with_kind(VALUE_VALUES, seen));
}

static value filter_sort(run *r, const builtin_call *c) {
    value items = list_of(r, c->self), keys = EMPTY_LIST, paths = list_view(&c->at[2], 1);
    if (c->at[2].kind == VALUE_TEXT)
        paths = text_split(r, c->at[2], TEXT(","), -1, SIDE_LEFT);
    for (size_t i = 0; i < items.length; i++) {
        value key = EMPTY_LIST;
        for (size_t j = 0; j < paths.length; j++)
            list_add(r, &key, folded(r, follow(r, item_at(items, i), item_at(paths, j), NONE), c->at[1]));
        list_add(r, &keys, key);
    }
    return list_sorted(r, items, keys, value_is_true(c->at[0]));
}

static value filter_dictsort(run *r, const builtin_call *c) {
    value by = expect_text(r, or_default(c->at[1], TEXT("key")));
    if (!text_is(by, "key") && !text_is(by, "value"))
        run_fail(r, "dictsort sorts by 'key' or 'value'");
    if (c->self.kind != VALUE_DICT)
        value_reject(r, c->self, "a dict to sort");
    value pairs = list_of(r, with_kind(VALUE_ITEMS, c->self));
    value keys = keys_of(r, pairs, integer_value(text_is(by, "value")), NONE, c->at[0]);
    return list_sorted(r, pairs, keys, value_is_true(c->at[2]));
}

static value filter_groupby(run *r, const builtin_call *c) {
    value items = list_of(r, c->self), keys = keys_of(r, items, c->at[0], c->at[1], c->at[2]),
          groups = EMPTY_LIST;
    items = list_sorted(r, items, keys, false);
    keys = list_sorted(r, keys, keys, false);
    for (size_t begin = 0, end = 1; begin < items.length; begin = end++) {
        while (end < items.length && values_equal(r, item_at(keys, begin), item_at(keys, end)))
            end++;
        value group = with_kind(VALUE_TUPLE, EMPTY_LIST);
        list_add(r, &group, follow(r, item_at(items, begin), c->at[0], c->at[1]));
        list_add(r, &group, list_part(items, begin, end));
        group.is_group = true;
        list_add(r, &groups, group);
    }
    return groups;
}

static size_t positive(run *r, value count) {
    if (expect_integer(r, count) < 1)
        run_fail(r, "the count must be positive");
    return count.integer;
}

static value filter_batch(run *r, const builtin_call *c) {
    value items = list_of(r, c->self), rows = EMPTY_LIST;
    size_t size = positive(r, c->at[0]);
    for (size_t begin = 0; begin < items.length; begin += size) {
        value row = list_part(items, begin, MIN(begin + size, items.length));
        while (is_given(c->at[1]) && row.length < size)
            list_add(r, &row, c->at[1]);
        list_add(r, &rows, row);
    }
    return generator_of(r, rows);
}

static value filter_slice(run *r, const builtin_call *c) {
    value items = list_of(r, c->self), columns = EMPTY_LIST;
    size_t count = positive(r, c->at[0]), size = items.length / count, longer = items.length % count;
    for (size_t i = 0; i < count; i++) {
        size_t begin = i * size + MIN(i, longer);
        value column = list_part(items, begin, begin + size + (i < longer));
        if (is_given(c->at[1]) && i >= longer)
            list_add(r, &column, c->at[1]);
        list_add(r, &columns, column);
    }
    return generator_of(r, columns);
}

static bool next_mapped(run *r, generator *self, value *item) {
    const pipeline *p = (pipeline *)self;
    if (!iterator_next(r, &self->input, item))
        return false;
    *item = p->function ? builtin_apply(r, p->function, *item, p->arguments)
                        : follow(r, *item, p->attribute, p->fallback);
    return true;
}

static bool next_selected(run *r, generator *self, value *item) {
    const pipeline *p = (pipeline *)self;
    while (iterator_next(r, &self->input, item)) {
        value tested = follow(r, *item, p->attribute, NONE);
        if (value_is_true(p->function ? builtin_apply(r, p->function, tested, p->arguments) : tested) !=
            p->rejects)
            return true;
    }
    return false;
}

static pipeline *pipeline_new(run *r, const builtin_call *c,
                              bool (*next)(run *r, generator *self, value *item)) {
    pipeline *p = run_alloc(r, 1, sizeof *p);
    p->base = (generator){next, iterator_of(r, c->self)};
    p->arguments = arguments_kept(r, c->all);
    return p;
}

static value take_argument(run *r, pipeline *p) {
    value rest = p->arguments.positional;
    if (!rest.length)
        run_fail(r, "the name of an attribute or filter is missing");
    p->arguments.positional = list_part(rest, 1, rest.length);
    return item_at(rest, 0);
}

static value filter_map(run *r, const builtin_call *c) {
    if (!value_is_true(c->self))
        return generator_of(r, EMPTY_LIST);
    pipeline *p = pipeline_new(r, c, next_mapped);
    value named = arguments_named(r, c->all);
    p->attribute = dict_get(r, named.dict, TEXT("attribute"));
    p->fallback = dict_get(r, named.dict, TEXT("default"));
    if (c->all.positional.length || p->attribute.kind == VALUE_ABSENT)
        p->function = filter_expect(r, take_argument(r, p), false);
    return (value){.kind = VALUE_GENERATOR, .generator = &p->base};
}

static value filter_select(run *r, const builtin_call *c) {
    if (!value_is_true(c->self))
        return generator_of(r, EMPTY_LIST);
    pipeline *p = pipeline_new(r, c, next_selected);
    p->rejects = c->variant & REJECTS;
    if (c->variant & BY_ATTRIBUTE)
        p->attribute = take_argument(r, p);
    if (p->arguments.positional.length)
        p->function = filter_expect(r, take_argument(r, p), true);
    return (value){.kind = VALUE_GENERATOR, .generator = &p->base};
}

const builtin sequence_filters[] = {
    {"batch", filter_batch, "linecount fill_with?", 0},
    {"count", filter_length, "", 0},
    {"dictsort", filter_dictsort, "case_sensitive? by? reverse?", 0},
    {"first", filter_first, "", 0},
    {"groupby", filter_groupby, "attribute default? case_sensitive?", 0},
    {"items", filter_items, "", 0},
    {"join", filter_join, "d? attribute?", 0},
    {"last", filter_last, "", 0},
    {"length", filter_length, "", 0},
    {"list", filter_list, "", 0},
    {"map", filter_map, "*", 0},
    {"max", filter_extreme, "case_sensitive? attribute?", OPERATOR_GREATER},
    {"min", filter_extreme, "case_sensitive? attribute?", OPERATOR_LESS},
    {"reject", filter_select, "*", REJECTS},
    {"rejectattr", filter_select, "*", REJECTS | BY_ATTRIBUTE},
    {"reverse", filter_reverse, "", 0},
    {"select", filter_select, "*", 0},
    {"selectattr", filter_select, "*", BY_ATTRIBUTE},
    {"slice", filter_slice, "slices fill_with?", 0},
    {"sort", filter_sort, "reverse? case_sensitive? attribute?", 0},
    {"sum", filter_sum, "attribute? start?", 0},
    {"unique", filter_unique, "case_sensitive? attribute?", 0},
    {0},
};
