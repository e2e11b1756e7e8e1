/* The man page's lists of commands and settings, in roff. packaging/sluice.1.in has the rest of the page. */
#include "cli.h"

#include <stdio.h>

/* Characters that roff would obey or prettify come out as typed. */
static void print_text(const char *text) {
    fputs("\\&", stdout);
    for (; *text; text++) {
        if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '`')
            fputs("\\(ga", stdout);
        else
            putchar(*text);
    }
}

static void print_between(const char *before, const char *text, const char *after) {
    if (!text)
        return;
    fputs(before, stdout);
    print_text(text);
    fputs(after, stdout);
}

static void print_option(const sluice_option *option) {
    puts(".TP");
    for (const char *const *alias = option->aliases; *alias; alias++)
        print_between("\\fB", *alias, "\\fR, ");
    print_between("\\fB\\-\\-", option->name, "\\fR");
    print_between(" \\fI", option->value, "\\fR");
    print_between("\n", option->help, "\n");
    print_between("(default: ", option->initial, ")\n");
    print_between("(INI: [", option->section, "])\n");
}

static void print_options(const sluice_option *options) {
    for (; options && options->name; options++)
        print_option(options);
}

static void print_command(const cli_command *command) {
    print_between(".SS sluice ", command->name, "");
    print_between(" ", command->operands, "");
    print_between("\n", command->summary, ".\n");
    print_options(command->flags);
}

static void print_takers(unsigned purpose) {
    const char *before = "For \\fB";
    for (size_t i = 0; cli_commands[i]; i++) {
        if (cli_commands[i]->purposes & purpose) {
            print_between(before, cli_commands[i]->name, "\\fR");
            before = ",\n\\fB";
        }
    }
    puts(":");
}

static void print_settings(void) {
    const sluice_option *option;
    unsigned purpose = 0;
    for (size_t i = 0; (option = sluice_option_at(i)); i++) {
        if (option->purpose != purpose) {
            if (purpose && cli_heading(purpose) == cli_heading(option->purpose))
                puts(".PP");
            else
                print_between(".SS ", cli_heading(option->purpose), "\n");
            purpose = option->purpose;
            print_takers(purpose);
        }
        print_option(option);
    }
}

void cli_print_manual(void) {
    puts(".SH COMMANDS");
    for (size_t i = 0; cli_commands[i]; i++)
        print_command(cli_commands[i]);
    puts(".SH OPTIONS\nEvery command takes these:");
    print_options(cli_common_flags);
    print_settings();
}
