/* The texts of a reply's parts, as JSON. */
#include "generation.h"

#include <stdlib.h>

json_t *part_text(const part *p) {
    return json_stringn(p->text.data ? p->text.data : "", p->text.length);
}

json_t *joined_parts(generation *g, sluice_piece_kind kind) {
    part all = {0};
    for (size_t i = 0; i < g->part_count; i++)
        if (part_at(g, i)->kind == kind)
            add_bytes(g->x, &all.text, part_at(g, i)->text.data, part_at(g, i)->text.length);
    json_t *text = part_text(&all);
    had_memory(g->x, text);
    free(all.text.data);
    return text;
}

json_t *parse_arguments(generation *g, const part *p) {
    /* What the model wrote must not fail the request, so any refusal goes to a stand-in. */
    exchange aside = {0};
    bytes copy = {0};
    json_t *arguments =
        add_bytes(g->x, &copy, p->text.data, p->text.length) ? parse_json_object(&aside, &copy) : NULL;
    had_memory(g->x, !aside.lacked_memory);
    free(copy.data);
    return arguments;
}
