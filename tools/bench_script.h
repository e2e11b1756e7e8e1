/* The conversations of bench --agents. They are made up in advance, so that every server and model is sent
 * the same amount of work whatever it replies. */
#ifndef SLUICE_TOOLS_BENCH_SCRIPT_H
#define SLUICE_TOOLS_BENCH_SCRIPT_H

#include "cli.h"

enum { SCRIPT_ROUND = 96 }; /* words after which filler text has used each of its words once */

typedef enum { SCRIPT_SUMMARY, SCRIPT_STORY, SCRIPT_AGENT } script_kind;

/* A request that shares its start with no earlier one, and holds `words` of filler. NULL for lack of memory.
 */
json_t *script_open(script_kind kind, const char *model, int64_t words, int64_t reply_tokens);
/* Appends the next turn: a question about the summary, or a tool's call and its result of `words`. */
bool script_continue(json_t *request, int64_t words);

#endif
