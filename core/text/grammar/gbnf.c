/* The GBNF compiler. A rule ends where the next begins, so line breaks may stand anywhere. */
#include "text/grammar/scanner.h"
#include "text/unicode.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

enum { MAX_SOURCE = 4 << 20, MAX_NAME = 255 };

typedef struct {
    builder b;
    scanner s;
    const char *start;
    json_t *names; /* of rule numbers */
    int depth;
} gbnf;

static element refuse(gbnf *g, const char *problem) {
    if (g->b.failed)
        return NOTHING;
    size_t line = 1, column = 1;
    for (const char *c = g->start; c < g->s.at; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + ((*c & 0xc0) != 0x80);
    }
    builder_check(&g->b, FAIL(g->b.err, "line %zu, column %zu of the grammar: %s", line, column, problem));
    return NOTHING;
}

static void skip_space(scanner *s) {
    for (bool in_comment = false; s->at < s->end; s->at++) {
        in_comment = *s->at == '#' || (in_comment && *s->at != '\n' && *s->at != '\r');
        if (!in_comment && !isspace((uint8_t)*s->at))
            break;
    }
}

static size_t skip_name(scanner *s) {
    const char *start = s->at;
    while (isalnum((uint8_t)scan_peek(s)) || scan_peek(s) == '-' || scan_peek(s) == '_')
        s->at++;
    return (size_t)(s->at - start);
}

static bool scan_rule_head(scanner *s) {
    size_t length = skip_name(s);
    skip_space(s);
    return length && scan_text(s, "::=");
}

static element read_name(gbnf *g) {
    const char *start = g->s.at;
    size_t length = skip_name(&g->s);
    if (!length || length > MAX_NAME)
        return refuse(g, length ? "this name is over the limit of 255 bytes"
                                : "expected a rule's name, \"text\", [characters], <token> or (group)");
    char name[MAX_NAME + 1];
    snprintf(name, sizeof name, "%.*s", (int)length, start);
    element rule = NOTHING;
    rule.value = (uint32_t)json_integer_value(json_object_get(g->names, name));
    if (!rule.value) {
        rule = new_rule(&g->b);
        builder_check(&g->b, !json_object_set_new(g->names, name, json_integer(rule.value)) ||
                                 FAIL_MEMORY(g->b.err));
    }
    return rule;
}

static uint32_t read_character(gbnf *g) {
    uint32_t c = 0;
    bool escaped = scan_text(&g->s, "\\");
    if (!scan_character(&g->s, &c))
        refuse(g, "the text ends before the closing \" or ]");
    if (!escaped || (c < 0x80 && ispunct((int)c)))
        return c;
    if (c == 'n' || c == 'r' || c == 't')
        return c == 'n' ? '\n' : c == 'r' ? '\r' : '\t';
    int digits = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    if (digits && scan_hexadecimal(&g->s, digits, &c))
        return c;
    refuse(g, "unknown escape; use \\n, \\r, \\t, \\xHH, \\uHHHH, \\UHHHHHHHH or \\ before punctuation");
    return 0;
}

static element read_literal(gbnf *g) {
    element rule = new_rule(&g->b);
    size_t mark = g->b.stack.size;
    while (!g->b.failed && !scan_text(&g->s, "\"")) {
        uint32_t c = read_character(g);
        element spelled = c < 0x80 ? byte_range(c, c) : new_rule(&g->b);
        if (c >= 0x80)
            spell_characters(&g->b, spelled, c, c);
        push_element(&g->b, spelled);
    }
    pop_alternative(&g->b, rule, mark);
    return rule;
}

static element read_class(gbnf *g) {
    bool inverted = scan_text(&g->s, "^");
    buffer set = {0};
    while (!g->b.failed && !scan_text(&g->s, "]")) {
        uint32_t first = read_character(g), last = first;
        scanner ahead = g->s;
        if (!scan_text(&ahead, "-]") && scan_text(&g->s, "-"))
            last = read_character(g);
        if (last < first)
            refuse(g, "this range ends before it starts");
        add_characters(&g->b, &set, first, last);
    }
    if (inverted)
        invert_characters(&g->b, &set);
    element rule = new_rule(&g->b);
    const character_range *ranges = ITEMS_OF(character_range, set);
    for (uint32_t i = 0; i < COUNT_IN(character_range, set); i++)
        spell_characters(&g->b, rule, ranges[i].first, ranges[i].last);
    buffer_free(&set);
    return rule;
}

static element read_token(gbnf *g) {
    bool inverted = scan_text(&g->s, "!");
    const char *start = g->s.at, *end = memchr(start, '>', (size_t)(g->s.end - start));
    if (!end || *start != '<')
        return refuse(g, "expected a token, as <think> or <[1000]>");
    uint32_t number = 0;
    bool by_number = scan_text(&g->s, "<[") && scan_number(&g->s, &number) && scan_text(&g->s, "]>");
    g->s.at = end + 1;
    element token =
        token_element(&g->b, by_number ? NULL : start, (size_t)(g->s.at - start), (int32_t)number);
    if (inverted)
        token.kind = ELEMENT_OTHER_TOKEN;
    return token;
}

