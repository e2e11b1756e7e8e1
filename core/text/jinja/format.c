/* Python's two kinds of formatting: "%5.2f" % x and "{:5.2f}".format(x). Alternate forms (#), grouped digits
 * and widths taken from arguments are refused. */
#include "text/jinja/builtins.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LARGEST_FIELD = 100000 };

typedef struct {
    value fill;
    char align;    /* one of < > ^ =, or 0 */
    char sign;     /* for numbers that are not negative: + or space, or 0 */
    char type;     /* 0 for the value's own */
    int width;     /* -1 if not given */
    int precision; /* likewise */
} field;

/* Takes the first byte of *rest if it is one of `choices`. */
static char take_one_of(value *rest, const char *choices) {
    if (!rest->length || !rest->bytes[0] || !strchr(choices, rest->bytes[0]))
        return 0;
    *rest = text_from(*rest, 1);
    return rest->bytes[-1];
}

static value take_until(run *r, value *rest, const char *stops) {
    size_t length = 0;
    while (length < rest->length && !(rest->bytes[length] && strchr(stops, rest->bytes[length])))
        length++;
    run_spend(r, 1 + length / 2);
    value taken = text_part(*rest, 0, length);
    *rest = text_from(*rest, length);
    return taken;
}

/* -1 if there are no digits. */
static int take_number(run *r, value *rest) {
    int number = -1;
    for (char digit; (digit = take_one_of(rest, "0123456789"));) {
        run_spend(r, 1);
        number = MAX(number, 0) * 10 + digit - '0';
        if (number > LARGEST_FIELD)
            run_fail(r, "a number in the format is over %d", LARGEST_FIELD);
    }
    return number;
}

static void take_sizes(run *r, value *rest, field *f) {
    f->width = take_number(r, rest);
    f->precision = -1;
    if (take_one_of(rest, ".")) {
        int digits = take_number(r, rest);
        f->precision = MAX(digits, 0);
    }
}

static value aligned(run *r, const field *f, value sign, value body, char otherwise) {
    int64_t missing = MAX(f->width - (int64_t)(sign.length + text_characters(r, body)), 0);
    int align = f->align ? f->align : otherwise;
    if (align == '=')
        return value_concatenate(r, sign, text_pad(r, body, f->fill, missing, 0));
    int64_t before = align == '>' ? missing : align == '^' ? missing / 2 : 0;
    return text_pad(r, value_concatenate(r, sign, body), f->fill, before, missing - before);
}

static value format_text(run *r, const field *f, value text) {
    if (f->precision >= 0)
        text = value_slice(r, text, NONE, integer_value(f->precision), NONE);
    return aligned(r, f, EMPTY_TEXT, text, '<');
}

/* The digits alone. `type` is in lower case. */
static value magnitude(run *r, int type, int precision, value number) {
    value out = EMPTY_TEXT;
    run_spend(r, MAX(precision, 0));
    double real = fabs(expect_number(r, number));
    if (type == 'd' || type == 'x' || type == 'o') {
        int64_t integer = expect_integer(r, number);
        text_printf(r, &out, false,
                    type == 'd'   ? "%.*" PRIu64
                    : type == 'x' ? "%.*" PRIx64
                                  : "%.*" PRIo64,
                    MAX(precision, 1), integer < 0 ? -(uint64_t)integer : (uint64_t)integer);
    } else if (type == '%') {
        text_printf(r, &out, false, "%.*f%%", precision, 100 * real);
    } else if (type) {
        text_printf(r, &out, false, type == 'e' ? "%.*e" : type == 'f' ? "%.*f" : "%.*g", precision, real);
    } else if (precision < 0) {
        text_add_real(r, &out, real);
    } else {
        run_fail(r, "a precision needs a type, such as f");
    }
    return out;
}

static value format_number(run *r, const field *f, value number) {
    bool capitals = f->type >= 'A' && f->type <= 'Z';
    value digits = magnitude(r, capitals ? f->type - 'A' + 'a' : f->type, f->precision, number);
    value sign = f->sign == '+' ? TEXT("+") : f->sign == ' ' ? TEXT(" ") : EMPTY_TEXT;
    double real = expect_number(r, number);
    if (signbit(real) && !isnan(real))
        sign = TEXT("-");
    return aligned(r, f, sign, capitals ? text_recase(r, digits, CASE_UPPER) : digits, '>');
}

/* What follows a "%" and its key. */
static field take_percent_field(run *r, value *rest) {
    field f = {.fill = TEXT(" "), .align = '>'};
    for (char flag; (flag = take_one_of(rest, "-0+ "));) {
        run_spend(r, 1);
        if (flag == '-' || (flag == '0' && f.align != '<'))
            f.align = flag == '-' ? '<' : '=';
        else if (flag != '0' && f.sign != '+')
            f.sign = flag;
    }
    take_sizes(r, rest, &f);
    f.type = take_one_of(rest, "srdixXoeEfFgG");
    if (!f.type)
        run_fail(r, "unsupported conversion after %% in the format");
    if (f.align == '=' && !strchr("sr", f.type))
        f.fill = TEXT("0");
    return f;
}

static value convert_percent(run *r, value format, field f, value operand) {
    if (f.type == 's' || f.type == 'r')
        return format_text(
            r, &f,
            text_escape_for(r, format, f.type == 's' ? value_text(r, operand) : value_repr(r, operand)));
    if (f.type == 'i')
        f.type = 'd';
    if (f.type == 'd' && operand.kind == VALUE_REAL)
        operand = real_truncated(r, operand.real);
    return format_number(r, &f, operand);
}

