/* Reading a JSON file of bounded size. */
#include "weights/json_file.h"

#include "base/file.h"
#include "base/json.h"

#include <string.h>

#define MAX_FILE_BYTES (256 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

json_t *json_file_read(const char *path, sluice_error *err) {
    buffer text = {0};
    json_t *value = NULL;
    if (file_read(path, MAX_FILE_BYTES, &text, err)) {
        size_t mark = strncmp(text.data, BYTE_ORDER_MARK, 3) ? 0 : 3;
        json_error_t why;
        /* model_max_length is often 1e30, written out as an integer. */
        value = sluice_json_load(text.data + mark, text.size - mark, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL,
                                 &why);
        if (json_lacked_memory(value, &why))
            FAIL_MEMORY(err);
        else if (!value)
            FAIL(err, "%s:%d: not valid JSON (%s); mend it or download it again", path, why.line, why.text);
    }
    buffer_free(&text);
    return value;
}
