#include "text/grammar/plain_text.h"

typedef struct {
    uint8_t low, high;
} byte_span;

/* Their spellings in UTF-8. Each row ends with an empty span. */
static const byte_span spellings[][5] = {
    {{']', '~'}},
    {{'=', '['}},
    {{' ', '!'}},
    {{'#', ';'}},
    {{0xc2, 0xdf}, {0x80, 0xbf}},
    {{0xe1, 0xec}, {0x80, 0xbf}, {0x80, 0xbf}},
    {{0xe0, 0xe0}, {0xa0, 0xbf}, {0x80, 0xbf}},
    {{0xed, 0xed}, {0x80, 0x9f}, {0x80, 0xbf}},
    {{0xee, 0xef}, {0x80, 0xbf}, {0x80, 0xbf}},
    {{0xf0, 0xf0}, {0x90, 0xbf}, {0x80, 0xbf}, {0x80, 0xbf}},
};

static size_t spelled_length(const byte_span *spelling, const uint8_t *bytes, size_t length) {
    size_t i = 0;
    for (; spelling[i].high; i++)
        if (i == length || bytes[i] < spelling[i].low || bytes[i] > spelling[i].high)
            return 0;
    return i;
}

size_t plain_characters(const char *bytes, size_t length) {
    size_t count = 0;
    for (size_t at = 0; at < length; count++) {
        size_t taken = 0;
        for (size_t i = 0; !taken && i < COUNT_OF(spellings); i++)
            taken = spelled_length(spellings[i], (const uint8_t *)bytes + at, length - at);
        if (!taken)
            return SIZE_MAX;
        at += taken;
    }
    return count;
}

static bool is_real(uint32_t state) {
    return state != STATE_UNKNOWN && state != STATE_VARIES;
}

/* Where two ways lead, taken together. */
static uint32_t agreed(uint32_t one, uint32_t other) {
    return one == other || other == STATE_UNKNOWN ? other : STATE_VARIES;
}

static uint32_t span_step(automaton *a, uint32_t state, byte_span span, sluice_error *err) {
    uint32_t next = automaton_step(a, state, span.low, err);
    for (unsigned byte = span.low + 1; is_real(next) && byte <= span.high; byte++)
        next = agreed(next, automaton_step(a, state, (uint8_t)byte, err));
    return next;
}

static uint32_t spelling_step(automaton *a, uint32_t state, const byte_span *spelling, sluice_error *err) {
    for (; is_real(state) && spelling->high; spelling++)
        state = span_step(a, state, *spelling, err);
    return state;
}

uint32_t plain_step(automaton *a, uint32_t state, sluice_error *err) {
    if (facts_of(a, state)->after_plain)
        return facts_of(a, state)->after_plain;
    uint32_t next = spelling_step(a, state, spellings[0], err);
    for (size_t i = 1; is_real(next) && i < COUNT_OF(spellings); i++)
        next = agreed(next, spelling_step(a, state, spellings[i], err));
    return facts_of(a, state)->after_plain = next;
}
