/* The values of a template, which behave as Python's do. Strings and lists are views of memory that never
 * changes, so a value is copied freely and a slice costs nothing. */
#ifndef SLUICE_TEXT_JINJA_VALUE_H
#define SLUICE_TEXT_JINJA_VALUE_H

#include "text/jinja/run.h"

typedef enum {
    VALUE_ABSENT, /* an argument not given or a variable not set; templates never see it */
    VALUE_UNDEFINED,
    VALUE_NONE,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_TEXT,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_RANGE,
    VALUE_DICT,
    VALUE_KEYS,
    VALUE_VALUES,
    VALUE_ITEMS,
    VALUE_NAMESPACE,
    VALUE_GENERATOR,
    VALUE_CYCLER,
    VALUE_LOOP,
    VALUE_FUNCTION,
    VALUE_MACRO
} value_kind;

typedef struct value {
    value_kind kind : 8;
    unsigned mark : 8;    /* text without a store: that of all its bytes */
    bool is_ascii : 1;    /* text: known to have one byte to a character */
    bool is_markup : 1;   /* text: marked safe, so that + escapes what is added to it */
    bool is_reversed : 1; /* list or tuple: `items` is read from its end */
    bool is_group : 1;    /* tuple: made by groupby, whose two items have names */
    uint32_t length;      /* bytes of text, or items of a list, tuple or range */
    union {
        int64_t integer; /* a boolean too */
        double real;
        const char *bytes; /* valid UTF-8; for an undefined value, the name that was looked for */
        const struct value *items;
        const struct range *range;
        struct dict *dict; /* a namespace and the views of a dict too */
        struct generator *generator;
        struct iterator *cycler;
        struct loop *loop;
        const struct builtin *function;
        const struct node *macro;
    };
    union {
        struct store *store;      /* where text or a list can grow in place, if anywhere */
        const struct value *self; /* of a method */
        struct frame *closure;    /* of a macro */
    };
} value;

typedef struct range {
    int64_t start, stop, step;
} range;

typedef struct dict {
    value *entries; /* key, value, key, value, in the order of insertion */
    uint32_t count, capacity;
    uint32_t *table; /* entry numbers from 1, by hash; small dicts have none */
    bool is_input;   /* made from JSON, so nothing within it ever changes */
} dict;

typedef struct iterator {
    value source;
    size_t position;
} iterator;

/* What filters such as map return: it can be gone through once, has no length and is always true. */
typedef struct generator {
    bool (*next)(run *r, struct generator *self, value *item);
    iterator input;
} generator;

#define ABSENT ((value){.kind = VALUE_ABSENT})
#define NONE ((value){.kind = VALUE_NONE})
#define EMPTY_LIST ((value){.kind = VALUE_LIST})
/* The two arguments of "%.*s". */
#define SPELLED(text) (int)(text).length, (text).bytes

static inline value boolean_value(bool truth) {
    return (value){.kind = VALUE_BOOLEAN, .integer = truth};
}

static inline value integer_value(int64_t integer) {
    return (value){.kind = VALUE_INTEGER, .integer = integer};
}

static inline value real_value(double real) {
    return (value){.kind = VALUE_REAL, .real = real};
}

static inline value list_view(const value *items, size_t count) {
    return (value){.kind = VALUE_LIST, .items = items, .length = count};
}

static inline value with_kind(value_kind kind, value v) {
    v.kind = kind;
    return v;
}

static inline bool is_integer(value v) {
    return v.kind == VALUE_BOOLEAN || v.kind == VALUE_INTEGER;
}

static inline bool is_number(value v) {
    return is_integer(v) || v.kind == VALUE_REAL;
}

static inline bool is_array(value v) {
    return v.kind == VALUE_LIST || v.kind == VALUE_TUPLE;
}

/* Whether item_count and item_at apply. */
static inline bool is_collection(value v) {
    return v.kind >= VALUE_LIST && v.kind <= VALUE_ITEMS;
}

/* Whether an optional argument says anything. */
static inline bool is_given(value v) {
    return v.kind != VALUE_ABSENT && v.kind != VALUE_NONE;
}

static inline value or_default(value argument, value otherwise) {
    return argument.kind == VALUE_ABSENT ? otherwise : argument;
}

/* value.c: truth, comparison and checks of type. */

value undefined_value(value name);
const char *value_type_name(value v);
bool value_is_true(value v);
bool values_identical(value a, value b);
bool values_equal(run *r, value a, value b);
bool value_is_less(run *r, value a, value b, bool or_equal);
bool value_contains(run *r, value container, value item);
/* Fails with "expected WANTED, not TYPE", or with the name of an undefined value. */
_Noreturn void value_reject(run *r, value v, const char *wanted);
value expect_defined(run *r, value v);
value expect_text(run *r, value v);
int64_t expect_integer(run *r, value v);
double expect_number(run *r, value v);

/* store.c: building text and lists. */

/* Both are text, or both lists or tuples. Growing one value at either end, again and again, costs only what
 * is added. The result may be one of the two. */
value value_concatenate(run *r, value a, value b);
/* The same, but the result never refers to b's memory unless that is in a store. */
value value_extend(run *r, value a, value b);
/* For each byte of text, its mark, as in jinja_output; NULL where text.mark holds for all. */
const char *text_marks(value text);

/* sequence.c: lists and iteration. */

size_t item_count(value collection);
value item_at(value collection, size_t index);
size_t value_length(run *r, value v);
void list_add(run *r, value *list, value item);
value list_part(value list, size_t begin, size_t end);
value list_reversed(value list);
value list_of(run *r, value iterable);
/* The items, of which there must be `count`. */
value list_unpacked(run *r, value iterable, size_t count);
/* The items of a collection in the order of `keys`, which has one for each. Equal ones keep their order. */
value list_sorted(run *r, value items, value keys, bool descending);
value range_value(run *r, range bounds);
bool is_iterable(value v);
iterator iterator_of(run *r, value iterable);
bool iterator_next(run *r, iterator *it, value *item);
value generator_of(run *r, value iterable);

/* dict.c */

value dict_new(run *r);
bool is_hashable(run *r, value key);
/* ABSENT if there is no such key. */
value dict_get(run *r, const dict *d, value key);
void dict_set(run *r, dict *d, value key, value item);

/* access.c: x.name, x[key] and x[start:stop:step]. */

value value_attribute(run *r, value object, value name);
/* Only what Python calls an attribute: never an item of a dict. */
value value_own_attribute(run *r, value object, value name);
value value_item(run *r, value object, value key);
value value_slice(run *r, value object, value start, value stop, value step);

/* operators.c */

typedef enum {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_REMAINDER,
    OPERATOR_POWER,
    OPERATOR_JOIN,
    OPERATOR_EQUAL,
    OPERATOR_UNEQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_OR_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_OR_EQUAL,
    OPERATOR_IN,
    OPERATOR_NOT_IN
} binary_operator;

value value_operate(run *r, binary_operator operation, value a, value b);

#endif
