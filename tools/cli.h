/* What the commands share: their description, their parsed command line, and the terminal.
 *
 * A command is one file that defines a cli_command, plus its name in COMMANDS below. Its own flags are listed
 * in that file; settings of the library come from the option table, chosen by `purposes`. */
#ifndef SLUICE_TOOLS_CLI_H
#define SLUICE_TOOLS_CLI_H

#include "sluice.h"

#include <jansson.h>

/* X(name) stands for `const cli_command name_command`. --help lists them in this order. */
/* clang-format off */
#define COMMANDS(X) \
    X(run) \
    X(serve) \
    X(bench) \
    X(plan) \
    X(devices) \
    X(perplexity) \
    X(tokenize) \
    X(convert) \
    X(synth) \
    X(check_backend) \
    /* end */
/* clang-format on */

#define CLI_PRINTF(string, first) __attribute__((format(printf, string, first)))

enum { CLI_SUCCESS = 0, CLI_FAILURE = 1, CLI_USAGE = 2 };

/* Everything that running a model takes. */
#define CLI_ENGINE_PURPOSES (SLUICE_FOR_MODEL | SLUICE_FOR_THREADS | SLUICE_FOR_DEVICES | SLUICE_FOR_ENGINE)

typedef struct cli_call cli_call;

typedef struct {
    const char *name;
    const char *summary;  /* one line for --help */
    const char *operands; /* "SOURCE OUT.gguf", for --help; NULL if there are none */
    size_t least_operands, most_operands;
    /* Its own flags, ending with {0}, or NULL. They need .name and .help, and may have .aliases, .value and
     * .initial. One hides a setting that is spelt the same. */
    const sluice_option *flags;
    unsigned purposes; /* the settings that it takes: SLUICE_FOR_... bits */
    /* Returns the exit status. Unless that is CLI_SUCCESS, main prints `err`. */
    int (*run)(const cli_call *call, sluice_error *err);
} cli_command;

#define DECLARE_COMMAND(name) extern const cli_command name##_command;
COMMANDS(DECLARE_COMMAND)
extern const cli_command *const cli_commands[]; /* ending with NULL */

typedef struct {
    const sluice_option *option;
    const char *flag; /* as typed */
    const char *value;
    bool is_setting;
} cli_flag;

struct cli_call {
    const cli_command *command;
    sluice_config *config; /* the --config file, with the flags on top */
    const char **operands;
    size_t operand_count;
    cli_flag *flags; /* all that were given, in order */
    size_t flag_count;
};

/* flags.c: the command line. `name` is that of one of the command's own flags. */

/* Those that every command has, ending with {0}. */
extern const sluice_option cli_common_flags[];
/* Splits the words after the command's name into flags and operands. */
bool cli_parse(cli_call *call, int count, char **words, sluice_error *err);
/* Makes call->config, and returns an exit status. */
int cli_configure(cli_call *call, sluice_error *err);
void cli_call_free(cli_call *call);
/* All that a command takes, in turn: its own flags, the common ones, then settings. NULL after the last. */
const sluice_option *cli_option_at(const cli_command *command, size_t index);
/* The first of those that `flag`, dashes included, spells; or NULL. */
const sluice_option *cli_find_option(const cli_command *command, const char *flag);
bool cli_given(const cli_call *call, const char *name);
/* The last value given, or else the flag's .initial, which may be NULL. */
const char *cli_value(const cli_call *call, const char *name);
/* Leaves *number alone if the flag has no value. A failure is wrong usage. */
bool cli_integer(const cli_call *call, const char *name, int64_t least, int64_t most, int64_t *number,
                 sluice_error *err);
/* The value's place among the flag's choices, which its .value lists as "md|json|csv". -1 is wrong usage. */
int cli_choice(const cli_call *call, const char *name, sluice_error *err);
bool cli_set_number(sluice_config *config, const char *name, int64_t number, sluice_error *err);
/* A whole-number setting, with 0 for "auto". */
int32_t cli_setting_number(const sluice_config *config, const char *name);

/* help.c */

void cli_print_help(const cli_command *command);
/* The title of the settings that have this SLUICE_FOR_... bit. */
const char *cli_heading(unsigned purpose);

/* manual.c: `sluice --manual` prints the sections of the man page that list commands and flags. */

void cli_print_manual(void);

/* complete.c: `sluice --complete WORD...` prints what the last word could become, for a shell. */

void cli_complete(int count, char **words);

/* llama_flags.c */

/* What to do instead of a flag of llama.cpp's that sluice lacks, or NULL. */
const char *cli_llama_advice(const char *flag);

/* console.c: errors and logs go to standard error, results to standard output. */

void cli_observe(bool verbose);
void cli_log_only_warnings(void);
void cli_set_error(sluice_error *err, const char *format, ...) CLI_PRINTF(2, 3);
/* Evaluates to false, for `return CLI_FAIL(err, ...)`. */
#define CLI_FAIL(err, ...) (cli_set_error(err, __VA_ARGS__), cli_failed())
static inline bool cli_failed(void) {
    return false;
}
static inline int cli_status(bool ok) {
    return ok ? CLI_SUCCESS : CLI_FAILURE;
}
/* calloc that sets the error. */
void *cli_allocate(size_t count, size_t size, sluice_error *err) __attribute__((malloc));
/* One line, "sluice: TEXT". */
void cli_log(const char *format, ...) CLI_PRINTF(1, 2);
/* Text from files and arguments must not steer the terminal or split the line. */
void cli_blank_controls(char *text);
/* Fails if anything printed so far could not be written. main calls it last, so printf needs no checks. */
bool cli_flush(sluice_error *err);
bool cli_print_json(const json_t *value, sluice_error *err);
double cli_seconds(void);

typedef struct {
    char text[24];
} cli_label;
/* "17.28 GiB" */
cli_label cli_bytes(double bytes);
/* "30.53 B" */
cli_label cli_parameters(double count);

/* progress.c */

/* As sluice_observer's progress. */
void cli_progress(const char *job, const char *unit, uint64_t done, uint64_t total);
void cli_clear_progress(void);

/* input.c */

/* Reads a file, or standard input if `path` is NULL, less any UTF-8 byte-order mark. A NUL follows the bytes.
 * The caller frees them. */
char *cli_read_text(const char *path, size_t *length, sluice_error *err);
/* Parses and releases what a sluice_..._report call returned, passing on its failure. */
json_t *cli_parse_report(char *report, sluice_error *err);
/* An object's member, or 0 or "" if it has none of that type. */
double cli_number(const json_t *object, const char *key);
const char *cli_text(const json_t *object, const char *key);

#endif
