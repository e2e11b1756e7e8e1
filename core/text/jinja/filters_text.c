/* Filters on text. Most take any value, as it would print. */
#include "text/jinja/builtins.h"

#include <string.h>

static value filter_string(run *r, const builtin_call *c) {
    return value_text(r, c->self);
}

static value filter_safe(run *r, const builtin_call *c) {
    value text = value_text(r, c->self);
    text.is_markup = true;
    return text;
}

/* The variant says whether markup is escaped again. */
static value filter_escape(run *r, const builtin_call *c) {
    return text_escape(r, c->variant ? text_plain(c->self) : c->self);
}

static value filter_case(run *r, const builtin_call *c) {
    return text_recase(r, value_text(r, c->self), c->variant);
}

static value filter_trim(run *r, const builtin_call *c) {
    return text_strip(r, value_text(r, c->self), c->at[0], SIDE_BOTH);
}

static value filter_center(run *r, const builtin_call *c) {
    value width = or_default(c->at[0], integer_value(80));
    return builtin_apply(r, builtin_find(text_methods, TEXT("center")), value_text(r, c->self),
                         (call_arguments){list_view(&width, 1), EMPTY_LIST});
}

static value filter_replace(run *r, const builtin_call *c) {
    int64_t count = is_given(c->at[2]) ? expect_integer(r, c->at[2]) : -1;
    return text_replace(r, value_text(r, c->self), value_text(r, c->at[0]), value_text(r, c->at[1]), count);
}

static value filter_format(run *r, const builtin_call *c) {
    if (c->all.positional.length && c->all.keywords.length)
        run_fail(r, "format takes plain or named arguments, not both");
    value operands =
        c->all.keywords.length ? arguments_named(r, c->all) : with_kind(VALUE_TUPLE, c->all.positional);
    return text_percent_format(r, value_text(r, c->self), operands);
}

/* Where the run of characters at `offset` that do, or do not, belong ends. */
static size_t end_of_run(run *r, value text, size_t offset, bool (*belongs)(int32_t character), bool wanted) {
    for (size_t next = offset; next < text.length && belongs(text_next(r, text, &next)) == wanted;)
        offset = next;
    return offset;
}

static bool precedes_word(int32_t character) {
    return letter_is_space(character) || (character && character < 0x80 && strchr("-({[<", character));
}

/* Its words are not those of the method of the same name. */
static value filter_title(run *r, const builtin_call *c) {
    value text = value_text(r, c->self), out = EMPTY_TEXT;
    for (size_t begin = 0, end; begin < text.length; begin = end) {
        size_t second = end_of_run(r, text, begin, precedes_word, true);
        if (second < text.length)
            text_next(r, text, &second);
        end = end_of_run(r, text, second, precedes_word, false);
        text_add(r, &out, text_recase(r, text_part(text, begin, second), CASE_UPPER));
        text_add(r, &out, text_recase(r, text_part(text, second, end), CASE_LOWER));
    }
    return out;
}

static value filter_wordcount(run *r, const builtin_call *c) {
    value text = value_text(r, c->self);
    int64_t count = 0;
    for (size_t at = 0; (at = end_of_run(r, text, at, letter_is_in_word, false)) < text.length; count++)
        at = end_of_run(r, text, at, letter_is_in_word, true);
    return integer_value(count);
}

static value filter_indent(run *r, const builtin_call *c) {
    value indentation = text_indentation(r, or_default(c->at[0], integer_value(4))), out = EMPTY_TEXT;
    value lines = text_lines(r, value_concatenate(r, expect_text(r, c->self), TEXT("\n")), false);
    for (size_t i = 0; i < lines.length; i++) {
        value line = item_at(lines, i);
        if (i)
            text_add(r, &out, TEXT("\n"));
        if (i ? line.length || value_is_true(c->at[2]) : value_is_true(c->at[1]))
            text_add(r, &out, indentation);
        text_add(r, &out, line);
    }
    return text_like(c->self, out);
}

static value filter_truncate(run *r, const builtin_call *c) {
    int64_t length = expect_integer(r, or_default(c->at[0], integer_value(255)));
    value ending = expect_text(r, or_default(c->at[2], TEXT("...")));
    int64_t reserved = (int64_t)text_characters(r, ending);
    int64_t leeway = is_given(c->at[3]) ? expect_integer(r, c->at[3]) : 5;
    if (length < reserved || leeway < 0)
        run_fail(r, "truncate needs room for its ending, and no negative leeway");
    if ((int64_t)value_length(r, c->self) - leeway <= length)
        return c->self;
    value kept = value_slice(r, expect_text(r, c->self), NONE, integer_value(length - reserved), NONE);
    if (!value_is_true(c->at[1]))
        kept = item_at(text_split(r, kept, TEXT(" "), 1, SIDE_RIGHT), 0);
    return value_operate(r, OPERATOR_ADD, kept, ending);
}

const builtin text_filters[] = {
    {"capitalize", filter_case, "", CASE_CAPITALIZED},
    {"center", filter_center, "width?", 0},
    {"e", filter_escape, "", false},
    {"escape", filter_escape, "", false},
    {"forceescape", filter_escape, "", true},
    {"format", filter_format, "*", 0},
    {"indent", filter_indent, "width? first? blank?", 0},
    {"lower", filter_case, "", CASE_LOWER},
    {"replace", filter_replace, "old new count?", 0},
    {"safe", filter_safe, "", 0},
    {"string", filter_string, "", 0},
    {"title", filter_title, "", 0},
    {"trim", filter_trim, "chars?", 0},
    {"truncate", filter_truncate, "length? killwords? end? leeway?", 0},
    {"upper", filter_case, "", CASE_UPPER},
    {"wordcount", filter_wordcount, "", 0},
    {0},
};
