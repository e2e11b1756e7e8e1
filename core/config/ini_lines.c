/* inih behind a line reader of ours.
 *
 * inih cuts long lines and section names, takes indented keys for continuations and keeps comments after "#".
 * So it judges a short, tidy outline of each line, and the names and values come from the whole line. */
#include "config/ini_lines.h"

#include "base/file.h"
#include "config/words.h"

#include <ini.h>
#include <stdio.h>
#include <string.h>

enum { OUTLINE_BYTES = 32 };

typedef struct {
    char *rest; /* NULL after the last line */
    char *text; /* the present line */
    int line;
    bool awaits_pair; /* inih has not yet called back for a line that should hold a key */
    bool failed;
    ini_visitor *visit;
    void *user;
    sluice_error *err;
} line_reader;

static bool is_gap(char c) {
    return !c || c == ' ' || c == '\t';
}

/* A mark with text tight on both sides is part of that text, as in "model#2.gguf". */
size_t ini_uncommented_length(const char *text) {
    const char *c = text;
    for (; *c; c++) {
        bool starts_word = c == text || is_gap(c[-1]) || strchr("=:{[,]", c[-1]);
        if ((*c == ';' || *c == '#') && (c == text || is_gap(c[-1]) || is_gap(c[1]) || strchr("]\"'", c[-1])))
            break;
        const char *closing = starts_word && (*c == '"' || *c == '\'') ? strchr(c + 1, *c) : NULL;
        if (closing)
            c = closing;
    }
    return (size_t)(c - text);
}

/* Text copied from a web page has no-break spaces. From the first quote on they are taken as meant. */
static void plain_spaces(char *line) {
    char *to = line;
    for (; *line && *line != '"' && *line != '\''; line++) {
        bool is_no_break = !strncmp(line, NO_BREAK_SPACE, 2);
        *to++ = is_no_break ? ' ' : *line;
        line += is_no_break;
    }
    memmove(to, line, strlen(line) + 1);
}

static char *take_line(char **rest) {
    char *line = *rest, *end = line + strcspn(line, "\r\n");
    *rest = *end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : NULL;
    *end = '\0';
    plain_spaces(line);
    line = trim(line);
    line[ini_uncommented_length(line)] = '\0';
    return trim(line);
}

static bool unquote(char **value, sluice_error *err) {
    char *text = *value;
    size_t length = strlen(text);
    if (text[0] != '"' && text[0] != '\'')
        return true;
    if (length < 2 || text[length - 1] != text[0])
        return FAIL(err, "the value starts with %c and must end with one", text[0]);
    text[length - 1] = '\0';
    *value = text + 1;
    return true;
}

/* inih reports no header, so an empty section would otherwise go unchecked. */
static bool visit_header(line_reader *r) {
    char *closing = strchr(r->text, ']');
    if (!closing || closing[1])
        return FAIL(r->err, "expected [section] on a line of its own, not '%.100s'", r->text);
    *closing = '\0';
    return r->visit(r->user, r->line, trim(r->text + 1), NULL, r->err);
}

static char *next_outline(char *outline, int room, void *stream) {
    line_reader *r = stream;
    if (r->awaits_pair)
        r->failed = !FAIL(r->err, "expected KEY = VALUE or [section], not '%.100s'", r->text);
    if (r->failed || !r->rest)
        return NULL;
    r->text = take_line(&r->rest);
    r->line++;
    size_t name_length = strcspn(r->text, "=:]");
    snprintf(outline, (size_t)room, "%.*s%.1s", (int)MIN(name_length, OUTLINE_BYTES), r->text,
             r->text + name_length);
    if (r->text[0] == '[')
        r->failed = !visit_header(r);
    else
        r->awaits_pair = r->text[0];
    return r->failed ? NULL : outline;
}

static int on_pair(void *user, const char *section, const char *name, const char *empty) {
    (void)section, (void)empty;
    line_reader *r = user;
    /* After a form feed or a vertical tab, inih takes any line for the rest of the last value. */
    if (!*name || !strpbrk(r->text, "=:"))
        return 0;
    char *value = r->text, *key = trim(strsep(&value, "=:"));
    value = trim(value);
    r->awaits_pair = false;
    r->failed = !unquote(&value, r->err) || !r->visit(r->user, r->line, key, value, r->err);
    return !r->failed;
}

bool ini_visit(const char *path, ini_visitor *visit, void *user, sluice_error *err) {
    buffer file = {0};
    bool ok = file_read(path, MIB, &file, err);
    if (ok && strlen(file.data) < file.size)
        ok = FAIL(err, "%s:1: this is not UTF-8 text; if it is UTF-16, save it as UTF-8", path);
    if (ok) {
        line_reader r = {.rest = file.data, .visit = visit, .user = user, .err = err};
        if (!strncmp(r.rest, "\xef\xbb\xbf", 3))
            r.rest += 3;
        int result = ini_parse_stream(next_outline, &r, on_pair, &r);
        if (r.failed)
            ok = FAIL_WITHIN(err, "%s:%d", path, r.line);
        else if (result)
            ok = FAIL(err, "%s:%d: cannot parse this line", path, result);
    }
    buffer_free(&file);
    return ok;
}
