/* Completing a choice: given which devices have which layers, how their memory is best spent. */
#ifndef SLUICE_PLACEMENT_SIZING_H
#define SLUICE_PLACEMENT_SIZING_H

#include "placement/plan.h"

/* After its first failure it builds nothing more. */
typedef struct {
    plan *plan;
    const sluice_config *config;
    sluice_error *err;
    bool failed;
    choice choice;
    int64_t least_room[MOST_SHARES]; /* that each share must keep, to count as fitting */
} sizer;

typedef bool choice_test(const sizer *z, size_t share_index);

/* Sets the context and the chunk that sizing starts from, and asks for whole layers. */
void sizer_reset(sizer *z);
/* Builds the choice. False if that failed. */
bool sizer_build(sizer *z);
bool share_fits(const sizer *z, size_t share_index);
/* Sets a field of the choice to the largest value from `least` to `most`, in steps, that passes the test, or
 * to `least` if none does. Leaves the choice built. */
void sizer_maximise(sizer *z, uint32_t *field, uint32_t least, uint32_t most, uint32_t step,
                    choice_test *test, size_t share_index);
/* Sets all but the shares' sites and layers, and lowers the first share's layers if it must. With
 * `whole_layers`, spare memory goes to layers with all their experts even where there could be a cache. */
void sizer_complete(sizer *z, bool whole_layers);

#endif
