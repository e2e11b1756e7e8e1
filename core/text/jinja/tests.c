/* The tests that follow "is". */
#include "text/jinja/builtins.h"

#define KIND(name) (1 << VALUE_##name)

enum {
    SEQUENCES = KIND(UNDEFINED) | KIND(TEXT) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(KEYS) | KIND(VALUES) | KIND(ITEMS) | KIND(GENERATOR) | KIND(LOOP)
};

/* The variant is a set of kinds. */
static value test_kind(run *r, const builtin_call *c) {
    (void)r;
    return boolean_value(c->variant & 1 << c->self.kind);
}

static value test_truth(run *r, const builtin_call *c) {
    (void)r;
    return boolean_value(values_identical(c->self, boolean_value(c->variant)));
}

static value test_same(run *r, const builtin_call *c) {
    (void)r;
    return boolean_value(values_identical(c->self, c->at[0]));
}

static value test_escaped(run *r, const builtin_call *c) {
    (void)r;
    return boolean_value(c->self.is_markup);
}

static value test_remainder(run *r, const builtin_call *c) {
    value remainder = value_operate(r, OPERATOR_REMAINDER, c->self, or_default(c->at[0], integer_value(2)));
    return boolean_value(values_equal(r, remainder, integer_value(c->variant)));
}

static value test_operator(run *r, const builtin_call *c) {
    return value_operate(r, c->variant, c->self, c->at[0]);
}

static value test_case(run *r, const builtin_call *c) {
    return boolean_value(text_has_case(r, value_text(r, c->self), c->variant));
}

static value test_exists(run *r, const builtin_call *c) {
    (void)r;
    return boolean_value(c->self.kind == VALUE_TEXT && filter_find(c->self, c->variant));
}

const builtin jinja_tests[] = {
    {"defined", test_kind, "", ~KIND(UNDEFINED)},
    {"undefined", test_kind, "", KIND(UNDEFINED)},
    {"none", test_kind, "", KIND(NONE)},
    {"boolean", test_kind, "", KIND(BOOLEAN)},
    {"integer", test_kind, "", KIND(INTEGER)},
    {"float", test_kind, "", KIND(REAL)},
    {"number", test_kind, "", KIND(BOOLEAN) | KIND(INTEGER) | KIND(REAL)},
    {"string", test_kind, "", KIND(TEXT)},
    {"mapping", test_kind, "", KIND(DICT)},
    {"sequence", test_kind, "", SEQUENCES},
    {"iterable", test_kind, "", ITERABLES},
    {"callable", test_kind, "", KIND(UNDEFINED) | KIND(FUNCTION) | KIND(MACRO) | KIND(LOOP)},
    {"true", test_truth, "", true},
    {"false", test_truth, "", false},
    {"sameas", test_same, "other", 0},
    {"escaped", test_escaped, "", 0},
    {"even", test_remainder, "", 0},
    {"odd", test_remainder, "", 1},
    {"divisibleby", test_remainder, "num", 0},
    {"lower", test_case, "", CASE_LOWER},
    {"upper", test_case, "", CASE_UPPER},
    {"filter", test_exists, "", false},
    {"test", test_exists, "", true},
    {"in", test_operator, "seq", OPERATOR_IN},
    {"==", test_operator, "other", OPERATOR_EQUAL},
    {"eq", test_operator, "other", OPERATOR_EQUAL},
    {"equalto", test_operator, "other", OPERATOR_EQUAL},
    {"!=", test_operator, "other", OPERATOR_UNEQUAL},
    {"ne", test_operator, "other", OPERATOR_UNEQUAL},
    {"<", test_operator, "other", OPERATOR_LESS},
    {"lt", test_operator, "other", OPERATOR_LESS},
    {"lessthan", test_operator, "other", OPERATOR_LESS},
    {"<=", test_operator, "other", OPERATOR_LESS_OR_EQUAL},
    {"le", test_operator, "other", OPERATOR_LESS_OR_EQUAL},
    {">", test_operator, "other", OPERATOR_GREATER},
    {"gt", test_operator, "other", OPERATOR_GREATER},
    {"greaterthan", test_operator, "other", OPERATOR_GREATER},
    {">=", test_operator, "other", OPERATOR_GREATER_OR_EQUAL},
    {"ge", test_operator, "other", OPERATOR_GREATER_OR_EQUAL},
    {0},
};
