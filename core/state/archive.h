/* Moves state between an engine's sequences and the shelf. A record is named by its kind and by the text up
 * to its end, and holds one unit of state: the page with that text's last token, or the recurrent rows after
 * it. */
#ifndef SLUICE_STATE_ARCHIVE_H
#define SLUICE_STATE_ARCHIVE_H

#include "state/sequences.h"
#include "state/shelf.h"

typedef struct {
    const sequences *sequences;
    shelf *shelf;
    state_key root; /* stands for the weights and the KV types */
} archive;

/* A sequence, the text that it holds or is to hold, and how its records are labelled. */
typedef struct {
    int32_t sequence;
    transcript *text;
    int64_t stamp;
    int32_t trusted;     /* records that end after this many tokens replace those in the store */
    const uint8_t *rows; /* optional: the recurrent rows to save, in place of the sequence's present ones */
} archive_user;

/* `spare_memory` is what the host has beyond the plan. If the store cannot be used, that is a warning. Call
 * archive_free even after a failure. */
bool archive_init(archive *a, const sequences *s, const sluice_model *model, const sluice_config *config,
                  uint64_t spare_memory, sluice_error *err);
void archive_free(archive *a);

/* The greatest length, up to `most`, that the shelf can bring a sequence to whose full layers hold the text's
 * first `held` tokens; `least` if there is none above that. */
int32_t archive_find(archive *a, transcript *text, int32_t held, int32_t least, int32_t most);

/* The page of the full layers that holds the last of `length` tokens. */
void archive_save_page(archive *a, archive_user user, int32_t length);
bool archive_load_page(archive *a, archive_user user, int32_t length);
/* A checkpoint is all else that it takes to go on after `length` tokens: the window, and the recurrent rows,
 * for which the sequence must have just that length unless the user has them. */
void archive_save_checkpoint(archive *a, archive_user user, int32_t length, bool is_passing);
bool archive_load_checkpoint(archive *a, archive_user user, int32_t length);

#endif
