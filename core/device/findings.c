/* JSON reports, with jansson. */
#include "device/findings.h"

#include <stdlib.h>
#include <string.h>

json_t *findings_text(const char *text) {
    json_t *string = text ? json_string(text) : json_null();
    char *plain = text && !string ? strdup(text) : NULL;
    if (!plain)
        return string;
    for (char *c = plain; *c; c++)
        if ((unsigned char)*c > 0x7f)
            *c = '?';
    string = json_string(plain);
    free(plain);
    return string;
}

bool findings_append(json_t *array, json_t *item, sluice_error *err) {
    return !json_array_append_new(array, item) || FAIL_MEMORY(err);
}

char *findings_finish(json_t *report, sluice_error *err) {
    char *text = report ? json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) : NULL;
    json_decref(report);
    if (!text)
        FAIL_MEMORY(err);
    return text;
}
