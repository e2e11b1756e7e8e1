/* Where an input ends in JSON, most mutations change its tree. Changing bytes seldom leaves JSON, and Jansson
 * gives libFuzzer no hint of how near it came. */
#include "base/random.h"
#include "support.h"

enum { MOST_STRING_BYTES = 256 };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other, size_t other_size,
                                 uint8_t *out, size_t most, unsigned seed);

/* A member of an object, or an item of an array. */
typedef struct {
    json_t *parent, *value;
    const char *key;
    size_t index;
} place;

static uint64_t dice;

static size_t roll(size_t sides) {
    return random_bits(&dice) % sides;
}

/* Sets *start to where the last part begins. NULL unless that is an object or array with something in it. */
static json_t *last_tree(const uint8_t *data, size_t size, size_t *start) {
    slice rest = {(const char *)data, size}, part;
    do
        part = take_part(&rest);
    while (rest.size);
    *start = (size_t)(part.data - (const char *)data);
    json_t *tree = json_loadb(part.data, part.size, 0, NULL);
    if (json_object_size(tree) || json_array_size(tree))
        return tree;
    json_decref(tree);
    return NULL;
}

/* Going down from the root gives a short setting as good a chance as a long list. */
static place pick(json_t *parent) {
    place p = {.parent = parent, .index = roll(json_object_size(parent) + json_array_size(parent))};
    void *member = json_object_iter(parent);
    for (size_t i = 0; member && i < p.index; i++)
        member = json_object_iter_next(parent, member);
    p.key = json_object_iter_key(member);
    p.value = member ? json_object_iter_value(member) : json_array_get(parent, p.index);
    return (json_object_size(p.value) || json_array_size(p.value)) && roll(5) ? pick(p.value) : p;
}

static json_t *changed_string(const char *text) {
    uint8_t bytes[MOST_STRING_BYTES];
    size_t length = strnlen(text, sizeof bytes);
    memcpy(bytes, text, length);
    return json_stringn((const char *)bytes, LLVMFuzzerMutate(bytes, length, sizeof bytes));
}

static json_t *odd_value(void) {
    static const char *const values[] = {"null",
                                         "true",
                                         "false",
                                         "\"\"",
                                         "[]",
                                         "{}",
                                         "[[]]",
                                         "0",
                                         "-1",
                                         "0.5",
                                         "-0.001",
                                         "1e-300",
                                         "1e300",
                                         "1e19",
                                         "-1e300",
                                         "65536",
                                         "999999",
                                         "2147483647",
                                         "4294967296",
                                         "-2147483649",
                                         "1e15",
                                         "1",
                                         "9223372036854775807"};
    return json_loads(values[roll(COUNT_OF(values))], JSON_DECODE_ANY, NULL);
}

/* NULL leaves the value as it is. */
static json_t *changed(const json_t *value) {
    if (json_is_string(value) && roll(4))
        return changed_string(json_string_value(value));
    if (!json_is_integer(value) || !roll(3))
        return odd_value();
    uint64_t number = (uint64_t)json_integer_value(value);
    uint64_t near[] = {number + 1, number - 1, number * 2, number / 2, roll(300)};
    return json_integer((json_int_t)near[roll(COUNT_OF(near))]);
}

static void replace(place p, json_t *value) {
    if (p.key)
        json_object_set_new(p.parent, p.key, value);
    else
        json_array_set_new(p.parent, p.index, value);
}

static void graft(place to, place from) {
    json_t *copy = json_deep_copy(from.value);
    if (to.key && from.key && roll(4))
        json_object_set_new(to.parent, from.key, copy);
    else if (!to.key && roll(2))
        json_array_insert_new(to.parent, to.index, copy);
    else
        replace(to, copy);
}

static void add_under_changed_key(place p) {
    json_t *key = changed_string(p.key);
    json_object_set_new(p.parent, json_string_value(key), json_deep_copy(p.value));
    json_decref(key);
}

static void mutate(json_t *tree) {
    place p = pick(tree);
    size_t kind = roll(8);
    if (kind == 0 && p.key)
        json_object_del(p.parent, p.key);
    else if (kind == 0)
        json_array_remove(p.parent, p.index);
    else if (kind == 1 && p.key)
        add_under_changed_key(p);
    else if (kind == 2)
        graft(p, pick(tree));
    else
        replace(p, changed(p.value));
}

/* Releases the tree. Returns 0, with nothing written, if it does not fit. */
static size_t write_tree(json_t *tree, uint8_t *out, size_t start, size_t most) {
    char *text = json_dumps(tree, JSON_COMPACT);
    size_t size = text && start + strlen(text) <= most ? start + strlen(text) : 0;
    if (size)
        memcpy(out + start, text, size - start);
    free(text);
    json_decref(tree);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    dice = seed;
    size_t start;
    json_t *tree = roll(16) ? last_tree(data, size, &start) : NULL;
    if (!tree)
        return LLVMFuzzerMutate(data, size, most);
    if (start && start < most && roll(2)) {
        /* The text before the tree, with its last line, which is too short to be hit often. */
        start = LLVMFuzzerMutate(data, start, start + (most - MIN(size, most)));
        size = write_tree(tree, data, start, most);
        return MAX(size, start);
    }
    mutate(tree);
    return write_tree(tree, data, start, most);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other, size_t other_size,
                                 uint8_t *out, size_t most, unsigned seed) {
    dice = seed;
    size_t start, ignored;
    json_t *tree = last_tree(data, size, &start);
    json_t *donor = tree ? last_tree(other, other_size, &ignored) : NULL;
    if (!donor || start > most) {
        json_decref(tree);
        json_decref(donor);
        return 0;
    }
    /* The same rolls lead to the same place in two trees of like shape. */
    place to = pick(tree);
    dice = roll(2) ? seed : dice;
    graft(to, pick(donor));
    json_decref(donor);
    memcpy(out, data, start);
    return write_tree(tree, out, start, most);
}
