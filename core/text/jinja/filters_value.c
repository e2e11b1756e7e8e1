/* Filters on numbers and on values of any type. */
#include "text/jinja/builtins.h"

#include <math.h>

enum { MOST_DECIMALS = 323 };

static value filter_default(run *r, const builtin_call *c) {
    (void)r;
    bool lacking = c->self.kind == VALUE_UNDEFINED || (value_is_true(c->at[1]) && !value_is_true(c->self));
    return lacking ? or_default(c->at[0], EMPTY_TEXT) : c->self;
}

static value filter_attr(run *r, const builtin_call *c) {
    return value_own_attribute(r, c->self, expect_text(r, c->at[0]));
}

static value filter_abs(run *r, const builtin_call *c) {
    int sign = signbit(expect_number(r, c->self)) ? -1 : 1;
    return value_operate(r, OPERATOR_MULTIPLY, c->self, integer_value(sign));
}

/* ABSENT where Python's float() would refuse. */
static value as_real(run *r, value v) {
    if (expect_defined(r, v).kind == VALUE_TEXT)
        return text_to_real(r, v);
    return is_number(v) ? real_value(expect_number(r, v)) : ABSENT;
}

static value filter_float(run *r, const builtin_call *c) {
    return or_default(as_real(r, c->self), or_default(c->at[0], real_value(0)));
}

static value filter_int(run *r, const builtin_call *c) {
    if (is_integer(c->self))
        return integer_value(c->self.integer);
    if (c->self.kind == VALUE_TEXT) {
        int64_t base = expect_integer(r, or_default(c->at[1], integer_value(10)));
        value integer = text_to_integer(r, c->self, base == (int)base ? (int)base : -1);
        if (integer.kind != VALUE_ABSENT)
            return integer;
    }
    value number = as_real(r, c->self);
    if (number.kind == VALUE_ABSENT || isnan(number.real) ||
        (isinf(number.real) && c->self.kind == VALUE_TEXT))
        return or_default(c->at[0], integer_value(0));
    return real_truncated(r, number.real);
}

/* Halves go to the even side, judged by the exact value. */
static double rounded(run *r, double real, int64_t decimals) {
    if (decimals > MOST_DECIMALS || !isfinite(real))
        return real;
    if (decimals < 0) {
        long double unit = powl(10, -(long double)MAX(decimals, -MOST_DECIMALS));
        return (double)(nearbyintl(real / unit) * unit);
    }
    value digits = EMPTY_TEXT;
    text_printf(r, &digits, false, "%.*f", (int)decimals, real);
    return text_to_real(r, digits).real;
}

static value filter_round(run *r, const builtin_call *c) {
    double real = expect_number(r, c->self);
    int64_t decimals = expect_integer(r, or_default(c->at[0], integer_value(0)));
    value method = expect_text(r, or_default(c->at[1], TEXT("common")));
    if (text_is(method, "common") && is_integer(c->self))
        return decimals >= 0 ? integer_value(c->self.integer) : real_truncated(r, rounded(r, real, decimals));
    if (text_is(method, "common"))
        return real_value(rounded(r, real, decimals));
    if (!text_is(method, "ceil") && !text_is(method, "floor"))
        run_fail(r, "the method of round must be common, ceil or floor");
    double scale = pow(10, (double)decimals);
    double whole = text_is(method, "ceil") ? ceil(real * scale) : floor(real * scale);
    return real_value((whole + 0.0) / scale); /* Python goes through an integer, which has no -0 */
}

const builtin value_filters[] = {
    {"abs", filter_abs, "", 0},
    {"attr", filter_attr, "name", 0},
    {"d", filter_default, "default_value? boolean?", 0},
    {"default", filter_default, "default_value? boolean?", 0},
    {"float", filter_float, "default?", 0},
    {"int", filter_int, "default? base?", 0},
    {"round", filter_round, "precision? method?", 0},
    {"tojson", filter_tojson, "ensure_ascii? indent? separators? sort_keys?", 0},
    {0},
};
