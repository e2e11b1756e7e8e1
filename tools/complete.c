/* Completion for shells: each line is a candidate, a tab and its meaning. With none, a shell offers files. */
#include "cli.h"

#include <stdio.h>
#include <string.h>

static void offer(const char *typed, const char *candidate, const char *meaning) {
    if (!strncmp(candidate, typed, strlen(typed)))
        printf("%s\t%s\n", candidate, meaning);
}

static void offer_flags(const cli_command *command, const char *typed) {
    const sluice_option *option;
    for (size_t i = 0; (option = cli_option_at(command, i)); i++) {
        char flag[64];
        snprintf(flag, sizeof flag, "--%s", option->name);
        offer(typed, flag, option->help);
        for (const char *const *alias = option->aliases; *alias; alias++)
            if (cli_find_option(command, *alias) == option)
                offer(typed, *alias, option->help);
    }
}

/* A value that is described as "md|json|csv" or "[on|off]". */
static void offer_choices(const char *value, const char *typed) {
    char choices[128], *rest;
    snprintf(choices, sizeof choices, "%s", value);
    for (char *choice = strtok_r(choices, "[|]", &rest); choice; choice = strtok_r(NULL, "[|]", &rest))
        offer(typed, choice, "");
}

static void complete_argument(const cli_command *command, const char *previous, const char *typed) {
    const sluice_option *option = cli_find_option(command, previous);
    const char *value = option ? option->value : NULL;
    if (typed[0] == '-' || (!value && !command->most_operands))
        offer_flags(command, typed);
    else if (value && strchr(value, '|'))
        offer_choices(value, typed);
}

void cli_complete(int count, char **words) {
    const char *typed = words[count - 1];
    bool names_command = count == 1 || (count == 2 && !strcmp(words[0], "help"));
    for (size_t i = 0; cli_commands[i]; i++) {
        if (names_command)
            offer(typed, cli_commands[i]->name, cli_commands[i]->summary);
        else if (!strcmp(cli_commands[i]->name, words[0]))
            complete_argument(cli_commands[i], words[count - 2], typed);
    }
}
