/* Samples again and again from one row of float logits, and prints the tokens.
 * Usage: probe-sampler LOGITS_FILE HISTORY_FILE DRAWS [SETTING VALUE]... */
#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>

static bool sample(const sluice_config *config, const buffer *logits, const buffer *history, long draws,
                   sluice_error *err) {
    sluice_sampler *sampler = sluice_sampler_new(config, (int32_t)(logits->size / sizeof(float)), err);
    bool ok = sampler;
    for (int32_t token; ok && draws--;) {
        ok = sluice_sample(sampler, (const float *)logits->data, (const int32_t *)history->data,
                           history->size / sizeof token, &token, err);
        if (ok)
            printf("%d\n", token);
    }
    sluice_sampler_free(sampler);
    return ok;
}

int main(int argc, char **argv) {
    sluice_error err = {"too few arguments"};
    buffer logits = {0}, history = {0};
    sluice_config *config = argc >= 4 ? sluice_config_new(&err) : NULL;
    bool ok = config && file_read(argv[1], GIB, &logits, &err) && file_read(argv[2], GIB, &history, &err);
    for (int i = 4; ok && i + 1 < argc; i += 2)
        ok = sluice_config_set(config, argv[i], argv[i + 1], &err);
    ok = ok && sample(config, &logits, &history, strtol(argv[3], NULL, 10), &err);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    buffer_free(&logits);
    buffer_free(&history);
    sluice_config_free(config);
    return !ok;
}
