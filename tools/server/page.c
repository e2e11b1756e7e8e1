/* The page: the files of page/, which the assembler copies into the executable as they are. */
#include "routes.h"

#include <string.h>

#define SCRIPT "text/javascript; charset=utf-8"

/* clang-format off */
#define FILES(X) \
    X(index, html, "text/html; charset=utf-8") \
    X(style, css, "text/css; charset=utf-8") \
    X(icon, svg, "image/svg+xml") \
    X(main, js, SCRIPT) \
    X(api, js, SCRIPT) \
    X(view, js, SCRIPT) \
    X(chat, js, SCRIPT) \
    X(message, js, SCRIPT) \
    X(live, js, SCRIPT) \
    X(placement, js, SCRIPT) \
    /* end */

#define EMBED(name, ending, type) \
    __asm__(".pushsection .rodata\n" \
            "page_" #name ": .incbin \"" PAGE_FOLDER "/" #name "." #ending "\"\n" \
            ".byte 0\n" \
            ".popsection"); \
    extern const char page_##name[] __attribute__((visibility("hidden")));
/* clang-format on */
FILES(EMBED)

typedef struct {
    const char *path, *type, *text;
} page_file;

#define LIST(name, ending, type) {"/page/" #name "." #ending, type, page_##name},
static const page_file files[] = {FILES(LIST)};

/* The first is served at / alone, since it names the others by relative paths. */
static const page_file *find_file(const char *path) {
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        if (!strcmp(path, i ? files[i].path : "/"))
            return &files[i];
    return NULL;
}

bool is_page_file(const char *path) {
    return find_file(path);
}

void handle_page(exchange *x) {
    const page_file *file = find_file(x->path);
    x->content_type = file->type;
    send_text(x, file->text);
}
