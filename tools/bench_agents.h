/* sluice bench --agents: what agents and chat clients wait for, timed through HTTP. */
#ifndef SLUICE_TOOLS_BENCH_AGENTS_H
#define SLUICE_TOOLS_BENCH_AGENTS_H

#include "cli.h"

/* clang-format off */
#define BENCH_AGENTS_FLAGS \
    {.name = "agents", .help = "time a summary, a story and agents through HTTP"}, \
    {"url", .value = "URL", .help = "with --agents: time this OpenAI-compatible server, not one of our own"}, \
    {"api-key", .value = "KEY", .help = "with --url: the key to send to it"}, \
    {"url-model", .value = "NAME", .help = "with --url: the model to ask it for", .initial = "default"}, \
    {"summary-tokens", .value = "N", .help = "with --agents: the long prompt; 0 is none", .initial = "10000"}, \
    {"story-tokens", .value = "N", .help = "with --agents: the long reply; 0 is none", .initial = "2700"}, \
    {"reply-tokens", .value = "N", .help = "with --agents: each other reply", .initial = "128"}, \
    {"conversations", .value = "N", .help = "with --agents: how many run at once", .initial = "3"}, \
    {"turns", .value = "N", .help = "with --agents: requests of each agent; 0 is none", .initial = "4"}, \
    {"tool-tokens", .value = "N", .help = "with --agents: its task, and each tool result", .initial = "1000"}
/* clang-format on */

/* Whether one of those flags was given. */
bool bench_agents_asked(const cli_call *call);
/* Returns the exit status. */
int bench_agents(const cli_call *call, sluice_error *err);

#endif
