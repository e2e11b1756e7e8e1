/* The sluice executable: finds the command, runs it and reports its error. */
#include "cli.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#define COMMAND_ADDRESS(name) &name##_command,
const cli_command *const cli_commands[] = {COMMANDS(COMMAND_ADDRESS) NULL};

static void print_commands(void) {
    puts("Usage: sluice COMMAND [FLAGS]\n\nCommands:");
    for (size_t i = 0; cli_commands[i]; i++)
        printf("  %-15s%s\n", cli_commands[i]->name, cli_commands[i]->summary);
    puts("\n`sluice COMMAND --help` lists a command's flags; `sluice --version` prints the version.");
}

static const cli_command *find_command(const char *name, sluice_error *err) {
    const char *nearest = "help";
    for (size_t i = 0; cli_commands[i]; i++) {
        if (!strcmp(cli_commands[i]->name, name))
            return cli_commands[i];
        nearest = sluice_nearer_name(name, nearest, cli_commands[i]->name);
    }
    if (name[0] == '-')
        CLI_FAIL(err, "a command must come before the flags, as in `sluice run %.100s ...`", name);
    else
        CLI_FAIL(err, "there is no command '%.100s'; the nearest is '%s'", name, nearest);
    return NULL;
}

static int run_parsed(cli_call *call, sluice_error *err) {
    const cli_command *command = call->command;
    if (cli_given(call, "help")) {
        cli_print_help(command);
        return CLI_SUCCESS;
    }
    if (call->operand_count > command->most_operands) {
        CLI_FAIL(err, "unexpected argument '%.100s'; %ssee `sluice %s --help`",
                 call->operands[command->most_operands],
                 command->purposes & SLUICE_FOR_MODEL ? "a model goes after -m, and a text in quotes; " : "",
                 command->name);
        return CLI_USAGE;
    }
    if (call->operand_count < command->least_operands) {
        CLI_FAIL(err, "an argument is missing; write `sluice %s %s`", command->name, command->operands);
        return CLI_USAGE;
    }
    cli_observe(cli_given(call, "verbose"));
    int status = cli_configure(call, err);
    return status == CLI_SUCCESS ? command->run(call, err) : status;
}

static int dispatch(int count, char **words, sluice_error *err) {
    if (count < 1) {
        CLI_FAIL(err, "a command is missing; `sluice --help` lists them");
        return CLI_USAGE;
    }
    if (!strcmp(words[0], "--version")) {
        printf("sluice %s\n", sluice_version());
        return CLI_SUCCESS;
    }
    if (!strcmp(words[0], "--manual")) {
        cli_print_manual();
        return CLI_SUCCESS;
    }
    if (!strcmp(words[0], "--complete") && count > 1) {
        cli_complete(count - 1, words + 1);
        return CLI_SUCCESS;
    }
    bool wants_help = !strcmp(words[0], "help") || !strcmp(words[0], "--help") || !strcmp(words[0], "-h");
    if (wants_help && count == 1) {
        print_commands();
        return CLI_SUCCESS;
    }
    cli_call call = {.command = find_command(words[wants_help], err)};
    if (!call.command)
        return CLI_USAGE;
    if (wants_help) {
        cli_print_help(call.command);
        return CLI_SUCCESS;
    }
    int status = cli_parse(&call, count - 1, words + 1, err) ? run_parsed(&call, err) : CLI_USAGE;
    cli_call_free(&call);
    return status;
}

int main(int argc, char **argv) {
    /* A write past the file size limit then fails like one to a full disk, and gets a message. */
    signal(SIGXFSZ, SIG_IGN);
    sluice_error err = {""};
    int status = dispatch(argc - 1, argv + 1, &err);
    cli_clear_progress();
    if (status == CLI_SUCCESS)
        status = cli_status(cli_flush(&err));
    if (status != CLI_SUCCESS) {
        fflush(stdout);
        cli_log("error: %s", err.message);
    }
    return status;
}
