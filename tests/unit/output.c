/* Files that appear whole or not at all. */
#include "base/output.h"

#include "base/file.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[] = "/tmp/sluice-output-XXXXXX", path[64];
static sluice_error err;

static void make_folder(void) {
    cr_assert(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/file", folder);
}

/* rmdir fails if anything was left behind. */
static void expect_nothing_left(void) {
    cr_expect_eq(rmdir(folder), 0);
}

TestSuite(output, .init = make_folder);

Test(output, more_than_the_disk_holds_fails_at_once) {
    cr_assert_null(output_open(path, UINT64_C(1) << 60, &err));
    cr_expect(strstr(err.message, "No space left"), "%s", err.message);
    expect_nothing_left();
}

Test(output, only_the_reserved_size_is_committed) {
    output *out = output_open(path, 4, &err);
    cr_assert(out, "%s", err.message);
    cr_expect(output_write(out, "abc", 3, &err));
    cr_expect_not(output_write(out, "de", 2, &err));
    cr_expect_not(output_commit(out, &err));
    output_close(out);
    expect_nothing_left();
}

Test(output, the_name_appears_at_the_commit) {
    output *out = output_open(path, 4, &err);
    cr_assert(out && output_write(out, "abcd", 4, &err), "%s", err.message);
    cr_expect_neq(access(path, F_OK), 0);
    cr_assert(output_commit(out, &err), "%s", err.message);
    output_close(out);
    buffer text = {0};
    cr_assert(file_read(path, 16, &text, &err));
    cr_expect_str_eq(text.data, "abcd");
    buffer_free(&text);
    unlink(path);
    expect_nothing_left();
}
