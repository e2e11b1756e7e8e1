/* Finding a built-in function, and matching arguments to its parameters. */
#include "text/jinja/builtins.h"

#include <string.h>

const builtin *builtin_find(const builtin *table, value name) {
    for (const builtin *row = table; name.length && row->name; row++)
        if (row->name[0] == name.bytes[0] && text_is(name, row->name))
            return row;
    return NULL;
}

const builtin *filter_find(value name, bool is_test) {
    if (is_test)
        return builtin_find(jinja_tests, name);
    const builtin *const tables[] = {value_filters, text_filters, sequence_filters};
    const builtin *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(tables); i++)
        found = builtin_find(tables[i], name);
    return found;
}

const builtin *filter_expect(run *r, value name, bool is_test) {
    const builtin *found = filter_find(expect_text(r, name), is_test);
    if (!found)
        run_fail(r, "there is no %s named '%.*s'", is_test ? "test" : "filter", SPELLED(name));
    return found;
}

value builtin_bind(run *r, const builtin *method, value self) {
    value *kept = run_alloc(r, 1, sizeof *kept);
    *kept = self;
    return (value){.kind = VALUE_FUNCTION, .function = method, .self = kept};
}

static value find_keyword(run *r, value keywords, const char *name, size_t length) {
    for (size_t i = 0; i < keywords.length; i += 2)
        if (values_equal(r, item_at(keywords, i), text_view(name, length, false)))
            return item_at(keywords, i + 1);
    return ABSENT;
}

static void match_arguments(run *r, const builtin *function, builtin_call *c) {
    size_t index = 0, matched = 0;
    for (const char *name = function->parameters; *name; index++) {
        size_t length = strcspn(name, "? ");
        c->at[index] = index < c->all.positional.length ? item_at(c->all.positional, index)
                                                        : find_keyword(r, c->all.keywords, name, length);
        if (c->at[index].kind != VALUE_ABSENT)
            matched++;
        else if (name[length] != '?')
            run_fail(r, "'%s' needs the argument '%.*s'", function->name, (int)length, name);
        name += length + strspn(name + length, "? ");
    }
    if (matched != c->all.positional.length + c->all.keywords.length / 2)
        run_fail(r, "unexpected argument for %s(%s)", function->name, function->parameters);
}

value builtin_apply(run *r, const builtin *function, value self, call_arguments given) {
    if (!function->function)
        run_fail(r, "'%s' would change a %s, which chat templates may not do", function->name,
                 value_type_name(self));
    builtin_call c = {.self = self, .all = given, .variant = function->variant};
    if (function->parameters[0] != '*')
        match_arguments(r, function, &c);
    run_enter(r);
    run_spend(r, 4);
    value result = function->function(r, &c);
    run_leave(r);
    return result;
}

static value list_kept(run *r, value list) {
    return list.length ? value_extend(r, EMPTY_LIST, list) : EMPTY_LIST;
}

call_arguments arguments_kept(run *r, call_arguments given) {
    return (call_arguments){list_kept(r, given.positional), list_kept(r, given.keywords)};
}

value arguments_named(run *r, call_arguments given) {
    value named = dict_new(r);
    for (size_t i = 0; i < given.keywords.length; i += 2)
        dict_set(r, named.dict, item_at(given.keywords, i), item_at(given.keywords, i + 1));
    return named;
}
