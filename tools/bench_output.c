/* bench's table, JSON and CSV. */
#include "bench_output.h"

#include "bench_profile.h"

#include <string.h>

static void print_table_head(const bench_output *out) {
    printf("| model                          |       size |     params | backend            | threads |%s"
           "            test |                  t/s |\n"
           "| ------------------------------ | ---------: | ---------: | ------------------ | ------: |%s"
           " --------------: | -------------------: |\n",
           out->shows_chunk ? " n_ubatch |" : "", out->shows_chunk ? " -------: |" : "");
}

static void print_table_row(const bench_output *out, const json_t *result) {
    double prompt = cli_number(result, "n_prompt"), depth = cli_number(result, "n_depth");
    char test[64];
    int length =
        snprintf(test, sizeof test, "%s%.0f", prompt > 0 ? "pp" : "tg", prompt + cli_number(result, "n_gen"));
    if (depth > 0)
        snprintf(test + length, sizeof test - (size_t)length, " @ d%.0f", depth);
    printf("| %-30s | %10s | %10s | %-18s | %7.0f |", cli_text(result, "model_type"),
           cli_bytes(cli_number(result, "model_size")).text,
           cli_parameters(cli_number(result, "model_n_params")).text, cli_text(result, "backends"),
           cli_number(result, "n_threads"));
    if (out->shows_chunk)
        printf(" %8.0f |", cli_number(result, "n_ubatch"));
    char rate[64];
    snprintf(rate, sizeof rate, "%.2f ± %.2f", cli_number(result, "avg_ts"), cli_number(result, "stddev_ts"));
    printf(" %15s | %21s |\n", test, rate); /* ± takes two bytes */
}

static void print_csv_value(const json_t *value) {
    putchar('"');
    for (const char *c = json_string_value(value); c && *c; c++)
        printf("%s%c", *c == '"' ? "\"" : "", *c);
    if (json_is_real(value))
        printf("%f", json_real_value(value));
    else if (!json_is_string(value))
        printf("%" JSON_INTEGER_FORMAT, json_integer_value(value) + json_is_true(value));
    putchar('"');
}

static void print_csv_line(json_t *result, bool is_head) {
    const char *key, *separator = "";
    json_t *value;
    json_object_foreach(result, key, value) {
        if (json_is_array(value) || json_is_object(value))
            continue;
        printf("%s%s", separator, is_head ? key : "");
        if (!is_head)
            print_csv_value(value);
        separator = ",";
    }
    putchar('\n');
}

bool bench_print(bench_output *out, json_t *result, sluice_error *err) {
    const json_t *profile = json_object_get(result, "profile");
    bool is_first = !out->printed++;
    cli_clear_progress();
    if (out->format == BENCH_JSON) {
        fputs(is_first ? "[\n" : ",\n", stdout);
        return cli_print_json(result, err);
    }
    if (out->format == BENCH_CSV) {
        if (is_first)
            print_csv_line(result, true);
        print_csv_line(result, false);
    } else {
        if (is_first || profile)
            print_table_head(out);
        print_table_row(out, result);
    }
    double seconds =
        cli_number(result, "avg_ns") / 1e9 * (double)json_array_size(json_object_get(result, "samples_ns"));
    if (profile)
        profile_print(out->format == BENCH_CSV ? stderr : stdout, profile, seconds);
    return cli_flush(err);
}

void bench_finish(const bench_output *out) {
    if (out->format == BENCH_JSON && out->printed)
        puts("]");
}
