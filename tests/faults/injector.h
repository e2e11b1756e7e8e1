/* Decides which call fails. The test steers it through a file that both map: see tests/e2e/faults.py. */
#ifndef SLUICE_TESTS_INJECTOR_H
#define SLUICE_TESTS_INJECTOR_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { CALL_MEMORY, CALL_FILE, CALL_SOCKET } call_kind;
typedef enum { HELD_BLOCKS, HELD_MAPPINGS, HELD_LIBRARIES, HELD_KINDS } held_kind;

/* Counts a call, and says whether it must fail. If so, errno is set. */
bool fault_is_due(call_kind kind);
/* Between +1 and -1, no call of this thread counts or fails. */
void fault_shelter(int change);
void fault_note_held(held_kind kind, int64_t change);
/* Calls are numbered within the threads that run one function, so that timing does not renumber them. */
uint64_t fault_role_for(void *(*function)(void *));
void fault_take_role(uint64_t role);

#endif
