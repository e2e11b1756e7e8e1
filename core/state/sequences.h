/* What the engine remembers of its sequences: their lengths, their pages, and the snapshots that let windows
 * and recurrent states go back. */
#ifndef SLUICE_STATE_SEQUENCES_H
#define SLUICE_STATE_SEQUENCES_H

#include "state/kv_pages.h"
#include "state/parts.h"

typedef struct {
    int32_t length;
    int32_t snapshots[SLUICE_SNAPSHOTS]; /* the length at each; 0 where unused */
    int32_t mark;                        /* that of the one that the next replaces; 0 if there is none */
} sequence_state;

typedef struct {
    sequence_state *each;
    int32_t count;
    int32_t held; /* tokens, over all sequences */
    kv_pages caches[CACHE_KINDS];
    state_parts parts;
    bool recurrent;      /* the model has such states */
    bool owner_recycles; /* the engine leaves that to its user, who first saves what is behind the window */
} sequences;

/* Call sequences_free even after a failure. */
bool sequences_init(sequences *s, executor *e, sluice_error *err);
void sequences_free(sequences *s);
/* Lengthens a sequence by one token, for which there must be room, and gives its slot in each cache. */
void sequences_append(sequences *s, int32_t sequence, int32_t slots[CACHE_KINDS]);
/* Frees what has fallen behind the window. Must follow each pass that the sequence was in. */
void sequences_recycle(sequences *s, int32_t sequence);
/* These two are as in sluice.h. */
void sequences_snapshot(sequences *s, int32_t sequence);
int32_t sequences_truncate(sequences *s, int32_t sequence, int32_t length);

/* Lets a sequence be cut back to its present length from up to REWIND_TOKENS further on. Where that takes a
 * snapshot, the next one replaces it, so that a reply's drafts leave the others alone. */
void sequences_mark(sequences *s, int32_t sequence);

/* What sequences_truncate would keep. */
int32_t sequences_resumable(const sequences *s, int32_t sequence, int32_t length);

/* Sets a sequence's length, for which there must be room, and drops its snapshots. Its full layers keep what
 * they have of that. Their other pages, the window and the recurrent rows are the caller's to fill. */
void sequences_reset(sequences *s, int32_t sequence, int32_t length);
/* Copies one page of the full layers between two sequences that both reach it. */
bool sequences_copy_page(const sequences *s, int32_t to, int32_t from, int32_t page, sluice_error *err);

#endif
