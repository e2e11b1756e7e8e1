/* The functions that templates can call: filters, tests, methods and globals. Each kind is a table that ends
 * with an empty row. */
#ifndef SLUICE_TEXT_JINJA_BUILTINS_H
#define SLUICE_TEXT_JINJA_BUILTINS_H

#include "text/jinja/text.h"

enum { BUILTIN_MAX_PARAMETERS = 4 };

/* Two lists, which last only as long as the call. */
typedef struct {
    value positional;
    value keywords; /* name, value, name, value */
} call_arguments;

typedef struct {
    value self;                       /* what is filtered or tested, or whose method this is */
    value at[BUILTIN_MAX_PARAMETERS]; /* by the row's parameters; ABSENT where not given */
    call_arguments all;
    int variant;
} builtin_call;

typedef struct builtin {
    const char *name;
    value (*function)(run *r, const builtin_call *c); /* NULL for a method that the sandbox forbids */
    /* Names between spaces, the optional ones ending in "?"; or "*" for a function that reads `all`. */
    const char *parameters;
    int variant; /* tells apart rows that share a function */
} builtin;

extern const builtin jinja_globals[], jinja_tests[];
extern const builtin value_filters[], text_filters[], sequence_filters[];
extern const builtin text_methods[];

/* builtins.c. The _find functions give NULL for an unknown name. */

const builtin *builtin_find(const builtin *table, value name);
const builtin *filter_find(value name, bool is_test);
const builtin *filter_expect(run *r, value name, bool is_test);
value builtin_bind(run *r, const builtin *method, value self);
value builtin_apply(run *r, const builtin *function, value self, call_arguments given);
/* A copy that outlasts the call. */
call_arguments arguments_kept(run *r, call_arguments given);
/* The keywords as a dict. */
value arguments_named(run *r, call_arguments given);

/* methods.c */

const builtin *method_find(value object, value name);

/* format.c */

value text_percent_format(run *r, value format, value operands);
value method_format(run *r, const builtin_call *c);

/* tojson.c */

value filter_tojson(run *r, const builtin_call *c);

#endif
