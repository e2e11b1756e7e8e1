/* A command's --help, made from its own flags and the option table. */
#include "cli.h"

#include <stdio.h>

enum { HELP_COLUMN = 34 };

static void print_option(const sluice_option *option) {
    int width = printf("  ");
    for (const char *const *alias = option->aliases; *alias; alias++)
        width += printf("%s, ", *alias);
    width += printf("--%s", option->name);
    if (option->value)
        width += printf(" %s", option->value);
    if (width + 2 > HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s", HELP_COLUMN - width, "", option->help);
    if (option->initial)
        printf(" (default: %s)", option->initial);
    putchar('\n');
}

const char *cli_heading(unsigned purpose) {
    switch (purpose) {
    case SLUICE_FOR_MODEL:
        return "Model";
    case SLUICE_FOR_ENGINE:
        return "Context, memory and placement";
    case SLUICE_FOR_CHAT:
        return "Chat template";
    case SLUICE_FOR_SAMPLING:
        return "Sampling";
    case SLUICE_FOR_SERVER:
        return "Server";
    default:
        return "Threads and devices";
    }
}

void cli_print_help(const cli_command *command) {
    printf("Usage: sluice %s [FLAGS]%s%s\n\n%s.\n\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "", command->summary);
    const sluice_option *option;
    const char *heading = NULL;
    for (size_t i = 0; (option = cli_option_at(command, i)); i++) {
        if (option->purpose && heading != cli_heading(option->purpose)) {
            heading = cli_heading(option->purpose);
            printf("\n%s:\n", heading);
        }
        print_option(option);
    }
}
