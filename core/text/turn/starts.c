/* Where each message begins among a prompt's tokens. The renderer marks each byte with its message, so one
 * pass finds a message's first byte; its header is the nearest turn-opening token before that. */
#include "text/turn/turn.h"
#include "text/vocab_tables.h"

#include <stdlib.h>

typedef struct {
    const sluice_vocab *vocab;
    const sluice_turn *turn;
    int32_t opener;
    size_t *offsets; /* of each token in the text, and last of its end */
    size_t token;    /* that holds the first byte of the latest message */
} locator;

/* Normalisation changes lengths, so special tokens, whose places are certain, put the count right. */
static void find_offsets(locator *l, const jinja_output *prompt) {
    special_search search = {prompt->text, prompt->length, prompt->literal, prompt->literal_count, 0};
    const special *next = specials_next(&l->vocab->specials, &search);
    size_t offset = 0;
    for (size_t i = 0; i < l->turn->count; i++) {
        bool is_next = next && next->token == l->turn->tokens[i];
        l->offsets[i] = is_next ? search.at : MIN(offset, search.at);
        offset = l->offsets[i] + l->vocab->tokens[l->turn->tokens[i]].length;
        if (is_next) {
            offset = search.at += next->text.length;
            next = specials_next(&l->vocab->specials, &search);
        }
    }
    l->offsets[l->turn->count] = prompt->length;
}

static size_t token_at(const locator *l, size_t offset) {
    size_t token = l->token;
    while (token < l->turn->count && l->offsets[token + 1] <= offset)
        token++;
    return token;
}

/* The header that lies between the latest message's first token and `end`, or else `fallback`. */
static size_t find_header(const locator *l, size_t end, size_t fallback) {
    bool has_control = false;
    for (size_t i = end; i-- > l->token;) {
        if (l->turn->tokens[i] == l->opener)
            return i;
        if (!has_control && sluice_token_is_control(l->vocab, l->turn->tokens[i])) {
            has_control = true;
            fallback = i;
        }
    }
    return fallback;
}

/* Fills in the start of each rendered message. One with no text of its own starts where the next does. */
static size_t locate(locator *l, const jinja_output *prompt, bool continues, uint32_t *starts, size_t count) {
    size_t found = 0, last_marked = 0;
    uint8_t previous = MARK_TEMPLATE;
    for (size_t at = 0; at < prompt->length; at++) {
        uint8_t mark = prompt->marks[at];
        last_marked = mark ? at + 1 : last_marked;
        if (mark < MARK_MESSAGE || mark == previous)
            continue;
        previous = mark;
        size_t ahead = (mark - MARK_MESSAGE + MESSAGE_MARKS - found % MESSAGE_MARKS) % MESSAGE_MARKS;
        if (ahead >= MESSAGE_MARKS / 2 || found + ahead >= count)
            continue; /* an earlier message, quoted again */
        size_t token = token_at(l, at), header = find_header(l, token, token);
        for (size_t end = found + ahead; found <= end; found++)
            starts[found] = header;
        l->token = token;
    }
    size_t opening = continues && found == count ? starts[count - 1]
                                                 : find_header(l, l->turn->count, token_at(l, last_marked));
    while (found < count)
        starts[found++] = opening;
    return opening;
}

bool find_starts(const sluice_chat *chat, const jinja_output *prompt, bool continues, sluice_turn *turn,
                 size_t *opening, sluice_error *err) {
    size_t messages = turn->message_count - 1, rendered = 0;
    uint32_t *result = turn->message_starts;
    for (size_t i = 0; i < messages; i++)
        rendered = MAX(rendered, result[i] + 1);
    locator l = {chat->vocab, turn, chat->traits.opener, allocate(turn->count + 1, sizeof *l.offsets, err),
                 0};
    uint32_t *starts = l.offsets ? allocate(rendered, sizeof *starts, err) : NULL;
    if (starts) {
        find_offsets(&l, prompt);
        result[messages] = locate(&l, prompt, continues, starts, rendered);
        *opening = l.offsets[result[messages]];
        for (size_t i = messages; i--;)
            result[i] = MIN(starts[result[i]], result[i + 1]);
    }
    free(l.offsets);
    free(starts);
    return starts;
}
