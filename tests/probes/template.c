/* Renders chat templates for the tests.
 *
 *   probe-template                  reads lines of {"template", "request", "defaults"} and answers each with
 * a line of {"text", "literal", "memory", "seconds"} or {"error"} probe-template NAME VALUE ...   with those
 * settings, prints the tokens of the request on standard input */
#include "base/file.h"
#include "text/jinja/jinja.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static json_t *describe(const jinja_output *out, clock_t ticks) {
    json_t *ranges = json_array();
    for (size_t i = 0; i < out->literal_count; i++)
        json_array_append_new(
            ranges, json_pack("[II]", (json_int_t)out->literal[i].begin, (json_int_t)out->literal[i].end));
    return json_pack("{s:s%, s:o, s:I, s:f}", "text", out->text, out->length, "literal", ranges, "memory",
                     (json_int_t)out->memory.bytes, "seconds", (double)ticks / CLOCKS_PER_SEC);
}

static json_t *answer(const json_t *job) {
    sluice_error err;
    const json_t *source = json_object_get(job, "template");
    jinja_template *compiled = jinja_compile(json_string_value(source), json_string_length(source), &err);
    jinja_output out = {0};
    clock_t start = clock();
    bool ok = compiled && jinja_render(compiled, json_object_get(job, "defaults"),
                                       json_object_get(job, "request"), &out, &err);
    json_t *result = ok ? describe(&out, clock() - start) : json_pack("{s:s}", "error", err.message);
    arena_free(&out.memory);
    jinja_free(compiled);
    return result;
}

static bool answer_lines(sluice_error *err) {
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;
    while (ok && getline(&line, &capacity, stdin) > 0) {
        json_t *job = json_loads(line, JSON_ALLOW_NUL, NULL), *result = job ? answer(job) : NULL;
        ok = result && !json_dumpf(result, stdout, 0) && putchar('\n') != EOF;
        json_decref(result);
        json_decref(job);
    }
    free(line);
    return ok || FAIL(err, "a job or its answer is not JSON");
}

static bool print_prompt(char **settings, sluice_error *err) {
    sluice_config *config = sluice_config_new(err);
    bool ok = config;
    for (; ok && settings[0] && settings[1]; settings += 2)
        ok = sluice_config_set(config, settings[0], settings[1], err);
    sluice_vocab *vocab = ok ? sluice_vocab_open(config, err) : NULL;
    sluice_chat *chat = vocab ? sluice_chat_new(vocab, config, err) : NULL;
    buffer request = {0};
    int32_t *tokens = NULL;
    size_t count = 0;
    ok = chat && file_read("/dev/stdin", GIB, &request, err) &&
         sluice_chat_prompt(chat, request.data, request.size, &tokens, &count, err);
    for (size_t i = 0; ok && i < count; i++)
        printf("%d\n", tokens[i]);
    sluice_free(tokens);
    buffer_free(&request);
    sluice_chat_free(chat);
    sluice_vocab_close(vocab);
    sluice_config_free(config);
    return ok;
}

int main(int argc, char **argv) {
    sluice_error err;
    if (argc > 1 ? print_prompt(argv + 1, &err) : answer_lines(&err))
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
