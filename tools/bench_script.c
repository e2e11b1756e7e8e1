/* Writes the requests of bench --agents. */
#include "bench_script.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum { SENTENCE = 12 };

static const char *const vocabulary[SCRIPT_ROUND] = {
    "the",    "river",   "mill",    "water",  "gate",    "stone",   "wheel",   "grain",  "farmer",  "road",
    "bridge", "winter",  "market",  "town",   "letter",  "engine",  "garden",  "window", "morning", "boat",
    "field",  "council", "money",   "report", "measure", "harbor",  "forest",  "school", "doctor",  "summer",
    "opens",  "carries", "builds",  "finds",  "keeps",   "turns",   "follows", "writes", "counts",  "repairs",
    "buys",   "watches", "crosses", "needs",  "leaves",  "holds",   "brings",  "shows",  "changes", "reaches",
    "old",    "narrow",  "quiet",   "heavy",  "green",   "early",   "common",  "deep",   "small",   "careful",
    "second", "broken",  "public",  "dry",    "long",    "distant", "simple",  "cold",   "busy",    "new",
    "and",    "of",      "to",      "in",     "with",    "before",  "after",   "under",  "near",    "from",
    "a",      "every",   "their",   "this",   "but",     "when",    "because", "often",  "slowly",  "never",
    "again",  "there",   "almost",  "only",   "still",   "then"};

static const char tools[] =
    "[{\"type\": \"function\", \"function\": {\"name\": \"read_file\", \"description\": \"Read a text "
    "file.\","
    " \"parameters\": {\"type\": \"object\", \"properties\": {\"path\": {\"type\": \"string\"}},"
    " \"required\": [\"path\"]}}}]";

static bool fill_randomly(void *memory, size_t size) {
    return getrandom(memory, size, 0) == (ssize_t)size;
}

/* The same words in ever new orders, so that the number of tokens is in proportion to theirs. */
static json_t *filler(const char *opening, int64_t words) {
    unsigned short state[3];
    const char *deck[SCRIPT_ROUND];
    memcpy((void *)deck, (const void *)vocabulary, sizeof deck);
    char *text = NULL;
    size_t length;
    FILE *out = fill_randomly(state, sizeof state) ? open_memstream(&text, &length) : NULL;
    if (!out)
        return NULL;
    fputs(opening, out);
    for (int64_t i = 0; i < words; i++) {
        int64_t at = i % SCRIPT_ROUND, drawn = at + nrand48(state) % (SCRIPT_ROUND - at);
        const char *word = deck[drawn];
        deck[drawn] = deck[at];
        deck[at] = word;
        fprintf(out, " %s%s", word, (i + 1) % SENTENCE ? "" : ".");
    }
    bool ok = !ferror(out);
    json_t *value = !fclose(out) && ok ? json_string(text) : NULL;
    free(text);
    return value;
}

/* llama-server fails a reply that is not UTF-8. In synth's vocabulary these tokens are the stray bytes. */
static json_t *ban_stray_bytes(void) {
    json_t *biases = json_object();
    for (int token = 128; token < 256; token++) {
        char id[16];
        snprintf(id, sizeof id, "%d", token);
        if (json_object_set_new(biases, id, json_integer(-100))) {
            json_decref(biases);
            return NULL;
        }
    }
    return biases;
}

json_t *script_open(script_kind kind, const char *model, int64_t words, int64_t reply_tokens) {
    static const char *const tasks[] = {[SCRIPT_SUMMARY] = "Summarize this text.",
                                        [SCRIPT_STORY] = "Write a story of 2,000 words about a lighthouse.",
                                        [SCRIPT_AGENT] =
                                            "Read the files that you need, and mend what this describes."};
    uint32_t salt;
    if (!fill_randomly(&salt, sizeof salt))
        return NULL;
    json_t *request = json_pack(
        "{ss s[{ss so} {ss so}] sI sb si sb s{sb} so}", "model", model, "messages", "role", "system",
        "content", json_sprintf("%010u is the number of this conversation.", salt), "role", "user", "content",
        filler(tasks[kind], words), "max_tokens", (json_int_t)reply_tokens, "ignore_eos", true, "temperature",
        0, "stream", true, "stream_options", "include_usage", true, "logit_bias", ban_stray_bytes());
    if (kind != SCRIPT_AGENT || !json_object_set_new(request, "tools", json_loads(tools, 0, NULL)))
        return request;
    json_decref(request);
    return NULL;
}

static json_t *tool_turn(size_t number, int64_t words) {
    char id[32];
    snprintf(id, sizeof id, "call%05zu", number);
    return json_pack("[{ss ss s[{ss ss s{ss so}}]} {ss ss so}]", "role", "assistant", "content", "",
                     "tool_calls", "id", id, "type", "function", "function", "name", "read_file", "arguments",
                     json_sprintf("{\"path\": \"notes%zu.txt\"}", number), "role", "tool", "tool_call_id", id,
                     "content", filler("The file says:", words));
}

bool script_continue(json_t *request, int64_t words) {
    json_t *messages = json_object_get(request, "messages");
    json_t *turn = json_object_get(request, "tools")
                       ? tool_turn(json_array_size(messages), words)
                       : json_pack("[{ss ss} {ss ss}]", "role", "assistant", "content", "It is about a town.",
                                   "role", "user", "content", "Say more about the river.");
    bool ok = !json_array_extend(messages, turn);
    json_decref(turn);
    return ok;
}
