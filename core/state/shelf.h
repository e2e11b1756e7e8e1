/* Records of conversation state outside the engine: in host memory within a budget, and in the store, to
 * which a thread of its own moves them. Whatever goes wrong loses only records. One thread makes all these
 * calls. */
#ifndef SLUICE_STATE_SHELF_H
#define SLUICE_STATE_SHELF_H

#include "state/store.h"

typedef struct shelf shelf;

typedef struct {
    state_key key;
    size_t size;
    int64_t stamp; /* as the store's */
    /* A passing record serves only a conversation's next turn, and never goes to the store. When memory is
     * short, one of twice the weight lasts twice as long. 0 for any other record. */
    uint32_t passing_weight;
    int32_t text_tokens; /* of the conversation so far; a long one keeps its records longer */
    bool replaces;       /* the store's copy, if there is one, is suspect */
} record_label;

/* Fills a record's bytes, or takes them in. */
typedef bool record_mover(void *context, void *bytes);

/* Takes over `disk`, which may be NULL, even if it fails. No record is larger than `largest`. */
shelf *shelf_open(uint64_t budget, store *disk, size_t largest, sluice_error *err);
void shelf_close(shelf *s);

bool shelf_has(shelf *s, const state_key *key);
/* If the record is there already, it only gets the new label. */
void shelf_put(shelf *s, const record_label *label, record_mover *fill, void *context);
bool shelf_get(shelf *s, const record_label *label, record_mover *take, void *context);
/* Removes the passing records of this stamp. */
void shelf_drop_passing(shelf *s, int64_t stamp);

/* Takes room out of the budget for a record that is made elsewhere, up to half of the budget in all. */
bool shelf_reserve(shelf *s, size_t size, int64_t stamp);
void shelf_unreserve(shelf *s, size_t size);

bool shelf_has_store(const shelf *s);
/* Whether so much waits for the disk that records which can wait should. */
bool shelf_is_behind(shelf *s);
/* Waits until nothing waits for the disk. False if the deadline, by clock_seconds, comes first. */
bool shelf_flush(shelf *s, double deadline);

#endif
