#include "base/report.h"

void report_append(json_t **array, json_t *item) {
    if (json_array_append_new(*array, item)) {
        json_decref(*array);
        *array = NULL;
    }
}

char *report_text(json_t *report, sluice_error *err) {
    char *text = json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    json_decref(report);
    if (!text)
        FAIL(err, "cannot make the report: out of memory, or a name in it is not UTF-8");
    return text;
}
