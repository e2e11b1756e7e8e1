/* Putting a grammar together. Elements are values, combined by the calls below. After a failure every call
 * does nothing, and builder_finish reports it. */
#ifndef SLUICE_TEXT_GRAMMAR_BUILDER_H
#define SLUICE_TEXT_GRAMMAR_BUILDER_H

#include "text/grammar/grammar.h"

enum { GRAMMAR_MAX_ELEMENTS = 4 << 20, GRAMMAR_MAX_NESTING = 200, LAST_CHARACTER = 0x10ffff };

typedef struct {
    sluice_grammar *grammar;
    buffer stack; /* of element: sequences under construction */
    bool failed;
    sluice_error *err;
} builder;

/* Inclusive. */
typedef struct {
    uint32_t first, last;
} character_range;

/* Rule 0 has no alternatives. */
#define NOTHING ((element){.kind = ELEMENT_RULE, .min = 1, .max = 1})
#define EMPTY ((element){.kind = ELEMENT_RULE})

#define ELEMENT_LIST(...) (element[]){__VA_ARGS__}, sizeof((element[]){__VA_ARGS__}) / sizeof(element)
#define ALTERNATIVE(b, rule, ...) add_alternative(b, rule, ELEMENT_LIST(__VA_ARGS__))
#define SEQUENCE(b, ...) sequence_of(b, ELEMENT_LIST(__VA_ARGS__))
#define CHOICE(b, ...) choice_of(b, ELEMENT_LIST(__VA_ARGS__))

void builder_open(builder *b, sluice_error *err);
/* Returns `ok`, and remembers a failure. */
bool builder_check(builder *b, bool ok);
/* Ends the builder. On left recursion it fails with *recursive set, and leaves the message to the caller. */
sluice_grammar *builder_finish(builder *b, element root, uint32_t *recursive);
/* The same for a grammar of our own making, with its dead ends removed. */
sluice_grammar *builder_finish_pruned(builder *b, element root);

element new_rule(builder *b);
void add_alternative(builder *b, element rule, const element *elements, size_t count);
element sequence_of(builder *b, const element *elements, size_t count);
element choice_of(builder *b, const element *elements, size_t count);
/* For a sequence of unknown length: note b->stack.size, push its elements, and pop them into a rule. */
void push_element(builder *b, element e);
void pop_alternative(builder *b, element rule, size_t mark);

element repeated(builder *b, element e, uint32_t min, uint32_t max);
element optional(builder *b, element e);
element byte_range(uint8_t low, uint8_t high);
element literal_bytes(builder *b, const char *bytes, size_t length);
element literal(builder *b, const char *text);
/* Any one of these bytes. */
element byte_among(builder *b, const char *bytes);
/* By its spelling or, if that is NULL, its number. */
element token_element(builder *b, const char *spelling, size_t length, int32_t token);

/* characters.c. A set of characters is a buffer of character_range. */
void add_characters(builder *b, buffer *set, uint32_t first, uint32_t last);
void invert_characters(builder *b, buffer *set);
/* Gives `rule` the alternatives that spell these characters in UTF-8. Surrogates are left out. */
void spell_characters(builder *b, element rule, uint32_t first, uint32_t last);

#endif
