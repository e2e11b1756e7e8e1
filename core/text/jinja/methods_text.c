/* The methods of strings. */
#include "text/jinja/builtins.h"

/* Goes with a side in a variant: not finding the text is an error. */
enum { MUST_FIND = 4 };

static int64_t limit_from(run *r, value argument) {
    return expect_integer(r, or_default(argument, integer_value(-1)));
}

static value method_strip(run *r, const builtin_call *c) {
    return text_strip(r, c->self, c->at[0], c->variant);
}

static value method_split(run *r, const builtin_call *c) {
    return text_split(r, c->self, c->at[0], limit_from(r, c->at[1]), c->variant);
}

static value method_splitlines(run *r, const builtin_call *c) {
    return text_lines(r, c->self, value_is_true(c->at[0]));
}

static value method_partition(run *r, const builtin_call *c) {
    value pieces = text_split(r, c->self, expect_text(r, c->at[0]), 1, c->variant);
    value nothing = text_part(c->self, 0, 0), *parts = run_alloc(r, 3, sizeof *parts);
    bool found = pieces.length == 2;
    parts[0] = found || c->variant == SIDE_LEFT ? item_at(pieces, 0) : nothing;
    parts[1] = found ? text_part(c->self, parts[0].length, parts[0].length + c->at[0].length) : nothing;
    parts[2] = text_from(c->self, parts[0].length + parts[1].length);
    return with_kind(VALUE_TUPLE, list_view(parts, 3));
}

static value method_replace(run *r, const builtin_call *c) {
    value replacement = expect_text(r, text_escape_for(r, c->self, c->at[1]));
    return text_like(
        c->self, text_replace(r, c->self, expect_text(r, c->at[0]), replacement, limit_from(r, c->at[2])));
}

static value method_join(run *r, const builtin_call *c) {
    return text_join(r, c->self, c->at[0]);
}

static value method_case(run *r, const builtin_call *c) {
    return text_recase(r, c->self, c->variant);
}

static value method_has_case(run *r, const builtin_call *c) {
    return boolean_value(text_has_case(r, c->self, c->variant));
}

enum { CLASS_SPACE, CLASS_ALPHABETIC, CLASS_DIGIT, CLASS_ALPHANUMERIC };

static bool (*const classes[])(int32_t character) = {letter_is_space, letter_is_alphabetic, letter_is_digit,
                                                     letter_is_alphanumeric};

static value method_is_class(run *r, const builtin_call *c) {
    bool all = c->self.length;
    for (size_t offset = 0; all && offset < c->self.length;)
        all = classes[c->variant](text_next(r, c->self, &offset));
    return boolean_value(all);
}

/* The part between the arguments start and end. */
static value searched_part(run *r, const builtin_call *c) {
    return value_slice(r, c->self, c->at[1], c->at[2], NONE);
}

static bool has_affix(run *r, value text, value affix, text_side side) {
    return (side == SIDE_LEFT ? text_starts_with : text_ends_with)(r, text, expect_text(r, affix));
}

static value method_has_affix(run *r, const builtin_call *c) {
    value text = searched_part(r, c), choices = c->at[0].kind == VALUE_TUPLE ? c->at[0] : list_view(c->at, 1);
    iterator it = iterator_of(r, choices);
    for (value affix; iterator_next(r, &it, &affix);)
        if (has_affix(r, text, affix, c->variant))
            return boolean_value(true);
    return boolean_value(false);
}

static value method_remove_affix(run *r, const builtin_call *c) {
    size_t cut = has_affix(r, c->self, c->at[0], c->variant) ? c->at[0].length : 0;
    return c->variant == SIDE_LEFT ? text_from(c->self, cut) : text_part(c->self, 0, c->self.length - cut);
}

static value method_find_text(run *r, const builtin_call *c) {
    value text = searched_part(r, c), needle = expect_text(r, c->at[0]);
    size_t found = c->variant & SIDE_LEFT ? text_find(r, text, needle, 0) : text_find_last(r, text, needle);
    if (found == NOT_FOUND && (c->variant & MUST_FIND))
        run_fail(r, "the string does not contain '%.*s'", SPELLED(needle));
    if (found == NOT_FOUND)
        return integer_value(-1);
    return integer_value(
        (int64_t)text_characters(r, text_part(c->self, 0, text.bytes - c->self.bytes + found)));
}

