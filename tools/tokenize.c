/* sluice tokenize: a text's tokens, with llama-tokenize's flags and output. */
#include "cli.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const sluice_option flags[] = {
    {.name = "prompt", .aliases = {"-p"}, .value = "TEXT", .help = "tokenize this text"},
    {.name = "file", .aliases = {"-f"}, .value = "FILE", .help = "tokenize this file"},
    {.name = "stdin", .help = "tokenize standard input"},
    {.name = "ids", .help = "print only the ids, as [1, 2, 3]"},
    {.name = "no-bos", .help = "add no start or end token, even if the model does"},
    {.name = "no-escape", .help = "leave \\n, \\r, \\t, \\xNN, \\', \\\" and \\\\ as they are written"},
    {.name = "no-parse-special", .help = "treat control tokens in the text as plain text"},
    {.name = "show-count", .help = "print the number of tokens last"},
    {.name = "log-disable", .help = "print no logs or progress"},
    {0},
};

/* Replaces escapes in place and returns the new length. A NUL must follow the text. */
static size_t unescape(char *text, size_t length) {
    static const char letters[] = "nrt'\"\\", meanings[] = "\n\r\t'\"\\";
    char *out = text;
    for (const char *at = text; at < text + length; at++) {
        const char *letter = *at == '\\' && at[1] ? strchr(letters, at[1]) : NULL;
        if (letter) {
            *out++ = meanings[letter - letters];
            at++;
        } else if (*at == '\\' && at[1] == 'x' && isxdigit((uint8_t)at[2]) && isxdigit((uint8_t)at[3])) {
            *out++ = (char)strtol((char[]){at[2], at[3], '\0'}, NULL, 16);
            at += 3;
        } else {
            *out++ = *at;
        }
    }
    return (size_t)(out - text);
}

static char *read_prompt(const cli_call *call, size_t *length, sluice_error *err) {
    const char *prompt = cli_value(call, "prompt");
    if (!prompt)
        return cli_read_text(cli_value(call, "file"), length, err);
    *length = strlen(prompt);
    char *copy = cli_allocate(*length + 1, 1, err);
    return copy ? memcpy(copy, prompt, *length) : NULL;
}

static void print_ids(const int32_t *tokens, size_t count) {
    putchar('[');
    for (size_t i = 0; i < count; i++)
        printf(i ? ", %d" : "%d", tokens[i]);
    puts("]");
}

static void print_pieces(const sluice_vocab *vocab, const int32_t *tokens, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t length;
        printf("%6d -> '%s'\n", tokens[i], sluice_token_text(vocab, tokens[i], &length));
    }
}

static bool print_tokens(const cli_call *call, const sluice_vocab *vocab, sluice_error *err) {
    size_t length, count;
    char *text = read_prompt(call, &length, err);
    if (!text)
        return false;
    if (!cli_given(call, "no-escape"))
        length = unescape(text, length);
    unsigned how = (cli_given(call, "no-bos") ? 0 : SLUICE_ADD_SPECIAL) |
                   (cli_given(call, "no-parse-special") ? 0 : SLUICE_PARSE_SPECIAL);
    int32_t *tokens;
    bool ok = sluice_tokenize(vocab, text, length, how, &tokens, &count, err);
    free(text);
    if (!ok)
        return false;
    if (cli_given(call, "ids"))
        print_ids(tokens, count);
    else
        print_pieces(vocab, tokens, count);
    if (cli_given(call, "show-count"))
        printf("Total number of tokens: %zu\n", count);
    sluice_free(tokens);
    return true;
}

static int tokenize(const cli_call *call, sluice_error *err) {
    if (cli_given(call, "prompt") + cli_given(call, "file") + cli_given(call, "stdin") != 1) {
        CLI_FAIL(err, "give the text in exactly one way: -p TEXT, -f FILE or --stdin");
        return CLI_USAGE;
    }
    if (cli_given(call, "log-disable"))
        sluice_observe(NULL);
    sluice_vocab *vocab = sluice_vocab_open(call->config, err);
    bool ok = vocab && print_tokens(call, vocab, err);
    sluice_vocab_close(vocab);
    return cli_status(ok);
}

const cli_command tokenize_command = {
    .name = "tokenize",
    .summary = "Show the tokens of a text",
    .flags = flags,
    .purposes = SLUICE_FOR_MODEL,
    .run = tokenize,
};
