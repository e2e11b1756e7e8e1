#include "injector.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { ROLES = 16, FRAMES = 29, MOST_CALLS = 1 << 16 };
enum { IDLE, SURVEY, FAIL_ONCE, FAIL_FROM_THEN_ON };

typedef struct {
    uint64_t role, number, kind;
    void *frames[FRAMES];
} surveyed_call;

typedef struct {
    _Atomic uint64_t mode, role, number, kind;
    _Atomic uint64_t failures, surveyed, counts[ROLES];
    _Atomic int64_t held[HELD_KINDS];
    surveyed_call calls[MOST_CALLS];
} control;

static control *shared;
/* A thread is sheltered until it has a role, since a sanitizer allocates while starting it. */
static __attribute__((tls_model("initial-exec"))) _Thread_local uint64_t own_role, shelters = 1;

__attribute__((constructor)) static void attach(void) {
    void *frame;
    backtrace(&frame, 1); /* its first call loads a library */
    const char *path = getenv("FAULT_CONTROL");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *mapped = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED)
        abort();
    shared = mapped;
    fault_take_role(0);
}

static void survey(uint64_t number, call_kind kind) {
    uint64_t index = shared->surveyed++;
    if (index >= MOST_CALLS)
        abort();
    shared->calls[index] = (surveyed_call){.role = own_role, .number = number, .kind = kind};
    shelters++;
    backtrace(shared->calls[index].frames, FRAMES);
    shelters--;
}

bool fault_is_due(call_kind kind) {
    uint64_t mode = shared && !shelters ? shared->mode : IDLE;
    if (mode == IDLE)
        return false;
    uint64_t number = shared->counts[own_role]++;
    if (mode == SURVEY) {
        survey(number, kind);
        return false;
    }
    bool is_chosen = own_role == shared->role && number == shared->number;
    if (!is_chosen && !(mode == FAIL_FROM_THEN_ON && shared->failures && kind == shared->kind))
        return false;
    shared->failures++;
    errno = kind == CALL_MEMORY ? ENOMEM : EIO;
    return true;
}

void fault_shelter(int change) {
    shelters += (uint64_t)change;
}

void fault_note_held(held_kind kind, int64_t change) {
    if (shared)
        shared->held[kind] += change;
}

uint64_t fault_role_for(void *(*function)(void *)) {
    static _Atomic uintptr_t functions[ROLES];
    for (uint64_t role = 1; role < ROLES; role++) {
        uintptr_t found = 0;
        if (atomic_compare_exchange_strong(&functions[role], &found, (uintptr_t)function) ||
            found == (uintptr_t)function)
            return role;
    }
    abort();
}

void fault_take_role(uint64_t role) {
    own_role = role;
    shelters = 0;
}