static void read_alternatives(gbnf *g, element rule);

static element read_group(gbnf *g) {
    if (++g->depth > GRAMMAR_MAX_NESTING)
        return refuse(g, "groups are nested over the limit of 200 deep");
    element rule = new_rule(&g->b);
    read_alternatives(g, rule);
    g->depth--;
    return scan_text(&g->s, ")") ? rule : refuse(g, "expected )");
}

static element read_atom(gbnf *g) {
    if (scan_text(&g->s, "\""))
        return read_literal(g);
    if (scan_text(&g->s, "["))
        return read_class(g);
    if (scan_text(&g->s, "("))
        return read_group(g);
    if (scan_peek(&g->s) == '<' || scan_peek(&g->s) == '!')
        return read_token(g);
    if (!scan_text(&g->s, "."))
        return read_name(g);
    element any = new_rule(&g->b);
    spell_characters(&g->b, any, 0, LAST_CHARACTER);
    return any;
}

static bool sequence_ends(gbnf *g) {
    skip_space(&g->s);
    scanner ahead = g->s;
    return g->b.failed || ahead.at == ahead.end || *ahead.at == '|' || *ahead.at == ')' ||
           scan_rule_head(&ahead);
}

static void read_alternatives(gbnf *g, element rule) {
    do {
        size_t mark = g->b.stack.size;
        while (!sequence_ends(g)) {
            element atom = read_atom(g);
            uint32_t min, max;
            for (skip_space(&g->s); scan_repeat(&g->s, &min, &max); skip_space(&g->s))
                atom = repeated(&g->b, atom, min, max);
            if (scan_peek(&g->s) == '{')
                refuse(g, "expected {m}, {m,} or {m,n}, with m no more than n");
            push_element(&g->b, atom);
        }
        pop_alternative(&g->b, rule, mark);
    } while (!g->b.failed && scan_text(&g->s, "|"));
}

static uint32_t *first_alternative(gbnf *g, size_t rule) {
    return &ITEMS_OF(grammar_rule, g->b.grammar->rules)[rule].first;
}

static void read_rule(gbnf *g) {
    scanner body = g->s;
    element rule = scan_rule_head(&body) ? read_name(g) : refuse(g, "expected a rule, as name ::= ...");
    if (g->b.failed)
        return;
    *first_alternative(g, rule.value) = 0; /* the last definition holds */
    g->s = body;
    read_alternatives(g, rule);
}

static element read_rules(gbnf *g) {
    scan_text(&g->s, "\xef\xbb\xbf");
    for (skip_space(&g->s); !g->b.failed && g->s.at < g->s.end;)
        read_rule(g);
    const char *name;
    json_t *number;
    json_object_foreach(g->names, name, number) {
        if (!g->b.failed && !*first_alternative(g, (size_t)json_integer_value(number)))
            builder_check(&g->b,
                          FAIL(g->b.err, "the grammar uses the rule '%s' but does not define it", name));
    }
    element root = NOTHING;
    root.value = (uint32_t)json_integer_value(json_object_get(g->names, "root"));
    if (!g->b.failed && !root.value)
        builder_check(&g->b, FAIL(g->b.err, "the grammar needs a rule named 'root'"));
    return root;
}

static void explain_recursion(json_t *names, uint32_t rule, sluice_error *err) {
    const char *name, *found = "";
    json_t *number;
    json_object_foreach(names, name, number) {
        if (json_integer_value(number) == rule)
            found = name;
    }
    error_set(err, "the grammar's rule '%s' can begin with itself: write left recursion as a repeat, with *",
              found);
}

static bool check_source(const char *text, size_t length, sluice_error *err) {
    if (length > MAX_SOURCE)
        return FAIL(err, "the grammar is over the limit of %d MiB", MAX_SOURCE >> 20);
    size_t valid = utf8_valid_length(text, length);
    return valid == length || FAIL(err, "the grammar is not valid UTF-8, at byte %zu", valid);
}

sluice_grammar *sluice_grammar_from_gbnf(const char *text, size_t length, sluice_error *err) {
    if (!check_source(text, length, err))
        return NULL;
    gbnf g = {.s = {text, text + length}, .start = text, .names = json_object()};
    builder_open(&g.b, err);
    builder_check(&g.b, g.names || FAIL_MEMORY(err));
    uint32_t recursive;
    sluice_grammar *grammar = builder_finish(&g.b, read_rules(&g), &recursive);
    if (recursive)
        explain_recursion(g.names, recursive, err);
    json_decref(g.names);
    return grammar;
}
