/* What the fuzz targets share. A broken promise aborts, which is how libFuzzer hears of it. */
#ifndef SLUICE_FUZZ_SUPPORT_H
#define SLUICE_FUZZ_SUPPORT_H

#include "base/buffer.h"
#include "sluice_reply.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))
_Noreturn void broken(const char *file, int line, const char *condition);

/* The error of every call, which a failed REQUIRE shows. */
extern sluice_error last_error;

typedef struct {
    const char *data;
    size_t size;
} slice;

/* Each target defines this. It runs in a scratch folder that is empty at first. */
void fuzz(slice input);

/* Takes the input up to a line of "====", or all of it. */
slice take_part(slice *input);
/* 0 once the input is used up. */
uint8_t take_byte(slice *input);
/* A seed for choices that should follow from the input. */
uint64_t hash_of(slice input);
bool is_utf8(slice text);
/* By the grammar of RFC 8259, so whatever the size of its numbers or the letters of its keys. */
bool is_json(slice text);

/* Zeros follow the content up to `size`, if that is larger. */
void write_file(const char *path, slice content, size_t size);
void empty_folder(const char *path);

/* A configuration with one setting. */
sluice_config *config_with(const char *name, const char *value);
/* That of tests/e2e/replies.py: token N is byte N up to 255, and every family's tags follow. */
const sluice_vocab *shared_vocab(void);

#endif
