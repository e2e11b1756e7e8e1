/* A compiled template: its tree, with each variable bound to a slot. */
#ifndef SLUICE_TEXT_JINJA_SYNTAX_H
#define SLUICE_TEXT_JINJA_SYNTAX_H

#include "text/jinja/value.h"

typedef enum {
    /* Expressions. */
    NODE_CONSTANT,    /* constant */
    NODE_NAME,        /* constant */
    NODE_LIST,        /* [items] */
    NODE_TUPLE,       /* (items) */
    NODE_DICT,        /* {items}, keys and values in turn */
    NODE_ATTRIBUTE,   /* subject.constant */
    NODE_ITEM,        /* subject[operand] */
    NODE_SLICE,       /* subject[items], always three */
    NODE_CALL,        /* subject(items) */
    NODE_FILTER,      /* subject | constant(items) */
    NODE_TEST,        /* subject is constant(items) */
    NODE_SIGN,        /* operation subject */
    NODE_NOT,         /* not subject */
    NODE_AND,         /* subject and operand */
    NODE_OR,          /* subject or operand */
    NODE_BINARY,      /* subject operation operand */
    NODE_COMPARISON,  /* subject items, each of which is: operation operand */
    NODE_CONDITIONAL, /* operand if subject else otherwise */
    NODE_CAPTURE,     /* what body prints */
    NODE_MACRO,       /* named constant; body is a scope whose items are targets, with defaults as subject */
    /* Arguments, besides plain expressions. */
    NODE_KEYWORD,         /* constant=subject */
    NODE_SPREAD,          /* *subject */
    NODE_SPREAD_KEYWORDS, /* **subject */
    /* Assigned to, as are tuples of targets and attributes of namespaces. */
    NODE_TARGET, /* constant */
    /* Statements. */
    NODE_PRINT, /* subject */
    NODE_SET,   /* operand = subject */
    NODE_IF,    /* if subject: body, else otherwise */
    NODE_FOR,   /* over subject; operand (the filter), body and otherwise are scopes */
    NODE_WITH,  /* body is a scope, whose items are given the values of items */
    NODE_BREAK,
    NODE_CONTINUE,
    /* Has variables of its own: the targets in items, the implicit ones in operand, and whatever is set in
     * its expression (subject) or statements (body). */
    NODE_SCOPE
} node_kind;

typedef struct {
    uint32_t hops; /* scopes outwards */
    uint32_t slot;
} variable_place;

/* A variable that starts with the value of the one that it hides. */
typedef struct inheritance {
    uint32_t slot;
    variable_place source;
    const struct inheritance *next;
} inheritance;

typedef struct node {
    node_kind kind;
    uint32_t line;
    struct node *subject, *operand, *items, *body, *otherwise;
    struct node *next; /* among items or statements */
    value constant;
    union {
        binary_operator operation;
        variable_place place;          /* of a name or target */
        const struct builtin *builtin; /* of a filter or test; NULL if unknown */
        struct {
            bool is_recursive, only_searches; /* of a loop */
        };
        struct {
            uint32_t slots;
            bool is_captured; /* something that uses its variables may outlive it */
            const inheritance *inherited;
        } scope;
    };
} node;

struct jinja_template {
    arena memory;
    const node *root; /* a scope */
    value inputs;     /* the names in the slots around the root: the caller's variables, or globals */
};

/* Returns the root. */
node *jinja_parse(run *r, const char *source, size_t length);
/* search_loop.c: whether the loop does nothing but set an attribute to a constant if an item passes a test.
 */
bool loop_only_searches(run *r, const node *loop);
/* Binds names to slots, and filters and tests to their functions. Returns the inputs. */
value jinja_resolve(run *r, node *root);

#endif
