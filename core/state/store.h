/* Records of conversation state on disk, a file for each key, in a private folder that processes may share.
 * docs/service.md has the format. One thread writes, and another may meanwhile make the other calls. */
#ifndef SLUICE_STATE_STORE_H
#define SLUICE_STATE_STORE_H

#include "state/transcript.h"

enum { STORE_VERSION = 1 };

typedef struct store store;

/* `capacity` is in bytes; 0 is a share of the disk's free space. */
store *store_open(const char *folder, uint64_t capacity, sluice_error *err);
void store_close(store *s);

bool store_has(const store *s, const state_key *key);
/* A stamp is in nanoseconds of the calendar, and the records with the earliest make room. False if there is
 * no such record. */
bool store_restamp(const store *s, const state_key *key, int64_t stamp);
/* False if the record is missing, or damaged, which removes it. */
bool store_read(const store *s, const state_key *key, void *bytes, size_t size);

/* Removes records until those left, and `more` bytes, fit. Spares those stamped after `stamp`. */
bool store_make_room(store *s, uint64_t more, int64_t stamp, sluice_error *err);
bool store_write(store *s, const state_key *key, int64_t stamp, const void *bytes, size_t size,
                 sluice_error *err);

#endif
