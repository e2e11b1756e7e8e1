#include "base/report.h"

#include "base/json.h"

#include <stdlib.h>
#include <string.h>

json_t *report_string(const char *text) {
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

void report_append(json_t **array, json_t *item) {
    if (json_array_append_new(*array, item)) {
        json_decref(*array);
        *array = NULL;
    }
}

char *report_text(json_t *report, sluice_error *err) {
    buffer text = {0};
    if (!json_append(&text, report, JSON_INDENT(2) | JSON_REAL_PRECISION(6), err))
        buffer_free(&text);
    json_decref(report);
    return text.data;
}
