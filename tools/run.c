/* sluice run: answers one prompt, or chats at a terminal. */
#include "session.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const sluice_option flags[] = {
    {.name = "prompt", .aliases = {"-p"}, .value = "TEXT", .help = "the prompt"},
    {.name = "file", .aliases = {"-f"}, .value = "FILE", .help = "read the prompt from a file"},
    {.name = "system-prompt", .aliases = {"-sys"}, .value = "TEXT", .help = "a system message"},
    {.name = "raw",
     .aliases = {"-no-cnv", "--no-conversation"},
     .help = "continue the text as it is, without the chat template"},
    {.name = "single-turn", .aliases = {"-st"}, .help = "a given prompt always gets one reply"},
    {.name = "no-display-prompt", .help = "the prompt is never printed"},
    {.name = "no-escape", .help = "backslashes in the prompt are never escapes"},
    {.name = "no-warmup", .help = "there is never a warm-up"},
    {0},
};

/* The line break that ends a file is no part of the prompt. A message also reads the same with Windows line
 * ends; raw text keeps them. */
static size_t tidy_lines(char *text, size_t length, bool is_raw) {
    size_t kept = 0;
    for (size_t i = 0; i < length; i++)
        if (text[i] != '\r' || text[i + 1] != '\n' || (is_raw && i + 2 < length))
            text[kept++] = text[i];
    return kept - (kept && text[kept - 1] == '\n');
}

/* `prompt` is NULL for a chat. */
static bool converse(const cli_call *call, const char *prompt, size_t length, sluice_error *err) {
    if (prompt && !length)
        return CLI_FAIL(err, "the prompt is empty; give one with -p TEXT, -f FILE or on standard input");
    session s;
    bool ok = session_open(&s, call->config, cli_given(call, "raw"), cli_value(call, "system-prompt"), err) &&
              (prompt ? session_answer(&s, prompt, length, err) : chat_run(&s, err));
    session_close(&s);
    return ok;
}

static bool check_usage(const cli_call *call, bool is_chat, sluice_error *err) {
    if (cli_given(call, "prompt") && cli_given(call, "file"))
        return CLI_FAIL(err, "-p and -f both give the prompt; keep one");
    if (cli_given(call, "raw") && cli_given(call, "system-prompt"))
        return CLI_FAIL(err, "-sys needs the chat template, which --raw skips; keep one");
    if (cli_given(call, "raw") && is_chat)
        return CLI_FAIL(err, "--raw needs a text to continue; give one with -p TEXT or -f FILE");
    return true;
}

static int run(const cli_call *call, sluice_error *err) {
    const char *prompt = cli_value(call, "prompt"), *path = cli_value(call, "file");
    bool is_chat = !prompt && !path && isatty(STDIN_FILENO);
    if (!check_usage(call, is_chat, err))
        return CLI_USAGE;
    if (prompt || is_chat)
        return cli_status(converse(call, prompt, prompt ? strlen(prompt) : 0, err));
    size_t length;
    char *text = cli_read_text(path, &length, err);
    bool ok = text && converse(call, text, tidy_lines(text, length, cli_given(call, "raw")), err);
    free(text);
    return cli_status(ok);
}

const cli_command run_command = {
    .name = "run",
    .summary = "Answer a prompt from -p, -f or standard input; with none, chat",
    .flags = flags,
    .purposes = CLI_ENGINE_PURPOSES | SLUICE_FOR_CHAT | SLUICE_FOR_SAMPLING,
    .run = run,
};
