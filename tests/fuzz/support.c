#include "support.h"

#include "text/unicode.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#define PART_END "\n====\n"

sluice_error last_error;
static char scratch[PATH_MAX];

void broken(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: not true: %s\nlast error: %s\n", file, line, condition, last_error.message);
    abort();
}

static void remove_scratch(void) {
    empty_folder(scratch);
    rmdir(scratch);
}

static void make_scratch(void) {
    snprintf(scratch, sizeof scratch, "%s/sluice-fuzz-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    REQUIRE(mkdtemp(scratch) && !setenv("XDG_CACHE_HOME", scratch, true) && !atexit(remove_scratch));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int outside; /* libFuzzer's own paths start there */
    if (!*scratch) {
        json_object_seed(1); /* so that a run repeats */
        make_scratch();
        outside = open(".", O_PATH);
    }
    REQUIRE(!chdir(scratch));
    fuzz((slice){(const char *)data, size});
    REQUIRE(!fchdir(outside));
    return 0;
}

slice take_part(slice *input) {
    const char *end = memmem(input->data, input->size, PART_END, strlen(PART_END));
    slice part = {input->data, end ? (size_t)(end - input->data) : input->size};
    size_t taken = part.size + (end ? strlen(PART_END) : 0);
    *input = (slice){input->data + taken, input->size - taken};
    return part;
}

uint8_t take_byte(slice *input) {
    if (!input->size)
        return 0;
    input->size--;
    return (uint8_t)*input->data++;
}

uint64_t hash_of(slice input) {
    return XXH3_64bits(input.data, input.size);
}

bool is_utf8(slice text) {
    return utf8_valid_length(text.data, text.size) == text.size;
}

bool is_json(slice text) {
    json_error_t problem;
    json_t *value = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    bool ok = value;
    json_decref(value);
    if (ok)
        return true;
    error_set(&last_error, "%s in %.*s", problem.text, (int)text.size, text.data);
    enum json_error_code code = json_error_code(&problem);
    return code == json_error_numeric_overflow || code == json_error_null_byte_in_key ||
           code == json_error_stack_overflow;
}

void write_file(const char *path, slice content, size_t size) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    REQUIRE(fd >= 0 && write(fd, content.data, content.size) == (ssize_t)content.size);
    REQUIRE((size <= content.size || !ftruncate(fd, (off_t)size)) && !close(fd));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind;
    return place->level ? remove(path) : 0;
}

void empty_folder(const char *path) {
    REQUIRE(!nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS));
}

sluice_config *config_with(const char *name, const char *value) {
    sluice_config *config = sluice_config_new(&last_error);
    REQUIRE(config && sluice_config_set(config, name, value, &last_error));
    return config;
}

const sluice_vocab *shared_vocab(void) {
    static sluice_vocab *vocab;
    if (!vocab) {
        sluice_config *config = config_with("model", BUILD_DIR "/seeds/vocabulary.gguf");
        vocab = sluice_vocab_open(config, &last_error);
        sluice_config_free(config);
    }
    REQUIRE(vocab);
    return vocab;
}
