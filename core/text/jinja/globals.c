/* The global functions: Jinja's own, and the two that transformers adds. */
#include "text/jinja/evaluate.h"

#include <string.h>
#include <time.h>

enum { LONGEST_TIME = 4096 };

static value global_range(run *r, const builtin_call *c) {
    int64_t first = expect_integer(r, c->at[0]);
    if (c->at[1].kind == VALUE_ABSENT)
        return range_value(r, (range){0, first, 1});
    return range_value(r, (range){first, expect_integer(r, c->at[1]),
                                  expect_integer(r, or_default(c->at[2], integer_value(1)))});
}

static void add_pairs(run *r, value made, value source) {
    iterator it = iterator_of(r, source.kind == VALUE_DICT ? with_kind(VALUE_ITEMS, source) : source);
    for (value pair; iterator_next(r, &it, &pair);) {
        pair = list_unpacked(r, pair, 2);
        if (made.kind == VALUE_NAMESPACE)
            namespace_set(r, made, item_at(pair, 0), item_at(pair, 1));
        else
            dict_set(r, made.dict, item_at(pair, 0), item_at(pair, 1));
    }
}

/* The variant is the kind to make. */
static value global_mapping(run *r, const builtin_call *c) {
    value made = with_kind(c->variant, dict_new(r));
    if (c->all.positional.length)
        add_pairs(r, made, expect_defined(r, item_at(list_unpacked(r, c->all.positional, 1), 0)));
    add_pairs(r, made, arguments_named(r, c->all));
    return made;
}

static value cycler_of(run *r, value source) {
    iterator *state = run_alloc(r, 1, sizeof *state);
    state->source = source;
    return (value){.kind = VALUE_CYCLER, .cycler = state};
}

static value global_cycler(run *r, const builtin_call *c) {
    if (!c->all.positional.length)
        run_fail(r, "a cycler needs something to cycle through");
    return cycler_of(r, arguments_kept(r, c->all).positional);
}

static value call_joiner(run *r, const builtin_call *c) {
    (void)r;
    return c->self.cycler->position++ ? c->self.cycler->source : EMPTY_TEXT;
}

static value global_joiner(run *r, const builtin_call *c) {
    static const builtin joiner = {"joiner", call_joiner, "", 0};
    return builtin_bind(r, &joiner, cycler_of(r, or_default(c->at[0], TEXT(", "))));
}

static value global_raise_exception(run *r, const builtin_call *c) {
    value message = value_text(r, c->at[0]);
    run_fail(r, "%.*s", SPELLED(message));
}

/* Python fills in %f itself, and its time has no zone. */
static value time_format(run *r, value format, long microseconds) {
    value plain = EMPTY_TEXT;
    run_spend(r, format.length);
    for (size_t i = 0; i < format.length; i++) {
        bool is_directive = format.bytes[i] == '%' && i + 1 < format.length;
        int letter = is_directive ? format.bytes[i + 1] : 0;
        if (letter == 'f')
            text_printf(r, &plain, false, "%06ld", microseconds);
        else if (letter != 'z' && letter != 'Z')
            text_add(r, &plain, text_part(format, i, i + 1 + is_directive));
        i += is_directive;
    }
    return plain;
}

static value global_strftime_now(run *r, const builtin_call *c) {
    value format = expect_text(r, c->at[0]), out = EMPTY_TEXT;
    struct timespec now;
    struct tm local;
    if (clock_gettime(CLOCK_REALTIME, &now) || !localtime_r(&now.tv_sec, &local))
        run_fail(r, "cannot read the clock");
    const char *plain = text_terminated(r, time_format(r, format, now.tv_nsec / 1000));
    char *text = run_scratch(r, LONGEST_TIME + 1);
    run_spend_bytes(r, LONGEST_TIME);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* strftime takes no arguments to mismatch */
    size_t length = strftime(text, LONGEST_TIME + 1, plain, &local);
#pragma GCC diagnostic pop
    if (!length && *plain)
        run_fail(r, "the time is longer than %d bytes", LONGEST_TIME);
    bool from_request = false;
    for (size_t i = 0; i < format.length; i++)
        from_request |= text_is_marked(format, i);
    text_add_bytes(r, &out, text, length, from_request);
    return out;
}

const builtin jinja_globals[] = {
    {"cycler", global_cycler, "*", 0},
    {"dict", global_mapping, "*", VALUE_DICT},
    {"joiner", global_joiner, "sep?", 0},
    {"namespace", global_mapping, "*", VALUE_NAMESPACE},
    {"raise_exception", global_raise_exception, "message", 0},
    {"range", global_range, "start stop? step?", 0},
    {"strftime_now", global_strftime_now, "format", 0},
    {0},
};
