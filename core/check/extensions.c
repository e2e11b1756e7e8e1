/* Runs the cases of transfers.h and chain.h that a device has the tables for. */
#include "check/extensions.h"

#include "check/chain.h"
#include "check/transfers.h"

static const struct {
    const char *name;
    size_t cases;
    bool (*check)(rig *r, size_t index, sluice_error *why);
} checks[EXTENSION_CHECKS] = {{SLUICE_MEMORY, COPY_CASES, transfers_check_copies},
                              {SLUICE_QUEUEING, QUEUE_CASES, transfers_check_order},
                              {SLUICE_TIMESTAMPS, TIMESTAMP_CASES, transfers_check_timestamps},
                              {"sequences", 0, NULL}};

const char *extension_check_name(extension_part which) {
    return checks[which].name;
}

static void check_chains(rig *r, const format_info *format, bool quick, tally *t, sluice_error *activity) {
    for (size_t index = 0; !r->lost && index < (quick ? CHAIN_QUICK_CASES : CHAIN_CASES); index++) {
        chain c;
        sluice_error why;
        chain_build(&c, format, index);
        case_label label = {checks[EXTENSION_SEQUENCES].name, c.description, (double)index};
        tally_announce(r->device, &label, activity);
        tally_add(t, r, &label, chain_judge(&c, r, &why), &why);
        chain_free(&c);
    }
}

static bool is_chosen(const format_info *format, const format_info *only, bool quick) {
    return only ? format == only : !quick || format->id == FORMAT_Q4_K || format->id == FORMAT_F16;
}

void extension_check(extension_part which, rig *r, const format_info *format, bool quick, tally *t,
                     sluice_error *activity) {
    const device *d = r->device;
    const void *tables[EXTENSION_CHECKS] = {d->memory, d->queues, d->timestamps, d->replay};
    if (!tables[which])
        return;
    for (size_t index = 0; !r->lost && index < checks[which].cases; index++) {
        sluice_error why;
        case_label label = {checks[which].name, "copies", (double)index};
        tally_announce(d, &label, activity);
        tally_add(t, r, &label, checks[which].check(r, index, &why) ? VERDICT_RIGHT : VERDICT_WRONG, &why);
    }
    for (size_t f = 0; which == EXTENSION_SEQUENCES && format_at(f); f++)
        if (is_chosen(format_at(f), format, quick))
            check_chains(r, format_at(f), quick, t, activity);
}
