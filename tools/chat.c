/* A chat at the terminal, with line editing and history. */
#include "session.h"

#include <editline/readline.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static void on_interrupt(int number) {
    (void)number;
    session_interrupted = true;
}

/* The first Ctrl-C ends the reply. A second ends the program, should a long prompt still be running. */
static bool answer_interruptibly(session *s, const char *text, sluice_error *err) {
    struct sigaction stop = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART}, before;
    session_interrupted = false;
    sigaction(SIGINT, &stop, &before);
    bool ok = session_answer(s, text, strlen(text), err);
    sigaction(SIGINT, &before, NULL);
    return ok;
}

/* Reads lines until one does not end in a backslash. *message is NULL at the end of input. */
static bool read_message(char **message, sluice_error *err) {
    *message = readline("> ");
    for (size_t length; *message && (length = strlen(*message)) && (*message)[length - 1] == '\\';) {
        char *start = *message, *line = readline(". ");
        start[length - 1] = '\n';
        bool ok = asprintf(message, "%s%s", start, line ? line : "") >= 0;
        free(start);
        free(line);
        if (!ok)
            return CLI_FAIL(err, "out of memory");
    }
    return true;
}

bool chat_run(session *s, sluice_error *err) {
    /* Prompts are UTF-8 whatever the user's locale, and libedit drops what its locale cannot decode. */
    setlocale(LC_CTYPE, "C.UTF-8");
    rl_outstream = stderr;
    rl_inhibit_completion = 1;
    s->has_more_turns = true;
    cli_log(
        "chat with %s. End a line with \\ to continue it; Ctrl-C stops a reply; /clear starts anew; /exit or "
        "Ctrl-D ends.",
        sluice_model_describe(s->model)->name);
    for (bool goes_on = true; goes_on;) {
        char *message;
        if (!read_message(&message, err))
            return false;
        goes_on = message && strcmp(message, "/exit") != 0;
        if (!message) {
            fputc('\n', stderr);
        } else if (!strcmp(message, "/clear")) {
            session_clear(s);
        } else if (goes_on && *message) {
            add_history(message);
            if (!answer_interruptibly(s, message, err)) {
                goes_on = !ferror(stdout);
                if (goes_on)
                    cli_log("error: %s", err->message);
            }
        }
        free(message);
    }
    return !ferror(stdout);
}
