/* Strings by regular expression: classes, groups, alternatives, repeats, and anchors at the two ends. */
#include "text/grammar/json_rules.h"
#include "text/grammar/scanner.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

enum { MAX_PATTERN = 16384 };
#define SEVERAL UINT32_MAX /* in place of a character: a class such as \d */

typedef struct {
    json_rules *j;
    scanner s;
    uint32_t min_length, max_length;
    bool beyond_us;
} pattern_reader;

static void add_named_class(builder *b, buffer *set, char letter) {
    static const character_range digits[] = {{'0', '9'}, {0}},
                                 words[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}, {0}},
                                 spaces[] = {{'\t', '\r'},
                                             {' ', ' '},
                                             {0xa0, 0xa0},
                                             {0x1680, 0x1680},
                                             {0x2000, 0x200a},
                                             {0x2028, 0x2029},
                                             {0x202f, 0x202f},
                                             {0x205f, 0x205f},
                                             {0x3000, 0x3000},
                                             {0xfeff, 0xfeff},
                                             {0}};
    int kind = tolower(letter);
    uint32_t next = 0;
    for (const character_range *r = kind == 'd' ? digits : kind == 'w' ? words : spaces; r->last; r++) {
        add_characters(b, set, kind == letter ? r->first : next, kind == letter ? r->last : r->first - 1);
        next = r->last + 1;
    }
    if (kind != letter)
        add_characters(b, set, next, LAST_CHARACTER);
}

/* Returns a character, or adds a named class to the set. */
static uint32_t read_member(pattern_reader *p, buffer *set) {
    static const char letters[] = "nrtfv", meanings[] = "\n\r\t\f\v";
    uint32_t c = 0;
    bool escaped = scan_text(&p->s, "\\");
    p->beyond_us |= !scan_character(&p->s, &c);
    if (p->beyond_us || !escaped || c >= 0x80 || !isalnum((int)c))
        return c;
    if (strchr(letters, (int)c))
        return (uint32_t)meanings[strchr(letters, (int)c) - letters];
    if (strchr("dDwWsS", (int)c)) {
        add_named_class(p->j->b, set, (char)c);
        return SEVERAL;
    }
    p->beyond_us = (c != 'x' && c != 'u') || !scan_hexadecimal(&p->s, c == 'x' ? 2 : 4, &c) ||
                   !utf8proc_codepoint_valid((int32_t)c);
    return c;
}

static void read_class(pattern_reader *p, buffer *set) {
    bool inverted = scan_text(&p->s, "^");
    while (!p->beyond_us && !scan_text(&p->s, "]")) {
        uint32_t first = read_member(p, set), last = first;
        scanner ahead = p->s;
        if (first != SEVERAL && !scan_text(&ahead, "-]") && scan_text(&p->s, "-"))
            last = read_member(p, set);
        p->beyond_us |= first != SEVERAL && (last == SEVERAL || last < first);
        if (last != SEVERAL)
            add_characters(p->j->b, set, first, last);
    }
    if (inverted && !p->beyond_us)
        invert_characters(p->j->b, set);
}

static element read_one_character(pattern_reader *p) {
    builder *b = p->j->b;
    buffer set = {0};
    if (scan_text(&p->s, "[")) {
        read_class(p, &set);
    } else if (scan_text(&p->s, ".")) {
        add_characters(b, &set, '\n', '\n');
        add_characters(b, &set, '\r', '\r');
        add_characters(b, &set, 0x2028, 0x2029);
        invert_characters(b, &set);
    } else {
        p->beyond_us |= strchr("^$*+?", scan_peek(&p->s)) != NULL;
        uint32_t c = read_member(p, &set);
        if (c != SEVERAL && !p->beyond_us)
            add_characters(b, &set, c, c);
    }
    return json_character(p->j, &set);
}

static element read_branches(pattern_reader *p, int depth);

static element read_group(pattern_reader *p, int depth) {
    scan_text(&p->s, "?:");
    p->beyond_us |= depth == GRAMMAR_MAX_NESTING;
    element group = p->beyond_us ? NOTHING : read_branches(p, depth + 1);
    p->beyond_us |= !scan_text(&p->s, ")");
    return group;
}

