/* Prints the option table as the Markdown rows of docs/options.md. */
#include "sluice.h"

#include <stdio.h>

static void print_escaped(const char *text) {
    for (; *text; text++)
        printf("%s%c", *text == '|' ? "\\" : "", *text);
}

int main(void) {
    const sluice_option *option;
    for (size_t i = 0; (option = sluice_option_at(i)); i++) {
        printf("| `--%s%s", option->name, option->value ? " " : "");
        print_escaped(option->value ? option->value : "");
        printf("`");
        for (const char *const *alias = option->aliases; *alias; alias++)
            printf(" `%s`", *alias);
        if (option->section)
            printf(" | `[%s]`", option->section);
        else
            printf(" | flag only");
        printf(" | %s | %s |\n", option->initial ? option->initial : "", option->help);
    }
    return fflush(stdout) != 0;
}
