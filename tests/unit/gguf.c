/* The GGUF reader, on headers spelt out byte by byte: what no ordinary writer would produce. */
#include "weights/gguf_shard.h"

#include <criterion/criterion.h>

static struct {
    buffer bytes, tensors;
    arena memory;
    gguf file;
    sluice_error err;
} t;

static void clean_up(void) {
    buffer_free(&t.bytes);
    buffer_free(&t.tensors);
    arena_free(&t.memory);
}

TestSuite(gguf, .fini = clean_up);

static void put(uint64_t number, size_t size) {
    cr_assert(buffer_append(&t.bytes, &number, size, &t.err));
}

static void put_string(const char *text) {
    put(strlen(text), 8);
    cr_assert(buffer_append(&t.bytes, text, strlen(text), &t.err));
}

static void begin(uint64_t tensors, uint64_t keys) {
    t.bytes.size = t.tensors.size = 0;
    put(0x46554747, 4);
    put(3, 4);
    put(tensors, 8);
    put(keys, 8);
}

static void put_key(const char *key, gguf_type type, uint64_t bits) {
    put_string(key);
    put(type, 4);
    put(bits, gguf_type_bytes(type));
}

static void put_array(uint32_t type, uint64_t count) {
    put(type, 4);
    put(count, 8);
}

static void put_tensor(uint32_t format, uint64_t width, uint64_t rows, uint64_t matrices, uint64_t offset) {
    put_string("weight");
    put(3, 4);
    put(width, 8);
    put(rows, 8);
    put(matrices, 8);
    put(format, 4);
    put(offset, 8);
}

static void pad_to(size_t size) {
    while (t.bytes.size < size)
        put(0, 1);
}

static bool parse(void) {
    mapping bytes = {.data = (const uint8_t *)t.bytes.data, .size = t.bytes.size};
    return gguf_parse_shard(&bytes, 5, &t.memory, &t.file, &t.tensors, &t.err);
}

#define EXPECT_FAILURE(call, words) cr_expect(!(call) && strstr(t.err.message, words), "%s", t.err.message)

