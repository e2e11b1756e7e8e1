/* Saved state: the input is a list of steps that save records, damage or forge their files, and restore them,
 * directly and through a shelf. A record comes back exactly as its file's maker meant it, or not at all. */
#include "base/clock.h"
#include "base/file.h"
#include "base/memo.h"
#include "state/shelf.h"
#include "support.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define FOLDER "store"
#define MEMO_KEY "rates"

/* The format, as docs/service.md has it. */
enum { SIZE_AT = 16, CHECKSUM_AT = 24, HEADER_BYTES = 64 };
enum { RECORDS = 6, RECORD_BYTES = 40, CAPACITY = 640, BUDGET = 4 * RECORD_BYTES, MOST_STEPS = 40 };

typedef struct {
    slice input;
    store *disk;
    shelf *shelf;
    uint8_t record;       /* that the present step is about */
    bool forged[RECORDS]; /* it got a right checksum for other bytes */
} script;

static record_label label_of(script *s) {
    uint8_t choices = take_byte(&s->input);
    return (record_label){.key = {{s->record}},
                          .size = RECORD_BYTES - s->record,
                          .stamp = choices >> 3,
                          .passing_weight = choices & 3,
                          .text_tokens = 1 + s->record,
                          .replaces = choices & 4};
}

static const char *path_of(const script *s) {
    static char path[sizeof FOLDER + 2 * sizeof(state_key) + sizeof ".kv"];
    snprintf(path, sizeof path, FOLDER "/%02x%062d.kv", s->record % RECORDS, 0);
    return path;
}

static bool fill(void *context, void *bytes) {
    const script *s = context;
    return memset(bytes, 'a' + s->record, RECORD_BYTES - s->record);
}

static bool check(void *context, void *bytes) {
    const script *s = context;
    char expected[RECORD_BYTES];
    fill(context, expected);
    REQUIRE(s->forged[s->record] || !memcmp(bytes, expected, RECORD_BYTES - s->record));
    return true;
}

static void save(script *s) {
    record_label label = label_of(s);
    char bytes[RECORD_BYTES];
    fill(s, bytes);
    if (store_write(s->disk, &label.key, label.stamp, bytes, label.size, &last_error))
        REQUIRE(store_read(s->disk, &label.key, bytes, label.size) && check(s, bytes));
}

static void restore(script *s) {
    record_label label = label_of(s);
    void *bytes = allocate(1, label.size, &last_error);
    REQUIRE(bytes);
    if (store_read(s->disk, &label.key, bytes, label.size))
        check(s, bytes);
    free(bytes);
}

static void put_and_wait(script *s, record_label label) {
    shelf_put(s->shelf, &label, fill, s);
    REQUIRE(shelf_flush(s->shelf, clock_seconds() + 600));
}

static void shelve(script *s) {
    put_and_wait(s, label_of(s));
}

static void unshelve(script *s) {
    record_label label = label_of(s);
    bool is_listed = shelf_has(s->shelf, &label.key);
    REQUIRE(!shelf_get(s->shelf, &label, check, s) || is_listed);
    if (label.replaces)
        shelf_drop_passing(s->shelf, label.stamp);
}

/* Changes the length, then overwrites a stretch. */
static buffer damaged(script *s, const char *path) {
    buffer file = {0};
    struct stat status;
    if (!lstat(path, &status) && S_ISREG(status.st_mode))
        REQUIRE(file_read(path, MIB, &file, &last_error));
    size_t size = (uint8_t)(file.size + take_byte(&s->input));
    while (file.size <= size)
        REQUIRE(buffer_append(&file, "", 1, &last_error));
    file.size = size;
    size_t at = take_byte(&s->input), end = at + take_byte(&s->input);
    for (; at < MIN(end, size); at++)
        file.data[at] = (char)take_byte(&s->input);
    return file;
}

