/* Plain text: the characters that JSON strings and free text treat all alike, and that most tokens are made
 * of. They are all of the first four planes but " \ < and the control characters of ASCII. */
#ifndef SLUICE_TEXT_GRAMMAR_PLAIN_TEXT_H
#define SLUICE_TEXT_GRAMMAR_PLAIN_TEXT_H

#include "text/grammar/automaton.h"

#define STATE_VARIES UINT32_MAX

/* How many there are, or SIZE_MAX unless the bytes are all whole, plain characters. */
size_t plain_characters(const char *bytes, size_t length);
/* The state to which every plain character leads, or STATE_VARIES. Fails with STATE_UNKNOWN. */
uint32_t plain_step(automaton *a, uint32_t state, sluice_error *err);

#endif
