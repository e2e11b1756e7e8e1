/* The binary operators. Integers have 64 bits, and a result beyond them is an error. */
#include "text/jinja/builtins.h"

#include <math.h>

static int64_t integer_power(int64_t base, int64_t exponent, bool *overflowed) {
    int64_t power = 1;
    for (; exponent; exponent /= 2) {
        if (exponent % 2)
            *overflowed |= __builtin_mul_overflow(power, base, &power);
        if (exponent > 1)
            *overflowed |= __builtin_mul_overflow(base, base, &base);
    }
    return power;
}

static value operate_on_integers(run *r, binary_operator operation, int64_t a, int64_t b) {
    __int128 result;
    bool overflowed = false;
    switch (operation) {
    case OPERATOR_ADD:
        result = (__int128)a + b;
        break;
    case OPERATOR_SUBTRACT:
        result = (__int128)a - b;
        break;
    case OPERATOR_MULTIPLY:
        result = (__int128)a * b;
        break;
    case OPERATOR_POWER:
        result = integer_power(a, b, &overflowed);
        break;
    default: /* the remainder has the sign of the divisor */
        result = (__int128)a % b;
        if (result && (result < 0) != (b < 0))
            result += b;
        if (operation == OPERATOR_FLOOR_DIVIDE)
            result = (a - result) / b;
    }
    if (overflowed || result != (int64_t)result)
        run_fail(r, "the result does not fit in 64 bits");
    return integer_value((int64_t)result);
}

static double real_remainder(run *r, double a, double b) {
    run_spend(r, 64); /* fmod takes a turn for each bit of the quotient */
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static double operate_on_reals(run *r, binary_operator operation, double a, double b) {
    switch (operation) {
    case OPERATOR_ADD:
        return a + b;
    case OPERATOR_SUBTRACT:
        return a - b;
    case OPERATOR_MULTIPLY:
        return a * b;
    case OPERATOR_DIVIDE:
        return a / b;
    case OPERATOR_FLOOR_DIVIDE:
        return copysign(round((a - real_remainder(r, a, b)) / b), a / b);
    case OPERATOR_REMAINDER:
        return real_remainder(r, a, b);
    default:
        if (isfinite(a) && isfinite(b) && !isfinite(pow(a, b)))
            run_fail(r, "the power has no real value");
        return pow(a, b);
    }
}

static value operate_on_numbers(run *r, binary_operator operation, value a, value b) {
    if (operation >= OPERATOR_DIVIDE && operation <= OPERATOR_REMAINDER && !value_is_true(b))
        run_fail(r, "division by zero");
    if (is_integer(a) && is_integer(b) && operation != OPERATOR_DIVIDE &&
        (operation != OPERATOR_POWER || b.integer >= 0))
        return operate_on_integers(r, operation, a.integer, b.integer);
    return real_value(operate_on_reals(r, operation, expect_number(r, a), expect_number(r, b)));
}

static bool is_repeatable(value v) {
    return v.kind == VALUE_TEXT || is_array(v);
}

/* By doubling, so that an absurd count meets the limit on size at once. */
static value repeat(run *r, value v, int64_t count) {
    value whole = v.kind == VALUE_TEXT ? EMPTY_TEXT : with_kind(v.kind, EMPTY_LIST);
    for (int bit = count > 0 ? 63 - __builtin_clzll(count) : -1; bit >= 0 && v.length; bit--) {
        whole = value_concatenate(r, whole, whole);
        if (count >> bit & 1)
            whole = value_concatenate(r, whole, v);
    }
    return text_like(v, whole);
}

static value add_sequences(run *r, value a, value b) {
    value model = a.is_markup ? a : b;
    return text_like(model, value_concatenate(r, text_escape_for(r, model, a), text_escape_for(r, model, b)));
}

static value calculate(run *r, binary_operator operation, value a, value b) {
    static const char *const symbols[] = {"+", "-", "*", "/", "//", "%", "**"};
    if (is_number(a) && is_number(b))
        return operate_on_numbers(r, operation, a, b);
    if (operation == OPERATOR_ADD && is_repeatable(a) && a.kind == b.kind)
        return add_sequences(r, a, b);
    if (operation == OPERATOR_MULTIPLY && is_repeatable(a) && is_integer(b))
        return repeat(r, a, b.integer);
    if (operation == OPERATOR_MULTIPLY && is_repeatable(b) && is_integer(a))
        return repeat(r, b, a.integer);
    if (operation == OPERATOR_REMAINDER && a.kind == VALUE_TEXT)
        return text_percent_format(r, a, b);
    run_fail(r, "cannot compute %s %s %s", value_type_name(expect_defined(r, a)), symbols[operation],
             value_type_name(expect_defined(r, b)));
}

value value_operate(run *r, binary_operator operation, value a, value b) {
    switch (operation) {
    case OPERATOR_JOIN:
        return value_concatenate(r, value_text(r, a), value_text(r, b));
    case OPERATOR_EQUAL:
    case OPERATOR_UNEQUAL:
        return boolean_value(values_equal(r, a, b) == (operation == OPERATOR_EQUAL));
    case OPERATOR_LESS:
    case OPERATOR_LESS_OR_EQUAL:
        return boolean_value(value_is_less(r, a, b, operation == OPERATOR_LESS_OR_EQUAL));
    case OPERATOR_GREATER:
    case OPERATOR_GREATER_OR_EQUAL:
        return boolean_value(value_is_less(r, b, a, operation == OPERATOR_GREATER_OR_EQUAL));
    case OPERATOR_IN:
    case OPERATOR_NOT_IN:
        return boolean_value(value_contains(r, b, a) == (operation == OPERATOR_IN));
    default:
        return calculate(r, operation, a, b);
    }
}
