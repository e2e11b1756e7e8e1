/* A Hugging Face folder as one JSON object from file names to contents, where a safetensors file is its
 * header. Offsets that a header leaves out are filled in. Any other input is the bytes of model.safetensors.
 * What is converted must open. */
#include "weights/safetensors.h"
#include "convert/convert.h"
#include "support.h"
#include "weights/gguf.h"

#include <unistd.h>

enum { MOST_DATA_BYTES = 1 << 19 };

static uint64_t bytes_of(const json_t *tensor) {
    const char *type = json_string_value(json_object_get(tensor, "dtype"));
    const json_t *shape = json_object_get(tensor, "shape");
    uint64_t bytes = !type || strchr(type, '8') ? 1 : strchr(type, '3') ? 4 : 2;
    for (size_t i = 0; i < json_array_size(shape); i++)
        bytes *= (uint64_t)json_integer_value(json_array_get(shape, i));
    return bytes;
}

/* Returns the length of the data. */
static uint64_t fill_offsets(json_t *header) {
    const char *name;
    json_t *tensor;
    uint64_t end = 0;
    json_object_foreach(header, name, tensor) {
        uint64_t begin = end;
        end += strcmp(name, "__metadata__") ? bytes_of(tensor) : 0;
        if (!json_object_get(tensor, "data_offsets"))
            json_object_set_new(tensor, "data_offsets",
                                json_pack("[II]", (json_int_t)begin, (json_int_t)end));
    }
    return end;
}

static void write_member(const char *name, json_t *content, bool has_tensors) {
    uint64_t data_bytes = has_tensors ? fill_offsets(content) : 0;
    char *text =
        json_is_string(content) ? strdup(json_string_value(content)) : json_dumps(content, JSON_ENCODE_ANY);
    REQUIRE(text);
    uint64_t length = strlen(text);
    buffer file = {0};
    REQUIRE(buffer_append(&file, &length, has_tensors ? sizeof length : 0, &last_error) &&
            buffer_append(&file, text, length, &last_error));
    write_file(name, (slice){file.data, file.size}, file.size + MIN(data_bytes, MOST_DATA_BYTES));
    buffer_free(&file);
    free(text);
}

static void write_folder(json_t *files) {
    static const char *const names[] = {"config.json",
                                        "generation_config.json",
                                        "tokenizer.json",
                                        "tokenizer_config.json",
                                        "special_tokens_map.json",
                                        "chat_template.jinja",
                                        "chat_template.json",
                                        "model.safetensors.index.json",
                                        "model.safetensors",
                                        "second.safetensors",
                                        "first.safetensors"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_object_get(files, names[i]))
            write_member(names[i], json_object_get(files, names[i]),
                         !strcmp(strrchr(names[i], '.'), ".safetensors"));
}

static void read_tensors(void) {
    safetensors *set = safetensors_open(".", &last_error);
    for (size_t i = 0; set && i < set->count; i++) {
        const safetensor *tensor = &set->tensors[i];
        char last;
        REQUIRE(safetensors_find(set, tensor->name) == tensor &&
                (!tensor->bytes || safetensor_read(tensor, tensor->bytes - 1, &last, 1, &last_error)));
    }
    safetensors_close(set);
}

static void convert(const char *type) {
    if (!convert_folder(".", "out.gguf", type, 1, &last_error))
        return;
    sluice_config *config = config_with("model", "out.gguf");
    sluice_model *model = sluice_model_open(config, &last_error);
    REQUIRE(model);
    sluice_vocab *vocab = sluice_vocab_open(config, &last_error);
    REQUIRE(vocab);
    sluice_vocab_close(vocab);
    sluice_model_close(model);
    sluice_config_free(config);
}

void fuzz(slice input) {
    json_t *files = json_loadb(input.data, input.size, 0, NULL);
    if (files) {
        write_folder(files);
        convert(json_string_value(json_object_get(files, "type")));
    } else {
        write_file("model.safetensors", input, 0);
        read_tensors();
    }
    json_decref(files);
    empty_folder(".");
}
