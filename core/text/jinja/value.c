/* Truth, equality, order and membership, by Python's rules. */
#include "text/jinja/text.h"

#include <string.h>

value undefined_value(value name) {
    if (name.kind != VALUE_TEXT)
        name = EMPTY_TEXT;
    return (value){.kind = VALUE_UNDEFINED, .bytes = name.bytes, .length = name.length};
}

const char *value_type_name(value v) {
    static const char *const names[] = {[VALUE_ABSENT] = "nothing",
                                        [VALUE_UNDEFINED] = "undefined",
                                        [VALUE_NONE] = "None",
                                        [VALUE_BOOLEAN] = "bool",
                                        [VALUE_INTEGER] = "int",
                                        [VALUE_REAL] = "float",
                                        [VALUE_TEXT] = "str",
                                        [VALUE_LIST] = "list",
                                        [VALUE_TUPLE] = "tuple",
                                        [VALUE_RANGE] = "range",
                                        [VALUE_DICT] = "dict",
                                        [VALUE_KEYS] = "dict_keys",
                                        [VALUE_VALUES] = "dict_values",
                                        [VALUE_ITEMS] = "dict_items",
                                        [VALUE_NAMESPACE] = "Namespace",
                                        [VALUE_GENERATOR] = "generator",
                                        [VALUE_CYCLER] = "Cycler",
                                        [VALUE_LOOP] = "LoopContext",
                                        [VALUE_FUNCTION] = "function",
                                        [VALUE_MACRO] = "Macro"};
    return names[v.kind];
}

bool value_is_true(value v) {
    if (is_integer(v))
        return v.integer != 0;
    if (v.kind == VALUE_REAL)
        return v.real != 0;
    if (v.kind == VALUE_TEXT)
        return v.length != 0;
    return is_collection(v) ? item_count(v) != 0 : v.kind > VALUE_NONE;
}

bool values_identical(value a, value b) {
    return a.kind == b.kind && a.length == b.length && a.integer == b.integer;
}

/* A long double holds every integer and every double exactly. */
static long double exact_number(value number) {
    return number.kind == VALUE_REAL ? (long double)number.real : (long double)number.integer;
}

/* How many items at the start of both are equal. */
static size_t common_prefix(run *r, value a, value b) {
    size_t index = 0;
    while (index < MIN(a.length, b.length) && values_equal(r, item_at(a, index), item_at(b, index)))
        index++;
    return index;
}

static bool dicts_equal(run *r, value a, value b) {
    bool equal = a.dict->count == b.dict->count;
    for (size_t i = 0; equal && i < a.dict->count; i++) {
        value other = dict_get(r, b.dict, a.dict->entries[2 * i]);
        equal = a.kind == VALUE_KEYS ? other.kind != VALUE_ABSENT
                                     : values_equal(r, a.dict->entries[2 * i + 1], other);
    }
    return equal;
}

static int compare_bytes(run *r, value a, value b) {
    size_t shared = MIN(a.length, b.length);
    run_spend_bytes(r, shared);
    int order = memcmp(a.bytes, b.bytes, shared);
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

bool values_equal(run *r, value a, value b) {
    run_spend(r, 1);
    if (is_number(a) && is_number(b))
        return exact_number(a) == exact_number(b);
    if (a.kind != b.kind)
        return false;
    if (a.kind == VALUE_TEXT)
        return a.length == b.length && compare_bytes(r, a, b) == 0;
    if (!is_collection(a) || a.kind == VALUE_VALUES)
        return a.kind == VALUE_UNDEFINED || values_identical(a, b);
    run_enter(r);
    bool equal = a.kind >= VALUE_DICT ? dicts_equal(r, a, b)
                                      : a.length == b.length && common_prefix(r, a, b) == a.length;
    run_leave(r);
    return equal;
}

bool value_is_less(run *r, value a, value b, bool or_equal) {
    run_spend(r, 1);
    while (is_array(a) && a.kind == b.kind) {
        size_t index = common_prefix(r, a, b);
        bool ended = index == MIN(a.length, b.length);
        a = ended ? integer_value(a.length) : item_at(a, index);
        b = ended ? integer_value(b.length) : item_at(b, index);
    }
    if (is_number(a) && is_number(b))
        return or_equal ? exact_number(a) <= exact_number(b) : exact_number(a) < exact_number(b);
    if (a.kind == VALUE_TEXT && b.kind == VALUE_TEXT) /* UTF-8 sorts as its code points do */
        return compare_bytes(r, a, b) < (or_equal ? 1 : 0);
    run_fail(r, "cannot compare %s with %s", value_type_name(expect_defined(r, a)),
             value_type_name(expect_defined(r, b)));
}

bool value_contains(run *r, value container, value item) {
    if (container.kind == VALUE_TEXT)
        return text_find(r, container, expect_text(r, item), 0) != NOT_FOUND;
    if (container.kind == VALUE_DICT || container.kind == VALUE_KEYS)
        return dict_get(r, container.dict, item).kind != VALUE_ABSENT;
    iterator it = iterator_of(r, container);
    for (value candidate; iterator_next(r, &it, &candidate);)
        if (values_equal(r, candidate, item))
            return true;
    return false;
}

value expect_defined(run *r, value v) {
    if (v.kind == VALUE_UNDEFINED && v.length)
        run_fail(r, "'%.*s' is undefined", SPELLED(v));
    if (v.kind == VALUE_UNDEFINED)
        run_fail(r, "an item that does not exist is used");
    return v;
}

void value_reject(run *r, value v, const char *wanted) {
    run_fail(r, "expected %s, not %s", wanted, value_type_name(expect_defined(r, v)));
}

value expect_text(run *r, value v) {
    if (v.kind != VALUE_TEXT)
        value_reject(r, v, "a string");
    return v;
}

int64_t expect_integer(run *r, value v) {
    if (!is_integer(v))
        value_reject(r, v, "an integer");
    return v.integer;
}

double expect_number(run *r, value v) {
    if (!is_number(v))
        value_reject(r, v, "a number");
    return (double)exact_number(v);
}