Test(gguf, a_number_reads_from_any_type) {
    static const struct {
        gguf_type type;
        uint64_t bits;
        int64_t value;
    } cases[] = {{GGUF_U8, 0xff, 255},
                 {GGUF_I8, 0xff, -1},
                 {GGUF_U16, 0xffff, 65535},
                 {GGUF_I16, 0xfffe, -2},
                 {GGUF_U32, 0xffffffff, 4294967295},
                 {GGUF_I32, 0xfffffffd, -3},
                 {GGUF_U64, UINT64_C(1) << 40, INT64_C(1) << 40},
                 {GGUF_I64, UINT64_MAX - 3, -4},
                 {GGUF_F32, 0x40a00000, 5},
                 {GGUF_F64, 0xc018000000000000, -6},
                 {GGUF_BOOL, 1, 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t value = 0;
        begin(0, 1);
        put_key("n", cases[i].type, cases[i].bits);
        cr_assert(parse() && gguf_get_int(&t.file, "n", INT64_MIN, INT64_MAX, &value, &t.err));
        cr_expect_eq(value, cases[i].value);
    }
}

Test(gguf, a_failed_or_absent_key_leaves_the_default) {
    begin(0, 2);
    put_key("huge", GGUF_U64, UINT64_MAX);
    put_key("half", GGUF_F32, 0x3f000000);
    cr_assert(parse());
    int64_t value = 7;
    bool flag = false;
    gguf_string text;
    cr_expect(gguf_get_int(&t.file, "absent", 0, 1, &value, &t.err));
    EXPECT_FAILURE(gguf_get_int(&t.file, "huge", INT64_MIN, INT64_MAX, &value, &t.err), "outside the range");
    EXPECT_FAILURE(gguf_get_int(&t.file, "half", 0, 1, &value, &t.err), "whole number");
    EXPECT_FAILURE(gguf_get_bool(&t.file, "huge", &flag, &t.err), "key huge");
    EXPECT_FAILURE(gguf_get_string(&t.file, "half", &text, &t.err), "one string");
    cr_expect(value == 7 && !flag);
}

static void nest(int depth) {
    begin(0, 2);
    put_key("nested", GGUF_ARRAY, 0);
    while (depth--)
        put_array(GGUF_ARRAY, 1);
    put_array(GGUF_STRING, 1);
    put_string("inside");
    put_key("after", GGUF_U8, 9);
}

Test(gguf, nested_arrays_are_skipped_up_to_a_limit) {
    nest(3);
    cr_assert(parse());
    cr_expect_eq(gguf_number_at(gguf_find(&t.file, "after"), 0), 9);
    nest(100);
    EXPECT_FAILURE(parse(), "nested");
}

Test(gguf, counts_that_would_overflow_or_take_for_ever) {
    for (uint32_t type = 0; type < GGUF_TYPES; type++) {
        begin(0, 1);
        put_key("list", GGUF_ARRAY, 0);
        put_array(type, UINT64_C(1) << 63);
        pad_to(4096);
        EXPECT_FAILURE(parse(), "cut off or damaged");
    }
}

Test(gguf, a_repeated_key) {
    begin(0, 3);
    put_key("a", GGUF_U8, 1);
    put_key("b", GGUF_U8, 1);
    put_key("a", GGUF_U8, 2);
    EXPECT_FAILURE(parse(), "key a appears twice");
}

Test(gguf, offsets_count_from_the_aligned_end_of_the_header) {
    begin(1, 1);
    put_key("general.alignment", GGUF_U32, 256);
    put_tensor(FORMAT_Q8_0, 64, 3, 2, 512);
    pad_to(256 + 512 + 2 * 34 * 3 * 2);
    cr_assert(parse(), "%s", t.err.message);
    const gguf_tensor *tensor = (const gguf_tensor *)t.tensors.data;
    cr_expect(tensor->offset == 768 && tensor->offset + tensor->bytes == t.bytes.size && tensor->shard == 5);
    t.bytes.size--;
    EXPECT_FAILURE(parse(), "it has 1175 of 1176 bytes");
}

Test(gguf, impossible_tensors) {
    static const struct {
        uint32_t format;
        uint64_t width, rows, offset;
        const char *words;
    } cases[] = {{FORMAT_F32, 0, 1, 0, "unusable size"},
                 {FORMAT_F32, (UINT64_C(1) << 32) + 8, 1, 0, "unusable size"},
                 {FORMAT_F32, INT32_MAX, INT32_MAX, 0, "impossibly large"},
                 {FORMAT_Q4_K, 288, 1, 0, "not whole Q4_K blocks"},
                 {FORMAT_F32, 8, 1, 4, "misaligned"},
                 {FORMAT_F32, 8, 1, UINT64_MAX - 31, "impossible offset"},
                 {FORMAT_F32, 64, 1, UINT64_MAX - 127, "impossible offset"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        begin(1, 0);
        put_tensor(cases[i].format, cases[i].width, cases[i].rows, cases[i].rows, cases[i].offset);
        pad_to(4096);
        EXPECT_FAILURE(parse(), cases[i].words);
    }
}

Test(gguf, a_key_may_be_as_long_as_the_specification_says) {
    static char key[65536 + 1];
    memset(key, 'a', sizeof key - 1);
    begin(0, 1);
    put_key(key + 1, GGUF_U8, 1);
    cr_expect(parse() && gguf_find(&t.file, key + 1));
    begin(0, 1);
    put_key(key, GGUF_U8, 1);
    EXPECT_FAILURE(parse(), "more than 65535 bytes");
}

Test(gguf, a_big_endian_file_is_named_as_such) {
    begin(0, 0);
    memcpy(t.bytes.data + 4, (uint8_t[]){0, 0, 0, 3}, 4);
    EXPECT_FAILURE(parse(), "is big-endian");
}

static bool parse_with(const char *key, uint32_t value, uint32_t format) {
    begin(1, 1);
    put_key(key, GGUF_U32, value);
    put_tensor(format, 32, 1, 1, 0);
    pad_to(4096);
    return parse();
}

Test(gguf, the_alignment_need_not_be_a_power_of_two) {
    cr_assert(parse_with("general.alignment", 24, FORMAT_F32));
    cr_expect_eq(((const gguf_tensor *)t.tensors.data)->offset, 120);
    EXPECT_FAILURE(parse_with("general.alignment", 6, FORMAT_F32), "general.alignment is 6");
}

Test(gguf, blocks_of_a_later_version_are_refused) {
    cr_expect(parse_with("general.quantization_version", 2, FORMAT_Q8_0));
    cr_expect(parse_with("general.quantization_version", 3, FORMAT_F32));
    EXPECT_FAILURE(parse_with("general.quantization_version", 3, FORMAT_Q8_0), "has version 3");
}
