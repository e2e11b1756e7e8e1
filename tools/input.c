/* What commands read: text files, standard input and the library's reports. */
#include "cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

enum { MAX_TEXT_MIB = 512 /* as much as can be tokenized */ };

static bool copy_stream(FILE *from, const char *name, FILE *to, sluice_error *err) {
    char piece[65536];
    struct stat status;
    size_t announced = fstat(fileno(from), &status) ? 0 : (size_t)status.st_size;
    for (size_t total = 0; !feof(from);) {
        size_t got = fread(piece, 1, sizeof piece, from);
        if (ferror(from))
            return CLI_FAIL(err, "cannot read %s: %s", name, strerror(errno));
        if (!total && got >= 2 && (!memcmp(piece, "\xff\xfe", 2) || !memcmp(piece, "\xfe\xff", 2)))
            return CLI_FAIL(err, "%s is UTF-16 text; save it as UTF-8", name);
        size_t mark = !total && got >= 3 && !memcmp(piece, "\xef\xbb\xbf", 3) ? 3 : 0;
        total += got;
        if (MAX(total, announced) > (size_t)MAX_TEXT_MIB << 20)
            return CLI_FAIL(err, "%s is longer than the limit of %d MiB", name, MAX_TEXT_MIB);
        if (fwrite(piece + mark, 1, got - mark, to) < got - mark)
            return CLI_FAIL(err, "out of memory");
    }
    return true;
}

char *cli_read_text(const char *path, size_t *length, sluice_error *err) {
    FILE *file = path ? fopen(path, "rbe") : stdin;
    if (!file) {
        CLI_FAIL(err, "cannot open %s: %s", path, strerror(errno));
        return NULL;
    }
    char *text = NULL;
    FILE *copy = open_memstream(&text, length);
    bool ok = copy && copy_stream(file, path ? path : "standard input", copy, err);
    if (!copy || fclose(copy) || !text)
        ok = CLI_FAIL(err, "out of memory");
    if (path)
        fclose(file);
    if (ok)
        return text;
    free(text);
    return NULL;
}

json_t *cli_parse_report(char *report, sluice_error *err) {
    if (!report)
        return NULL;
    json_error_t fault;
    json_t *json = json_loads(report, 0, &fault);
    if (!json)
        CLI_FAIL(err, "cannot read the library's report: %s", fault.text);
    sluice_free(report);
    return json;
}

double cli_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

const char *cli_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
