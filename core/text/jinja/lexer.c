/* The lexer. A tag that starts or ends with "-" takes the white space on that side with it. Otherwise, unless
 * it has "+" there, a statement or comment takes its indentation and the newline after it. */
#include "text/jinja/lexer.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    run *r;
    value source; /* a NUL follows it */
    const char *cursor, *end;
    lexeme **tail;
} lexer;

static value between(const char *begin, const char *end) {
    return text_view(begin, end - begin, false);
}

static void advance(lexer *l, const char *to) {
    for (; l->cursor < to; l->cursor++)
        l->r->line += *l->cursor == '\n';
}

static lexeme *emit(lexer *l, lexeme_kind kind, value content) {
    lexeme *made = run_alloc(l->r, 1, sizeof *made);
    *made = (lexeme){.kind = kind, .line = l->r->line, .content = content};
    *l->tail = made;
    l->tail = &made->next;
    return made;
}

static void emit_until(lexer *l, lexeme_kind kind, const char *end) {
    emit(l, kind, between(l->cursor, end));
    advance(l, end);
}

static bool begins(const char *at, const char *prefix) {
    return !strncmp(at, prefix, strlen(prefix));
}

static const char *skip_while(const lexer *l, const char *at, bool (*belongs)(int32_t character)) {
    size_t offset = at - l->source.bytes;
    while (at < l->end && belongs(text_next(l->r, l->source, &offset)))
        at = l->source.bytes + offset;
    return at;
}

static const char *after_opening(const char *tag) {
    return tag + 2 + (tag[2] == '-' || tag[2] == '+');
}

/* If `closing` is at `at`: where the text after it starts. */
static const char *after_closing(const lexer *l, const char *at, const char *closing) {
    bool is_expression = closing[0] == '}';
    if (*at == '-' && begins(at + 1, closing))
        return skip_while(l, at + 3, letter_is_space);
    if (*at == '+' && !is_expression && begins(at + 1, closing))
        return at + 3;
    if (begins(at, closing))
        return at + 2 + (!is_expression && at[2] == '\n');
    return NULL;
}

/* Emits the text from the cursor up to a tag. */
static void lex_data(lexer *l, const char *tag) {
    value data = between(l->cursor, tag);
    if (tag < l->end && tag[2] == '-') {
        data = text_strip(l->r, data, ABSENT, SIDE_RIGHT);
    } else if (tag < l->end && tag[2] != '+' && tag[1] != '{') {
        const char *newline = memrchr(data.bytes, '\n', data.length);
        const char *line = newline ? newline + 1 : data.bytes;
        if ((line == l->source.bytes || line[-1] == '\n') && skip_while(l, line, letter_is_space) == tag)
            data.length = line - data.bytes;
    }
    if (data.length)
        emit(l, LEXEME_DATA, data);
    advance(l, tag);
}

static void lex_comment(lexer *l) {
    for (const char *at = after_opening(l->cursor); at < l->end; at++) {
        const char *after = after_closing(l, at, "#}");
        if (after) {
            advance(l, after);
            return;
        }
    }
    run_fail(l->r, "the comment has no end");
}

/* If `tag` is a statement of that one word: where its closing starts. */
static const char *bare_statement(const lexer *l, const char *tag, const char *word) {
    if (!begins(tag, "{%"))
        return NULL;
    const char *at = skip_while(l, after_opening(tag), letter_is_space);
    if (!begins(at, word))
        return NULL;
    at = skip_while(l, at + strlen(word), letter_is_space);
    return after_closing(l, at, "%}") ? at : NULL;
}

static void lex_raw(lexer *l, const char *closing) {
    advance(l, *closing == '%' ? closing + 2 : after_closing(l, closing, "%}"));
    for (const char *tag = l->cursor; tag < l->end; tag++) {
        closing = bare_statement(l, tag, "endraw");
        if (closing) {
            lex_data(l, tag);
            advance(l, after_closing(l, closing, "%}"));
            return;
        }
    }
    run_fail(l->r, "'raw' has no 'endraw'");
}

static const char *skip_digits(const char *at, bool hexadecimal) {
    for (;; at++) {
        unsigned char digit = at[*at == '_'];
        if (hexadecimal ? !isxdigit(digit) : !isdigit(digit))
            return at;
    }
}

