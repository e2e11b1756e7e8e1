/* How JSON is spelled: white space, strings, lists and constants. */
#include "base/json.h"
#include "text/grammar/json_rules.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* White space is bounded, or a model that the grammar has cornered writes it for ever. */
enum { MAX_INDENT = 40, MAX_STEPS = 2000000, ROOMY_ELEMENTS = 1 << 20 };

static element any_character(builder *b) {
    element hex = CHOICE(b, byte_range('0', '9'), byte_range('a', 'f'), byte_range('A', 'F'));
    element d = byte_among(b, "dD"), two = repeated(b, hex, 2, 2), code = new_rule(b), c = new_rule(b);
    ALTERNATIVE(b, code, CHOICE(b, byte_range('0', '9'), byte_among(b, "abcefABCEF")), hex, two);
    ALTERNATIVE(b, code, d, byte_range('0', '7'), two);
    /* Surrogates come only in pairs. */
    ALTERNATIVE(b, code, d, byte_among(b, "89abAB"), two, literal(b, "\\u"), d, byte_among(b, "cdefCDEF"),
                two);
    ALTERNATIVE(b, c, literal(b, "\\"),
                CHOICE(b, byte_among(b, "\"\\/bfnrt"), SEQUENCE(b, literal(b, "u"), code)));
    spell_characters(b, c, ' ', '"' - 1);
    spell_characters(b, c, '"' + 1, '\\' - 1);
    spell_characters(b, c, '\\' + 1, LAST_CHARACTER);
    return c;
}

void json_rules_open(json_rules *j, builder *b) {
    *j = (json_rules){.b = b, .quote = literal(b, "\""), .any = new_rule(b), .rules = json_object()};
    builder_check(b, j->rules || FAIL_MEMORY(b->err));
    element line = SEQUENCE(b, literal(b, "\n"), repeated(b, byte_among(b, " \t"), 0, MAX_INDENT));
    j->space = optional(b, CHOICE(b, literal(b, " "), line));
    j->comma = SEQUENCE(b, literal(b, ","), j->space);
    j->colon = SEQUENCE(b, literal(b, ":"), j->space);
    j->character = any_character(b);
    j->string = SEQUENCE(b, j->quote, repeated(b, j->character, 0, UNBOUNDED), j->quote);
    element member = SEQUENCE(b, j->string, j->colon, j->any);
    ALTERNATIVE(b, j->any,
                CHOICE(b, j->string, json_number(j, true, (number_bound){0}, (number_bound){0}),
                       json_enclosed(j, "{}", json_list(j, member, 1, UNBOUNDED), true),
                       json_enclosed(j, "[]", json_list(j, j->any, 1, UNBOUNDED), true), literal(b, "true"),
                       literal(b, "false"), literal(b, "null")));
}

void json_rules_close(json_rules *j) {
    json_decref(j->rules);
    buffer_free(&j->queue);
}

bool json_rules_spend(json_rules *j, size_t steps) {
    j->steps += steps;
    return j->b->failed || j->steps > MAX_STEPS ||
           COUNT_IN(element, j->b->grammar->elements) > ROOMY_ELEMENTS;
}

element json_character(json_rules *j, buffer *set) {
    builder *b = j->b;
    element rule = new_rule(b);
    const character_range *ranges = ITEMS_OF(character_range, *set);
    for (uint32_t i = 0; i < COUNT_IN(character_range, *set) && !b->failed; i++) {
        uint32_t first = ranges[i].first, last = ranges[i].last;
        for (uint32_t c = first; c <= MIN(last, '\\'); c++) {
            char escape[JSON_ESCAPE_SIZE];
            size_t length = json_escape_byte(c, escape);
            if (!length)
                continue;
            if (c > first)
                spell_characters(b, rule, first, c - 1);
            first = c + 1;
            /* Rare control characters come only when asked for by name. */
            if (length == 2 || ranges[i].first == last)
                ALTERNATIVE(b, rule, literal(b, escape));
        }
        spell_characters(b, rule, first, last);
    }
    buffer_free(set);
    return rule;
}

element json_string_literal(json_rules *j, const char *text, size_t length) {
    builder *b = j->b;
    element rule = new_rule(b);
    size_t mark = b->stack.size;
    push_element(b, j->quote);
    for (size_t i = 0; i < length; i++) {
        char escape[JSON_ESCAPE_SIZE];
        push_element(b,
                     json_escape_byte(text[i], escape) ? literal(b, escape) : byte_range(text[i], text[i]));
    }
    push_element(b, j->quote);
    pop_alternative(b, rule, mark);
    return rule;
}

/* A real gets the fewest digits that read back as itself. */
static element scalar_literal(builder *b, json_t *value) {
    char text[64] = "";
    double real = json_real_value(value);
    if (json_is_real(value) && real == floor(real) && fabs(real) < 1e21) {
        snprintf(text, sizeof text, "%.0f", real);
        return literal(b, text);
    }
    size_t length = 0;
    bool exact = false;
    for (int digits = 15; !exact && digits <= 17; digits++) {
        length = json_dumpb(value, text, sizeof text, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
        json_error_t problem;
        json_t *again = sluice_json_load(text, length, JSON_DECODE_ANY, &problem);
        if (!length || json_lacked_memory(again, &problem))
            break;
        exact = json_equal(value, again);
        json_decref(again);
    }
    return builder_check(b, exact || FAIL_MEMORY(b->err)) ? literal_bytes(b, text, length) : NOTHING;
}

element json_literal(json_rules *j, json_t *value) {
    builder *b = j->b;
    if (json_is_string(value))
        return json_string_literal(j, json_string_value(value), json_string_length(value));
    if (!json_is_object(value) && !json_is_array(value))
        return scalar_literal(b, value);
    element members = new_rule(b);
    size_t mark = b->stack.size, i;
    const char *key;
    json_t *member;
    json_array_foreach(value, i, member) {
        push_element(b, i ? j->comma : EMPTY);
        push_element(b, json_literal(j, member));
    }
    json_object_foreach(value, key, member) {
        push_element(b, b->stack.size > mark ? j->comma : EMPTY);
        push_element(
            b, SEQUENCE(b, json_string_literal(j, key, strlen(key)), j->colon, json_literal(j, member)));
    }
    bool is_empty = b->stack.size == mark;
    pop_alternative(b, members, mark);
    return json_enclosed(j, json_is_array(value) ? "[]" : "{}", is_empty ? NOTHING : members, is_empty);
}

element json_list(json_rules *j, element member, uint32_t min, uint32_t max) {
    if (!max)
        return NOTHING;
    element more = SEQUENCE(j->b, j->comma, member);
    return SEQUENCE(j->b, member, repeated(j->b, more, min - !!min, max - (max != UNBOUNDED)));
}

element json_enclosed(json_rules *j, const char brackets[2], element members, bool may_be_empty) {
    element inside = SEQUENCE(j->b, members, j->space);
    return SEQUENCE(j->b, literal_bytes(j->b, brackets, 1), j->space,
                    may_be_empty ? optional(j->b, inside) : inside, literal_bytes(j->b, brackets + 1, 1));
}