static value take_keyed_operand(run *r, value *rest, value operands) {
    value key = take_until(r, rest, ")");
    value operand = operands.kind == VALUE_DICT ? dict_get(r, operands.dict, key) : ABSENT;
    if (!take_one_of(rest, ")") || operand.kind == VALUE_ABSENT)
        run_fail(r, "the format has no value for '%.*s'", SPELLED(key));
    return operand;
}

value text_percent_format(run *r, value format, value operands) {
    iterator it = iterator_of(r, operands.kind == VALUE_TUPLE ? operands : list_view(&operands, 1));
    value out = EMPTY_TEXT, rest = format, operand;
    for (text_add(r, &out, take_until(r, &rest, "%")); take_one_of(&rest, "%");
         text_add(r, &out, take_until(r, &rest, "%"))) {
        value start = rest;
        if (take_one_of(&rest, "%")) {
            text_add(r, &out, text_part(start, 0, 1));
            continue;
        }
        if (take_one_of(&rest, "("))
            operand = take_keyed_operand(r, &rest, operands);
        else if (!iterator_next(r, &it, &operand))
            run_fail(r, "too few values for the format");
        text_add(r, &out, convert_percent(r, format, take_percent_field(r, &rest), operand));
    }
    /* Python takes whatever has items for a mapping, which need not be used. */
    bool is_mapping = operands.kind == VALUE_DICT || operands.kind == VALUE_LIST ||
                      operands.kind == VALUE_RANGE || operands.kind == VALUE_UNDEFINED;
    if (!is_mapping && iterator_next(r, &it, &operand))
        run_fail(r, "too many values for the format");
    return text_like(format, out);
}

/* What follows the ":" between braces. */
static field parse_brace_field(run *r, value spec, bool for_number) {
    field f = {.fill = ABSENT};
    size_t second = text_offset(r, spec, 1);
    value rest = text_from(spec, second);
    f.align = take_one_of(&rest, "<>^=");
    if (f.align) {
        f.fill = text_part(spec, 0, second);
    } else {
        rest = spec;
        f.align = take_one_of(&rest, "<>^=");
    }
    f.sign = take_one_of(&rest, for_number ? "+- " : "");
    bool zeros = take_one_of(&rest, "0");
    f.fill = or_default(f.fill, zeros ? TEXT("0") : TEXT(" "));
    if (zeros && for_number && !f.align)
        f.align = '=';
    take_sizes(r, &rest, &f);
    f.type = take_one_of(&rest, for_number ? "dxXoeEfFgG%" : "s");
    if (rest.length)
        run_fail(r, "unsupported format '%.*s'", SPELLED(spec));
    return f;
}

static value convert_braces(run *r, value spec, value operand) {
    if (!spec.length)
        return value_text(r, operand);
    field f = parse_brace_field(r, spec, is_number(operand));
    if (!is_number(operand))
        return format_text(r, &f, expect_text(r, operand));
    if (!f.type && is_integer(operand))
        f.type = 'd';
    return format_number(r, &f, operand);
}

/* A name or number, with any .attribute and [key] after it. *unnumbered counts the fields without either. */
static value take_brace_operand(run *r, value *rest, const builtin_call *c, int *unnumbered) {
    int index = take_number(r, rest);
    value name = take_until(r, rest, ".[!:}");
    value operand = name.length ? dict_get(r, arguments_named(r, c->all).dict, name) : ABSENT;
    if (!name.length && index < 0)
        index = (*unnumbered)++;
    if (!name.length && (size_t)index < c->all.positional.length)
        operand = item_at(c->all.positional, index);
    if (operand.kind == VALUE_ABSENT)
        run_fail(r, "a field of the format has no value");
    for (char opening; (opening = take_one_of(rest, ".["));) {
        name = take_until(r, rest, opening == '.' ? ".[!:}" : "]");
        operand = take_one_of(rest, "]")
                      ? value_item(r, operand, or_default(text_to_integer(r, name, 10), name))
                      : value_attribute(r, operand, name);
    }
    return operand;
}

static value take_brace_field(run *r, value *rest, const builtin_call *c, int *unnumbered) {
    value operand = take_brace_operand(r, rest, c, unnumbered);
    int conversion = take_one_of(rest, "!") ? take_one_of(rest, "rs") : 0;
    if (conversion)
        operand = conversion == 'r' ? value_repr(r, operand) : value_text(r, operand);
    value spec = take_one_of(rest, ":") ? take_until(r, rest, "}") : EMPTY_TEXT;
    if (!take_one_of(rest, "}"))
        run_fail(r, "a field of the format does not end with }");
    return text_escape_for(r, c->self, convert_braces(r, spec, operand));
}

value method_format(run *r, const builtin_call *c) {
    value out = EMPTY_TEXT, rest = c->self;
    for (int unnumbered = 0;;) {
        text_add(r, &out, take_until(r, &rest, "{}"));
        value start = rest;
        char brace = take_one_of(&rest, "{}");
        if (!brace)
            return text_like(c->self, out);
        if (take_one_of(&rest, brace == '{' ? "{" : "}"))
            text_add(r, &out, text_part(start, 0, 1));
        else if (brace == '{')
            text_add(r, &out, take_brace_field(r, &rest, c, &unnumbered));
        else
            run_fail(r, "a single } in the format must be doubled");
    }
}