/* In a row of single characters of which one repeats freely, that one can take the bounds on length. */
static void fit_length(const pattern_reader *p, element *row, size_t count) {
    element *flexible = NULL;
    uint64_t fixed = 0;
    for (size_t i = 0; i < count; i++) {
        if (row[i].min == row[i].max)
            fixed += row[i].min;
        else if (flexible)
            return;
        else
            flexible = &row[i];
    }
    if (!flexible)
        return;
    uint32_t min = MAX(flexible->min, p->min_length - MIN(fixed, p->min_length));
    uint32_t max = p->max_length == UNBOUNDED ? flexible->max : MIN(flexible->max, p->max_length - fixed);
    *flexible = min > max || fixed > p->max_length ? NOTHING
                                                   : (element){ELEMENT_RULE, 0, 0, flexible->value, min, max};
}

static bool branch_ends(const scanner *s) {
    return s->at == s->end || *s->at == '|' || *s->at == ')';
}

static void read_branch(pattern_reader *p, element rule, int depth) {
    builder *b = p->j->b;
    element anything = repeated(b, p->j->character, 0, UNBOUNDED);
    size_t mark = b->stack.size;
    bool has_group = false, anchored = depth;
    if (!depth && !scan_text(&p->s, "^"))
        push_element(b, anything);
    while (!p->beyond_us && !branch_ends(&p->s)) {
        if (!depth && scan_text(&p->s, "$")) {
            anchored = true;
            p->beyond_us = !branch_ends(&p->s);
            break;
        }
        bool is_group = scan_text(&p->s, "(");
        element atom = is_group ? read_group(p, depth) : read_one_character(p);
        has_group |= is_group;
        uint32_t min, max;
        if (scan_repeat(&p->s, &min, &max)) {
            atom = repeated(b, atom, min, max);
            scan_text(&p->s, "?");
        }
        push_element(b, atom);
    }
    if (!anchored)
        push_element(b, anything);
    if (!depth && !has_group && b->stack.size > mark)
        fit_length(p, (element *)(b->stack.data + mark), (b->stack.size - mark) / sizeof(element));
    pop_alternative(b, rule, mark);
}

static element read_branches(pattern_reader *p, int depth) {
    element rule = new_rule(p->j->b);
    do
        read_branch(p, rule, depth);
    while (!p->beyond_us && scan_text(&p->s, "|"));
    return rule;
}

element json_pattern(json_rules *j, const char *pattern, uint32_t min_length, uint32_t max_length) {
    element inside = repeated(j->b, j->character, min_length, max_length);
    size_t length = pattern ? strnlen(pattern, MAX_PATTERN) : 0;
    if (length && length < MAX_PATTERN && !json_rules_spend(j, length)) {
        pattern_reader p = {j, {pattern, pattern + length}, min_length, max_length, false};
        element matching = read_branches(&p, 0);
        if (!p.beyond_us && p.s.at == p.s.end)
            inside = matching;
    }
    return SEQUENCE(j->b, j->quote, inside, j->quote);
}

#define LEAP "(0[48]|[2468][048]|[13579][26])"
#define DATE                                                                                            \
    "([1-9]\\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|" \
    "([1-9]\\d" LEAP "|([2468][048]|[13579][26])00)-02-29)"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
#define URI_PART "([\\w.~:/?@!$&'()*+,;=-]|%[0-9a-fA-F]{2})*"

const char *format_pattern(const char *format) {
    static const char *const formats[][2] = {
        {"date", "^" DATE "$"},
        {"time", "^" TIME "$"},
        {"date-time", "^" DATE "T" TIME "$"},
        {"uuid", "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"},
        {"ipv4", "^" OCTET "(\\." OCTET "){3}$"},
        {"hostname", "^" LABEL "(\\." LABEL ")*$"},
        {"email", "^[\\w+'-]+(\\.[\\w+'-]+)*@" LABEL "(\\." LABEL ")+$"},
        {"uri", "^[a-zA-Z][a-zA-Z0-9+.-]*:" URI_PART "(#" URI_PART ")?$"}};
    for (size_t i = 0; format && i < COUNT_OF(formats); i++)
        if (!strcmp(format, formats[i][0]))
            return formats[i][1];
    return NULL;
}
