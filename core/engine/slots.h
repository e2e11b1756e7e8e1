/* A service's slots: the engine's sequences, each with the text that it holds. A slot that no job has keeps
 * its conversation until the room is needed; the archive has it after that. */
#ifndef SLUICE_ENGINE_SLOTS_H
#define SLUICE_ENGINE_SLOTS_H

#include "state/archive.h"

enum { NO_SLOT = -1, MOST_STOPS = 32 };

typedef struct {
    transcript text; /* what the engine has finished reading */
    bool is_busy;
    int32_t lasting;              /* a prompt that shares this much continues the conversation */
    uint64_t turn;                /* of the job that took it last */
    int64_t stamp, earlier_stamp; /* of that job's records, and of the turn that it continued */
    int32_t trusted;              /* as in archive_user */
    int32_t saved;                /* tokens, in whole pages, that have gone to the archive */
    /* While state is being copied in, a page at a time so that streams keep their turns: */
    int32_t target; /* 0 otherwise */
    bool has_checkpoint;
    int32_t source, source_length; /* a slot that holds so much of it; the archive has the rest */
} slot;

typedef struct {
    sluice_engine *engine;
    sequences *sequences;
    archive archive;
    slot *each;
    int32_t count, context;
    bool needs_snapshots, is_recurrent;
    uint64_t turns;
    int64_t last_stamp;
    /* Of the background pass. */
    pass_stop stops[MOST_STOPS];
    size_t stop_count;
    int32_t stopping; /* its slot */
} slots;

/* Call slots_free even after a failure. */
bool slots_init(slots *s, sluice_engine *engine, const sluice_model *model, const sluice_config *config,
                sluice_error *err);
void slots_free(slots *s);

typedef struct {
    int32_t length; /* of the beginning that need not be computed */
    int32_t shared; /* with the nearest text in a slot */
    bool continues; /* all of that text */
} reuse;

/* Gives a slot for a text, which reuses `most` tokens at most. One must be idle, and the busy ones must leave
 * room for the text. */
int32_t slots_take(slots *s, transcript *text, int32_t most, int32_t lasting, reuse *found);
/* The tokens whose state is yet to be copied in. */
static inline int32_t slots_left_to_restore(const slots *s, int32_t index) {
    const slot *at = &s->each[index];
    return at->target ? MAX(at->target - at->text.count, 1) : 0;
}
/* Copies in the next piece. If that is missing or damaged, lowers *most to before it; release the slot then.
 */
bool slots_restore(slots *s, int32_t index, transcript *text, int32_t *most);
void slots_release(slots *s, int32_t index);
void slots_clear(slots *s, int32_t index);

/* Evicts idle conversations until the KV cache has room for so many more tokens. */
void slots_make_room(slots *s, int32_t tokens);
/* Readies the background pass that is about to read a slot's next `count` tokens to keep a recurrent state at
 * the marks among them. Returns how many it can read, which is fewer if there is no memory for some mark. */
int32_t slots_plan_stops(slots *s, int32_t index, int32_t count, const int32_t *marks, int32_t mark_count);
/* Must follow a pass that read the text's next `count` tokens. Keeps the state at any `marks` among them. */
void slots_note_pass(slots *s, int32_t index, const transcript *text, int32_t count, const int32_t *marks,
                     int32_t mark_count);
void slots_abandon_pass(slots *s, int32_t index);

bool slots_have_unsaved(const slots *s);
/* Sends a page on its way to the store. False if there is none, or the disk is behind. */
bool slots_save_some(slots *s);
void slots_save_all(slots *s, double deadline);

#endif
