/* Checking UTF-8, and Unicode's composed normal form. */
#ifndef SLUICE_TEXT_UNICODE_H
#define SLUICE_TEXT_UNICODE_H

#include "base/buffer.h"

/* The offset of the first byte that starts no valid character, or `length`. */
size_t utf8_valid_length(const char *text, size_t length);
/* Appends valid UTF-8 to `out` in NFC. */
bool append_nfc(buffer *out, const char *text, size_t length, sluice_error *err);

#endif
