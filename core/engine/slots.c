#include "engine/slots.h"
#include <stdlib.h>
bool slots_init(slots *s, sluice_engine *engine, const sluice_model *model, const sluice_config *config,
                sluice_error *err) {
    (void)config;
    const sluice_engine_info *info = sluice_engine_describe(engine);
    *s = (slots){.engine = engine,
                 .each = allocate((size_t)info->sequences, sizeof *s->each, err),
                 .context = info->context,
                 .is_recurrent = model_has_state(model, STATE_RECURRENT)};
    bool ok = s->each;
    while (ok && s->count < info->sequences)
        ok = transcript_init(&s->each[s->count++].text, s->context, err);
    return ok;
}
void slots_free(slots *s) {
    for (int32_t i = 0; i < s->count; i++)
        transcript_free(&s->each[i].text);
    free(s->each);
}
static void cut(slots *s, int32_t index, int32_t length) {
    transcript_cut(&s->each[index].text, sluice_engine_truncate(s->engine, index, length));
}
int32_t slots_take(slots *s, transcript *text, int32_t most, int32_t lasting, reuse *found) {
    int32_t best = NO_SLOT, shared = 0;
    for (int32_t i = 0; i < s->count; i++) {
        slot *at = &s->each[i];
        int32_t here = transcript_shared(&at->text, text);
        here = here >= at->lasting ? here : 0;
        if (!at->is_busy &&
            (best == NO_SLOT || here > shared || (here == shared && at->turn < s->each[best].turn))) {
            best = i;
            shared = here;
        }
    }
    slot *at = &s->each[best];
    *found = (reuse){.shared = shared, .continues = shared && shared == at->text.count};
    cut(s, best, MIN(shared, MIN(most, text->count - 1)));
    found->length = at->text.count;
    at->is_busy = true;
    at->lasting = lasting;
    at->turn = ++s->turns;
    return best;
}
bool slots_restore(slots *s, int32_t index, transcript *text, int32_t *most) {
    (void)s, (void)index, (void)text, (void)most;
    return true;
}
void slots_release(slots *s, int32_t index) {
    s->each[index].is_busy = false;
}
void slots_clear(slots *s, int32_t index) {
    cut(s, index, 0);
}
void slots_make_room(slots *s, int32_t tokens) {
    for (int32_t i = 0; i < s->count; i++)
        tokens += sluice_engine_length(s->engine, i);
    for (int32_t i = 0; i < s->count && tokens > s->context; i++)
        if (!s->each[i].is_busy) {
            tokens -= s->each[i].text.count;
            cut(s, i, 0);
        }
}
void slots_note_pass(slots *s, int32_t index, const transcript *text, int32_t count, const int32_t *marks,
                     int32_t mark_count) {
    transcript *held = &s->each[index].text;
    transcript_append(held, text->tokens + held->count, count);
    for (int32_t i = 0; i < mark_count; i++)
        if (marks[i] == held->count)
            sluice_engine_snapshot(s->engine, index);
}
void slots_abandon_pass(slots *s, int32_t index) {
    cut(s, index, s->each[index].text.count);
}
bool slots_have_unsaved(const slots *s) {
    (void)s;
    return false;
}
bool slots_save_some(slots *s) {
    (void)s;
    return false;
}
void slots_save_all(slots *s, double deadline) {
    (void)s, (void)deadline;
}