static value method_count(run *r, const builtin_call *c) {
    value text = searched_part(r, c), needle = expect_text(r, c->at[0]);
    if (!needle.length)
        return integer_value((int64_t)text_characters(r, text) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = text_find(r, text, needle, at)) != NOT_FOUND; at += needle.length)
        count++;
    return integer_value(count);
}

static int64_t missing_width(run *r, const builtin_call *c) {
    int64_t width = expect_integer(r, c->at[0]), present = (int64_t)text_characters(r, c->self);
    return width > present ? width - present : 0;
}

/* The variant is where the padding goes. */
static value method_justify(run *r, const builtin_call *c) {
    value fill = expect_text(r, or_default(c->at[1], TEXT(" ")));
    if (text_characters(r, fill) != 1)
        run_fail(r, "the fill must be one character");
    int64_t missing = missing_width(r, c), before = c->variant == SIDE_LEFT ? missing : 0;
    if (c->variant == SIDE_BOTH)
        before = missing / 2 + (missing & c->at[0].integer & 1);
    return text_pad(r, c->self, fill, before, missing - before);
}

static value method_zfill(run *r, const builtin_call *c) {
    size_t sign = c->self.length && (c->self.bytes[0] == '+' || c->self.bytes[0] == '-');
    value digits = text_pad(r, text_from(c->self, sign), TEXT("0"), missing_width(r, c), 0);
    return text_like(c->self, value_concatenate(r, text_part(c->self, 0, sign), digits));
}

const builtin text_methods[] = {
    {"strip", method_strip, "chars?", SIDE_BOTH},
    {"lstrip", method_strip, "chars?", SIDE_LEFT},
    {"rstrip", method_strip, "chars?", SIDE_RIGHT},
    {"split", method_split, "sep? maxsplit?", SIDE_LEFT},
    {"rsplit", method_split, "sep? maxsplit?", SIDE_RIGHT},
    {"splitlines", method_splitlines, "keepends?", 0},
    {"partition", method_partition, "sep", SIDE_LEFT},
    {"rpartition", method_partition, "sep", SIDE_RIGHT},
    {"startswith", method_has_affix, "prefix start? end?", SIDE_LEFT},
    {"endswith", method_has_affix, "suffix start? end?", SIDE_RIGHT},
    {"removeprefix", method_remove_affix, "prefix", SIDE_LEFT},
    {"removesuffix", method_remove_affix, "suffix", SIDE_RIGHT},
    {"find", method_find_text, "sub start? end?", SIDE_LEFT},
    {"rfind", method_find_text, "sub start? end?", SIDE_RIGHT},
    {"index", method_find_text, "sub start? end?", SIDE_LEFT | MUST_FIND},
    {"rindex", method_find_text, "sub start? end?", SIDE_RIGHT | MUST_FIND},
    {"count", method_count, "sub start? end?", 0},
    {"replace", method_replace, "old new count?", 0},
    {"join", method_join, "iterable", 0},
    {"format", method_format, "*", 0},
    {"lower", method_case, "", CASE_LOWER},
    {"upper", method_case, "", CASE_UPPER},
    {"capitalize", method_case, "", CASE_CAPITALIZED},
    {"title", method_case, "", CASE_TITLE},
    {"islower", method_has_case, "", CASE_LOWER},
    {"isupper", method_has_case, "", CASE_UPPER},
    {"isspace", method_is_class, "", CLASS_SPACE},
    {"isalpha", method_is_class, "", CLASS_ALPHABETIC},
    {"isdigit", method_is_class, "", CLASS_DIGIT},
    {"isalnum", method_is_class, "", CLASS_ALPHANUMERIC},
    {"ljust", method_justify, "width fillchar?", SIDE_RIGHT},
    {"rjust", method_justify, "width fillchar?", SIDE_LEFT},
    {"center", method_justify, "width fillchar?", SIDE_BOTH},
    {"zfill", method_zfill, "width", 0},
    {0},
};
