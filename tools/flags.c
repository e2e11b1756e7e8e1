/* The command line: a command's own flags, the library's settings, and operands. */
#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const sluice_option cli_common_flags[] = {
    {.name = "config", .value = "FILE", .help = "read settings from this INI file; flags override it"},
    {.name = "verbose", .aliases = {"-v"}, .help = "log more"},
    {.name = "help", .aliases = {"-h"}, .help = "show this help"},
    {0},
};

static const sluice_option *own_flag(const cli_command *command, const char *name) {
    for (const sluice_option *option = command->flags; option && option->name; option++)
        if (!strcmp(option->name, name))
            return option;
    return NULL;
}

const sluice_option *cli_option_at(const cli_command *command, size_t index) {
    const sluice_option *option;
    for (option = command->flags; option && option->name; option++)
        if (!index--)
            return option;
    for (option = cli_common_flags; option->name; option++)
        if (!index--)
            return option;
    for (size_t i = 0; (option = sluice_option_at(i)); i++)
        if ((option->purpose & command->purposes) && !own_flag(command, option->name) && !index--)
            return option;
    return NULL;
}

const sluice_option *cli_find_option(const cli_command *command, const char *flag) {
    const sluice_option *option;
    for (size_t i = 0; (option = cli_option_at(command, i)); i++)
        if (sluice_option_has_flag(option, flag))
            break;
    return option;
}

static const char *nearer_flag(const char *typed, const char *best, const sluice_option *option) {
    for (const char *const *alias = option->aliases; *alias; alias++)
        best = sluice_nearer_name(typed, best, *alias);
    return sluice_nearer_name(typed, best, option->name);
}

static bool refuse_flag(const cli_command *command, const char *flag, sluice_error *err) {
    const sluice_option *option;
    for (size_t i = 0; (option = sluice_option_at(i)); i++)
        if (sluice_option_has_flag(option, flag))
            return CLI_FAIL(err, "%s means nothing to `sluice %s`; leave it out", flag, command->name);
    const char *advice = cli_llama_advice(flag), *nearest = NULL;
    if (advice)
        return CLI_FAIL(err, "sluice lacks llama.cpp's %s: %s", flag, advice);
    for (size_t i = 0; (option = cli_option_at(command, i)); i++)
        nearest = nearer_flag(flag, nearest, option);
    return CLI_FAIL(err, "`sluice %s` has no flag %.100s; the nearest is %s%s", command->name, flag,
                    nearest && nearest[0] == '-' ? "" : "--", nearest);
}

static bool is_flag(const char *word) {
    return word[0] == '-' && word[1];
}

/* Reads the flag at words[*at], and moves *at on if the next word is its value. */
static bool read_flag(cli_call *call, int count, char **words, int *at, sluice_error *err) {
    char *rest = words[*at];
    cli_flag given = {.flag = strsep(&rest, "=")};
    given.option = cli_find_option(call->command, given.flag);
    if (!given.option)
        return refuse_flag(call->command, given.flag, err);
    given.is_setting = given.option->purpose != 0;
    const char *wanted = given.option->value, *next = *at + 1 < count ? words[*at + 1] : NULL;
    bool is_optional = wanted && wanted[strlen(wanted) - 1] == ']' && wanted[0] == '[';
    if (rest && !wanted && !given.is_setting)
        return CLI_FAIL(err, "%s takes no value", given.flag);
    if (rest)
        given.value = rest;
    else if (!wanted || (is_optional && (!next || is_flag(next))))
        given.value = "on";
    else if (next)
        given.value = words[++*at];
    else
        return CLI_FAIL(err, "%s needs a value: %s %s", given.flag, given.flag, wanted);
    call->flags[call->flag_count++] = given;
    return true;
}

bool cli_parse(cli_call *call, int count, char **words, sluice_error *err) {
    call->flags = cli_allocate((size_t)count, sizeof *call->flags, err);
    call->operands = (const char **)cli_allocate((size_t)count, sizeof *call->operands, err);
    if (!call->flags || !call->operands)
        return false;
    bool flags_ended = false;
    for (int at = 0; at < count; at++) {
        if (flags_ended || !is_flag(words[at]))
            call->operands[call->operand_count++] = words[at];
        else if (!strcmp(words[at], "--"))
            flags_ended = true;
        else if (!read_flag(call, count, words, &at, err))
            return false;
    }
    return true;
}

int cli_configure(cli_call *call, sluice_error *err) {
    call->config = sluice_config_new(err);
    if (!call->config)
        return CLI_FAILURE;
    const cli_flag *end = call->flags + call->flag_count;
    for (const cli_flag *given = call->flags; given < end; given++)
        if (!strcmp(given->option->name, "config") && !sluice_config_read(call->config, given->value, err))
            return CLI_FAILURE;
    for (const cli_flag *given = call->flags; given < end; given++) {
        if (given->is_setting && !sluice_config_set(call->config, given->option->name, given->value, err)) {
            CLI_FAIL(err, "%s: %s", given->flag, err->message);
            return CLI_USAGE;
        }
    }
    return CLI_SUCCESS;
}

void cli_call_free(cli_call *call) {
    sluice_config_free(call->config);
    free((void *)call->operands);
    free(call->flags);
}

static const cli_flag *last_given(const cli_call *call, const char *name) {
    for (size_t i = call->flag_count; i--;)
        if (!strcmp(call->flags[i].option->name, name))
            return &call->flags[i];
    return NULL;
}

bool cli_given(const cli_call *call, const char *name) {
    return last_given(call, name);
}

const char *cli_value(const cli_call *call, const char *name) {
    const cli_flag *given = last_given(call, name);
    const sluice_option *option = own_flag(call->command, name);
    if (given)
        return given->value;
    return option ? option->initial : NULL;
}

bool cli_integer(const cli_call *call, const char *name, int64_t least, int64_t most, int64_t *number,
                 sluice_error *err) {
    const char *text = cli_value(call, name);
    if (!text)
        return true;
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || errno || value < least || value > most)
        return CLI_FAIL(err, "--%s: expected a whole number from %" PRId64 " to %" PRId64 ", not '%.100s'",
                        name, least, most, text);
    *number = value;
    return true;
}

int cli_choice(const cli_call *call, const char *name, sluice_error *err) {
    const sluice_option *option = own_flag(call->command, name);
    const char *text = cli_value(call, name), *choice = option && text ? option->value : "";
    for (int place = 0; *choice; place++) {
        size_t length = strcspn(choice, "|");
        if (length == strlen(text) && !strncasecmp(choice, text, length))
            return place;
        choice += length + (choice[length] == '|');
    }
    CLI_FAIL(err, "--%s: expected %s, not '%.100s'", name, option ? option->value : "", text ? text : "");
    return -1;
}

bool cli_set_number(sluice_config *config, const char *name, int64_t number, sluice_error *err) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    return sluice_config_set(config, name, text, err);
}

int32_t cli_setting_number(const sluice_config *config, const char *name) {
    return (int32_t)strtol(sluice_config_get(config, name), NULL, 10);
}