static void lex_number(lexer *l) {
    const char *start = l->cursor;
    bool has_base = start[0] == '0' && start[1] && strchr("xXoObB", start[1]);
    const char *whole = skip_digits(start + (has_base ? 2 : 0), has_base), *end = whole;
    if (!has_base && start[-1] != '.') { /* x.0.1 is two indexes */
        if (*end == '.' && isdigit((unsigned char)end[1]))
            end = skip_digits(end + 1, false);
        const char *exponent = *end == 'e' || *end == 'E' ? end + 1 + (end[1] == '+' || end[1] == '-') : NULL;
        if (exponent && isdigit((unsigned char)*exponent))
            end = skip_digits(exponent, false);
    }
    value written = between(start, end);
    value number = end == whole ? text_to_integer(l->r, written, 0) : text_to_real(l->r, written);
    if (number.kind == VALUE_ABSENT)
        run_fail(l->r, "'%.*s' is not a number", SPELLED(written));
    emit(l, LEXEME_CONSTANT, number);
    advance(l, end);
}

static void lex_string(lexer *l) {
    const char *at = l->cursor + 1;
    while (at < l->end && *at != *l->cursor)
        at += *at == '\\' ? 2 : 1;
    if (at >= l->end)
        run_fail(l->r, "the string has no closing quote");
    emit(l, LEXEME_CONSTANT, jinja_unescape(l->r, between(l->cursor + 1, at)));
    advance(l, at + 1);
}

/* Returns by how much it changes the number of open brackets. */
static int lex_symbol(lexer *l) {
    const char *at = l->cursor;
    if (!*at || (!strchr("+-*/%~[](){}=<>.:|,", *at) && !begins(at, "!="))) {
        size_t begin = at - l->source.bytes, end = begin;
        text_next(l->r, l->source, &end);
        value character = value_repr(l->r, text_part(l->source, begin, end));
        run_fail(l->r, "unexpected character %.*s", SPELLED(character));
    }
    bool is_pair = begins(at, "**") || begins(at, "//") || (at[1] == '=' && strchr("=!<>", *at));
    emit_until(l, LEXEME_SYMBOL, at + 1 + is_pair);
    return strchr("([{", *at) ? 1 : strchr(")]}", *at) ? -1 : 0;
}

static void lex_tag(lexer *l) {
    const char *closing = l->cursor[1] == '{' ? "}}" : "%}";
    emit(l, LEXEME_SYMBOL, between(l->cursor, l->cursor + 2));
    advance(l, after_opening(l->cursor));
    for (int brackets = 0;;) {
        advance(l, skip_while(l, l->cursor, letter_is_space));
        if (l->cursor == l->end)
            return;
        const char *after = brackets > 0 ? NULL : after_closing(l, l->cursor, closing);
        if (after) {
            emit(l, LEXEME_SYMBOL, between(closing, closing + 2));
            advance(l, after);
            return;
        }
        const char *name_end = skip_while(l, l->cursor, letter_is_in_word);
        if (isdigit((unsigned char)*l->cursor))
            lex_number(l);
        else if (name_end > l->cursor)
            emit_until(l, LEXEME_NAME, name_end);
        else if (*l->cursor == '"' || *l->cursor == '\'')
            lex_string(l);
        else
            brackets += lex_symbol(l);
    }
}

/* Jinja reads every kind of line end as "\n", and drops the last. */
static value normalised(run *r, const char *source, size_t length) {
    value text = text_view(source, length, false);
    r->line = 1;
    for (size_t offset = 0; offset < length;)
        r->line += text_next(r, text, &offset) == '\n'; /* which checks the encoding */
    r->line = 1;
    text = text_replace(r, text, TEXT("\r\n"), TEXT("\n"), -1);
    text = text_replace(r, text, TEXT("\r"), TEXT("\n"), -1);
    text.length -= text_ends_with(r, text, TEXT("\n"));
    return text_view(text_terminated(r, text), text.length, false);
}

const lexeme *jinja_lex(run *r, const char *source, size_t length) {
    lexeme *first = NULL;
    value text = normalised(r, source, length);
    lexer l = {.r = r, .source = text, .cursor = text.bytes, .end = text.bytes + text.length, .tail = &first};
    while (l.cursor < l.end) {
        const char *tag = l.cursor;
        while (tag < l.end && !(tag[0] == '{' && (tag[1] == '{' || tag[1] == '%' || tag[1] == '#')))
            tag++;
        lex_data(&l, tag);
        const char *raw_closing = bare_statement(&l, tag, "raw");
        if (raw_closing)
            lex_raw(&l, raw_closing);
        else if (begins(tag, "{#"))
            lex_comment(&l);
        else if (tag < l.end)
            lex_tag(&l);
    }
    lexeme *last = emit(&l, LEXEME_END, EMPTY_TEXT);
    last->next = last;
    return first;
}
