/* Most characters are left alone by NFC, so only the short runs around the others go through utf8proc. */
#include "text/unicode.h"

#include <string.h>
#include <utf8proc.h>

enum { LONGEST_DECOMPOSITION = 4, FIRST_COMBINING = 0x300, CLASSES = 256 };

static ptrdiff_t decode(const char *text, size_t length, int32_t *character) {
    *character = (uint8_t)*text;
    return *character < 0x80 ? 1 : utf8proc_iterate((const uint8_t *)text, (ptrdiff_t)length, character);
}

size_t utf8_valid_length(const char *text, size_t length) {
    size_t at = 0;
    int32_t character;
    for (ptrdiff_t step; at < length && (step = decode(text + at, length - at, &character)) > 0;)
        at += (size_t)step;
    return at;
}

/* Whether NFC keeps a character as it is and never joins it to the one before. When in doubt, no. */
static bool starts_afresh(int32_t character) {
    if (character < FIRST_COMBINING)
        return true;
    bool hangul_vowel = character >= 0x1161 && character <= 0x1175;
    bool hangul_final = character >= 0x11a8 && character <= 0x11c2;
    const utf8proc_property_t *property = utf8proc_get_property(character);
    bool decomposes = property->decomp_seqindex != UINT16_MAX && !property->decomp_type;
    return !hangul_vowel && !hangul_final && !decomposes && property->category != UTF8PROC_CATEGORY_MN &&
           property->category != UTF8PROC_CATEGORY_MC;
}

static int class_of(int32_t character) {
    return utf8proc_get_property(character)->combining_class;
}

/* A counting sort, since utf8proc's own ordering is quadratic in a pile of marks. */
static void sort_marks(int32_t *marks, size_t count, int32_t *spare) {
    size_t place[CLASSES + 1] = {0};
    for (size_t i = 0; i < count; i++)
        place[class_of(marks[i]) + 1]++;
    for (size_t i = 1; i < CLASSES; i++)
        place[i] += place[i - 1];
    for (size_t i = 0; i < count; i++)
        spare[place[class_of(marks[i])]++] = marks[i];
    memcpy(marks, spare, count * sizeof *marks);
}

static void order_marks(int32_t *characters, size_t count, int32_t *spare) {
    for (size_t begin = 0, end; begin < count; begin = end + 1) {
        bool ordered = true;
        end = begin;
        for (int last = 0, present; end < count && (present = class_of(characters[end])); end++) {
            ordered &= last <= present;
            last = present;
        }
        if (!ordered)
            sort_marks(characters + begin, end - begin, spare);
    }
}

static bool append_run(buffer *out, const char *text, size_t length, buffer *scratch, sluice_error *err) {
    scratch->size = 0;
    for (size_t at = 0; at < length;) {
        int32_t character, parts[LONGEST_DECOMPOSITION];
        at += (size_t)decode(text + at, length - at, &character);
        ptrdiff_t count =
            utf8proc_decompose_char(character, parts, COUNT_OF(parts), UTF8PROC_DECOMPOSE, NULL);
        if (!buffer_append(scratch, parts, MIN((size_t)count, COUNT_OF(parts)) * sizeof *parts, err))
            return false;
    }
    size_t count = scratch->size / sizeof(int32_t);
    int32_t *spare = buffer_extend(scratch, scratch->size, err);
    if (!spare)
        return false;
    int32_t *characters = spare - count;
    order_marks(characters, count, spare);
    ptrdiff_t bytes = utf8proc_reencode(characters, (ptrdiff_t)count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    return buffer_append(out, characters, (size_t)bytes, err);
}

/* The end of the run that starts here: one character, and all after it that do not start afresh. */
static size_t run_end(const char *text, size_t at, size_t length) {
    int32_t character;
    at += (size_t)decode(text + at, length - at, &character);
    for (size_t step; at < length; at += step) {
        step = (size_t)decode(text + at, length - at, &character);
        if (starts_afresh(character))
            break;
    }
    return at;
}

bool append_nfc(buffer *out, const char *text, size_t length, sluice_error *err) {
    buffer scratch = {0};
    size_t copied = 0, last_fresh = 0;
    bool ok = true;
    for (size_t at = 0; ok && at < length;) {
        int32_t character;
        size_t step = (size_t)decode(text + at, length - at, &character);
        if (starts_afresh(character)) {
            last_fresh = at;
            at += step;
        } else {
            at = run_end(text, at, length);
            ok = buffer_append(out, text + copied, last_fresh - copied, err) &&
                 append_run(out, text + last_fresh, at - last_fresh, &scratch, err);
            copied = at;
        }
    }
    buffer_free(&scratch);
    return ok && buffer_append(out, text + copied, length - copied, err);
}
