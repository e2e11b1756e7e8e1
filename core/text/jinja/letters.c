/* Python's classes of characters and its changes of case, from utf8proc's tables. */
#include "text/jinja/text.h"

#include <utf8proc.h>

enum {
    DOTTED_CAPITAL_I = 0x130,
    DOT_ABOVE = 0x307,
    IOTA_BELOW = 0x345,
    CAPITAL_SIGMA = 0x3a3,
    IOTA = 0x3b9,
    FINAL_SIGMA = 0x3c2
};

enum { LONGEST_FOLDING = 4 };

static bool is_in(int32_t character, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(character);
    return category >= first && category <= last;
}

bool letter_is_space(int32_t character) {
    return (character >= '\t' && character <= '\r') || (character >= 0x1c && character <= ' ') ||
           character == 0x85 || is_in(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool letter_is_alphabetic(int32_t character) {
    return is_in(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool letter_is_digit(int32_t character) {
    return utf8proc_category(character) == UTF8PROC_CATEGORY_ND;
}

bool letter_is_alphanumeric(int32_t character) {
    return letter_is_alphabetic(character) || is_in(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool letter_is_in_word(int32_t character) {
    return character == '_' || letter_is_alphanumeric(character);
}

bool letter_is_printable(int32_t character) {
    return character == ' ' || is_in(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

static bool is_lower(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return category == UTF8PROC_CATEGORY_LL ||
           (category != UTF8PROC_CATEGORY_LT && utf8proc_toupper(character) != character);
}

static bool is_upper(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return category == UTF8PROC_CATEGORY_LU ||
           (category != UTF8PROC_CATEGORY_LT && utf8proc_tolower(character) != character);
}

static bool is_cased(int32_t character) {
    return is_lower(character) || is_upper(character) || utf8proc_category(character) == UTF8PROC_CATEGORY_LT;
}

/* Marks and the punctuation found inside words. */
static bool is_case_ignorable(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
           category == UTF8PROC_CATEGORY_SK || character == '\'' || character == '.' || character == ':' ||
           character == 0xb7 || character == 0x387 || character == 0x2018 || character == 0x2019;
}

static bool has_cased_neighbour(run *r, value text, size_t offset, text_side side) {
    while (side == SIDE_LEFT ? offset > 0 : offset < text.length) {
        int32_t character = side == SIDE_LEFT ? text_previous(r, text, &offset) : text_next(r, text, &offset);
        if (!is_case_ignorable(character))
            return is_cased(character);
    }
    return false;
}

static void add_lower(run *r, value *out, value text, size_t begin) {
    size_t end = begin;
    int32_t character = text_next(r, text, &end);
    bool ends_word = character == CAPITAL_SIGMA && has_cased_neighbour(r, text, begin, SIDE_LEFT) &&
                     !has_cased_neighbour(r, text, end, SIDE_RIGHT);
    text_add_character(r, out, ends_word ? FINAL_SIGMA : utf8proc_tolower(character),
                       text_is_marked(text, begin));
    if (character == DOTTED_CAPITAL_I)
        text_add_character(r, out, DOT_ABOVE, text_is_marked(text, begin));
}

/* utf8proc has only the one-to-one mappings. A letter whose capital is several, as for a ligature or the
 * sharp s, folds to those same letters. */
static void add_capital(run *r, value *out, int32_t character, bool as_title, bool from_request) {
    int32_t folded[LONGEST_FOLDING];
    utf8proc_ssize_t count = 1;
    if (character >= 0x80 && !is_upper(character))
        count = utf8proc_decompose_char(character, folded, LONGEST_FOLDING, UTF8PROC_CASEFOLD, NULL);
    int32_t simple = as_title ? utf8proc_totitle(character) : utf8proc_toupper(character);
    if (count < 2 || count > LONGEST_FOLDING ||
        (as_title && utf8proc_category(simple) == UTF8PROC_CATEGORY_LT)) {
        text_add_character(r, out, simple, from_request);
        return;
    }
    bool stays_small = false;
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        int32_t small = folded[i] == IOTA ? IOTA_BELOW : folded[i];
        text_add_character(r, out, stays_small ? small : utf8proc_toupper(folded[i]), from_request);
        stays_small |= as_title && is_cased(folded[i]);
    }
}

value text_recase(run *r, value text, letter_case wanted) {
    value out = EMPTY_TEXT;
    bool starts_word = true;
    for (size_t offset = 0; offset < text.length;) {
        size_t begin = offset;
        int32_t character = text_next(r, text, &offset);
        if (wanted == CASE_UPPER || (wanted != CASE_LOWER && starts_word))
            add_capital(r, &out, character, wanted != CASE_UPPER, text_is_marked(text, begin));
        else
            add_lower(r, &out, text, begin);
        starts_word = wanted == CASE_TITLE && !is_cased(character);
    }
    return text_like(text, out);
}

bool text_has_case(run *r, value text, letter_case wanted) {
    bool found = false;
    for (size_t offset = 0; offset < text.length;) {
        int32_t character = text_next(r, text, &offset);
        if (wanted == CASE_LOWER ? is_lower(character) : is_upper(character))
            found = true;
        else if (is_cased(character))
            return false;
    }
    return found;
}