static void set_time(const script *s, time_t seconds) {
    struct timespec when = {seconds, 0};
    utimensat(AT_FDCWD, path_of(s), (struct timespec[]){when, when}, AT_SYMLINK_NOFOLLOW);
}

static void damage(script *s) {
    buffer file = damaged(s, path_of(s));
    if (take_byte(&s->input) % 2 && file.size >= HEADER_BYTES) {
        uint64_t size = file.size - HEADER_BYTES, checksum = XXH3_64bits(file.data + HEADER_BYTES, size);
        memcpy(file.data + SIZE_AT, &size, sizeof size);
        memcpy(file.data + CHECKSUM_AT, &checksum, sizeof checksum);
    }
    /* libFuzzer can also learn a checksum from the comparison that refuses it. */
    uint64_t checksum =
        file.size >= HEADER_BYTES ? XXH3_64bits(file.data + HEADER_BYTES, file.size - HEADER_BYTES) : 0;
    s->forged[s->record] |= checksum && !memcmp(file.data + CHECKSUM_AT, &checksum, sizeof checksum);
    REQUIRE(!remove(path_of(s)) || access(path_of(s), F_OK));
    write_file(path_of(s), (slice){file.data, file.size}, 0);
    set_time(s, s->record);
    buffer_free(&file);
}

/* Something that is no file takes a record's name, or its time becomes any at all. */
static void litter(script *s) {
    uint8_t kind = take_byte(&s->input) % 4;
    if (kind)
        remove(path_of(s));
    REQUIRE(!(kind == 1   ? mkdir(path_of(s), 0700)
              : kind == 2 ? mkfifo(path_of(s), 0600)
              : kind == 3 ? symlink("nowhere", path_of(s))
                          : 0));
    uint64_t digits = take_byte(&s->input);
    set_time(s, (time_t)(digits << take_byte(&s->input) % 64));
}

static void make_room(script *s) {
    uint64_t more = 4 * (uint64_t)take_byte(&s->input);
    store_make_room(s->disk, more, take_byte(&s->input), &last_error);
}

/* The cache folder's other saved state: measurements. */
static void damage_memo(script *s) {
    static const char kept[] = "measured";
    char found[sizeof kept];
    memo_remember(MEMO_KEY, kept, sizeof kept);
    REQUIRE(memo_recall(MEMO_KEY, found, sizeof found) == sizeof kept && !memcmp(found, kept, sizeof kept));
    glob_t paths;
    REQUIRE(!glob("sluice/memo/*", 0, NULL, &paths));
    buffer file = damaged(s, paths.gl_pathv[0]);
    write_file(paths.gl_pathv[0], (slice){file.data, file.size}, 0);
    size_t size = memo_recall(MEMO_KEY, found, sizeof found);
    REQUIRE(!size || size + sizeof(uint64_t) == file.size);
    buffer_free(&file);
    globfree(&paths);
}

void fuzz(slice input) {
    static void (*const steps[])(script * s) = {save,   restore, shelve,    unshelve,
                                                damage, litter,  make_room, damage_memo};
    bool has_disk = take_byte(&input) % 2;
    script s = {.input = input, .disk = store_open(FOLDER, CAPACITY, &last_error)};
    s.shelf =
        shelf_open(BUDGET, has_disk ? store_open(FOLDER, GIB, &last_error) : NULL, RECORD_BYTES, &last_error);
    REQUIRE(s.disk && s.shelf);
    /* Once the shelf's thread has written a record, it has also done its first tidying of the folder. */
    put_and_wait(&s, (record_label){.key = {{RECORDS}}, .size = RECORD_BYTES, .text_tokens = 1});
    for (int count = 0; s.input.size && count < MOST_STEPS; count++) {
        uint8_t choice = take_byte(&s.input);
        s.record = choice / COUNT_OF(steps) % RECORDS;
        steps[choice % COUNT_OF(steps)](&s);
    }
    shelf_close(s.shelf);
    store_close(s.disk);
    empty_folder(FOLDER);
}
