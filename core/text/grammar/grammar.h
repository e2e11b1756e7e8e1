/* A compiled grammar: rules over bytes and tokens, in which any element may carry a repeat count. */
#ifndef SLUICE_TEXT_GRAMMAR_GRAMMAR_H
#define SLUICE_TEXT_GRAMMAR_GRAMMAR_H

#include "base/buffer.h"
#include "sluice_reply.h"

#include <stdatomic.h>

#define UNBOUNDED UINT32_MAX

typedef enum {
    ELEMENT_END, /* of an alternative */
    ELEMENT_BYTE,
    ELEMENT_TOKEN,
    ELEMENT_OTHER_TOKEN, /* any token but that one */
    ELEMENT_RULE,
    ELEMENT_ACCEPT
} element_kind;

typedef struct {
    uint8_t kind;
    uint8_t low, high; /* of a byte */
    uint32_t value;    /* a rule, or an index into the token references */
    uint32_t min, max; /* repeats. Counting them, rather than unrolling, makes large bounds free. */
} element;

/* Element 0 accepts, and element 1 calls the root. Rule 0 and alternative 0 stand for none. */
enum { ACCEPT_ELEMENT, START_ELEMENT };

typedef struct {
    uint32_t start; /* its first element */
    uint32_t rule;
    uint32_t next; /* of the same rule */
} alternative;

typedef struct {
    uint32_t first; /* alternative */
    uint32_t rank;  /* higher than that of any rule which it can begin with */
} grammar_rule;

/* A grammar knows no vocabulary, so a matcher looks these up. */
typedef struct {
    char *spelling; /* or NULL, if the number is given */
    int32_t token;
} token_reference;

struct sluice_grammar {
    atomic_size_t holders;
    buffer elements, alternatives, rules, references;
};

#define ITEMS_OF(type, b) ((type *)(b).data)
#define COUNT_IN(type, b) ((uint32_t)((b).size / sizeof(type)))

sluice_grammar *grammar_hold(const sluice_grammar *grammar);

/* analysis.c. Removes whatever can never come to an end. */
bool grammar_prune(sluice_grammar *grammar, sluice_error *err);
/* Ranks the rules, and makes elements that can be empty optional. *recursive gets a rule that begins with
 * itself, or 0. */
bool grammar_rank(sluice_grammar *grammar, uint32_t *recursive, sluice_error *err);

#endif
