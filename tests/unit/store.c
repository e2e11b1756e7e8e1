/* The store's first format, and what the shelf gives up when its memory is short. */
#include "state/shelf.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

enum { RECORD = 4096 };

/* The sample is the record of kind 'f' after the tokens 0 to 69, under a root of the bytes 0 to 31. */
Test(store, a_record_of_version_1_opens) {
    static const char expected[] = "the bytes of one page";
    char folder[] = "/tmp/sluice-store-XXXXXX", command[1024], bytes[sizeof expected];
    state_key root, key;
    transcript text;
    sluice_error err;
    cr_assert(mkdtemp(folder) && transcript_init(&text, 70, &err));
    snprintf(command, sizeof command, "cp '%s'/tests/data/store-1/*.kv %s", SOURCE_DIR, folder);
    cr_assert_eq(system(command), 0);
    for (int32_t token = 0; token < 70; token++) {
        root.bytes[token % 32] = (uint8_t)(token % 32);
        transcript_append(&text, &token, 1);
    }
    store *disk = store_open(folder, 0, &err);
    cr_assert(disk && transcript_key(&text, &root, 70, 'f', &key));
    cr_expect(store_read(disk, &key, bytes, sizeof bytes));
    cr_expect_arr_eq(bytes, expected, sizeof bytes);
    cr_expect_not(store_read(disk, &key, bytes, sizeof bytes - 1), "a record of another size is damaged");
    cr_expect_eq(remove(folder), 0, "and is removed");
    store_close(disk);
    transcript_free(&text);
}

static bool leave_zeros(void *context, void *bytes) {
    (void)context;
    (void)bytes;
    return true;
}

static void put(shelf *s, uint8_t name, int64_t stamp, uint32_t passing_weight) {
    shelf_put(s, &(record_label){{{name}}, RECORD, stamp, passing_weight, 1, false}, leave_zeros, NULL);
}

static void expect_held(shelf *s, const char *names) {
    char held[27] = "", *end = held;
    for (int name = 'a'; name <= 'z'; name++)
        if (shelf_has(s, &(state_key){{(uint8_t)name}}))
            *end++ = (char)name;
    cr_expect_str_eq(held, names);
}

Test(shelf, the_earliest_stamps_make_room_and_never_for_an_earlier_one) {
    sluice_error err;
    shelf *s = shelf_open(3 * RECORD, NULL, RECORD, &err);
    put(s, 'a', 30, 0);
    put(s, 'b', 20, 0);
    put(s, 'c', 10, 0);
    put(s, 'd', 5, 0);
    expect_held(s, "abc");
    put(s, 'c', 40, 0);
    put(s, 'e', 50, 0);
    expect_held(s, "ace");
    shelf_close(s);
}

Test(shelf, passing_records_take_half_at_most_and_the_light_ones_go_first) {
    sluice_error err;
    shelf *s = shelf_open(4 * RECORD, NULL, RECORD, &err);
    for (int name = 'a'; name <= 'd'; name++)
        put(s, (uint8_t)name, name, 0);
    put(s, 'w', 200, 8);
    put(s, 'x', 200, 1);
    put(s, 'y', 200, 2);
    expect_held(s, "cdwy");
    put(s, 'y', 199, 0);
    shelf_drop_passing(s, 200);
    expect_held(s, "cdy");
    shelf_close(s);
}
