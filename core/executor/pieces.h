/* Running an op of a pass of one sequence for only some of its tokens at a time. That lets other work in
 * sooner than a whole layer would, and shows a recurrent state at points within the pass. The pass stays
 * whole, so experts are still uploaded once. */
#ifndef SLUICE_EXECUTOR_PIECES_H
#define SLUICE_EXECUTOR_PIECES_H

#include "graph/pass.h"

/* Whether the pass needs its next node run so. */
bool goes_in_pieces(const pass *p);
/* Runs the next piece of that node, and steps past the node after its last. */
bool run_piece(pass *p, sluice_error *err);

#endif
