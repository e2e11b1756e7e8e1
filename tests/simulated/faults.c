/* Failures: those that are injected, and those that follow when the host breaks a rule. */
#include "simulated.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool refuse(sluice_fault *fault, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->message, sizeof fault->message, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_device(simulated *sim, const char *reason) {
    return !has_failed(sim) && refuse(&sim->failure, "%s", reason);
}

bool violate(simulated *sim, sluice_fault *fault, const char *format, ...) {
    if (!*sim->violation.message) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(sim->violation.message, sizeof sim->violation.message, format, arguments);
        va_end(arguments);
        fprintf(stderr, "%s: ABI VIOLATION: %s\n", sim->name, sim->violation.message);
    }
    if (fault)
        *fault = sim->violation;
    return fail_device(sim, sim->violation.message);
}

bool enter(simulated *sim, const char *call, sluice_fault *fault) {
    const settings *s = &sim->settings;
    pthread_mutex_lock(&sim->lock);
    if (sim->lost)
        return refuse(fault, "injected failure: the device is lost");
    if ((s->failing_call && !settings_list_has(s->failing_call, call)) || ++sim->calls != s->fail_at)
        return true;
    sim->injected = call;
    sim->doomed = s->failure == FAILURE_LATER;
    if (sim->doomed)
        return true;
    sim->lost = s->failure == FAILURE_LOST;
    refuse(fault, "injected failure of %s", call);
    return sim->lost && fail_device(sim, fault->message);
}

bool leave(simulated *sim, bool result) {
    pthread_mutex_unlock(&sim->lock);
    return result;
}

bool append(simulated *sim, buffer *list, const void *item, size_t size) {
    sluice_error err;
    void *added = buffer_extend(list, size, &err);
    return added ? memcpy(added, item, size) != NULL : fail_device(sim, err.message);
}
