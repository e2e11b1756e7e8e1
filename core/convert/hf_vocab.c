/* Gathering a tokenizer from the files of a Hugging Face folder, and writing its keys. */
#include "convert/hf_vocab.h"

#include "convert/hf_tokens.h"
#include "text/jinja/jinja.h"
#include "text/spellings.h"
#include "weights/json_file.h"

#include <errno.h>
#include <unistd.h>

#define TEMPLATE_KEY "tokenizer.chat_template"

typedef struct {
    const char *folder;
    arena memory;
    /* All but the first may be NULL. */
    json_t *tokenizer, *settings, *generation, *model;
    hf_pipeline pipeline;
    hf_tokens tokens;
    gguf_writer *writer;
    sluice_error *err;
} conversion;

/* Leaves *path NULL if the folder has no such file. */
static bool locate(conversion *c, const char *name, const char **path) {
    const char *whole = arena_printf(&c->memory, c->err, "%s/%s", c->folder, name);
    *path = whole && (!access(whole, F_OK) || errno != ENOENT) ? whole : NULL;
    return whole;
}

static bool read_json(conversion *c, const char *name, json_t **out) {
    const char *path;
    if (!locate(c, name, &path))
        return false;
    *out = path ? json_file_read(path, c->err) : NULL;
    return *out || !path;
}

static bool read_tokenizer(conversion *c, uint32_t rows) {
    if (!read_json(c, "tokenizer.json", &c->tokenizer) ||
        !read_json(c, "tokenizer_config.json", &c->settings) ||
        !read_json(c, "generation_config.json", &c->generation) || !read_json(c, "config.json", &c->model))
        return false;
    if (!c->tokenizer)
        return FAIL(
            c->err,
            "%s has no tokenizer.json; add the model's own, which transformers' save_pretrained writes",
            c->folder);
    return (hf_pipeline_read(c->tokenizer, &c->pipeline, c->err) &&
            hf_tokens_read(c->tokenizer, c->settings, &c->pipeline, rows, &c->tokens, c->err)) ||
           FAIL_WITHIN(c->err, "%s/tokenizer.json", c->folder);
}

/* A multimodal model may name its tokens in either place. */
static const json_t *model_setting(const conversion *c, const char *key) {
    const json_t *value = json_object_get(c->model, key);
    return value && !json_is_null(value) ? value
                                         : json_object_get(json_object_get(c->model, "text_config"), key);
}

static void write_tokens(const conversion *c) {
    const hf_pipeline *pipeline = &c->pipeline;
    const hf_tokens *tokens = &c->tokens;
    gguf_put_string(c->writer, GGML_KEY("model"), pipeline->pattern ? "gpt2" : "llama");
    gguf_put_string(c->writer, GGML_KEY("pre"), pipeline->pattern ? pipeline->pattern->names[0] : "default");
    gguf_put_strings(c->writer, GGML_KEY("tokens"), tokens->spellings, tokens->count);
    gguf_put_numbers(c->writer, GGML_KEY("token_type"), GGUF_I32, tokens->types, tokens->count);
    if (pipeline->pattern) {
        gguf_put_strings(c->writer, GGML_KEY("merges"), tokens->merges, tokens->merge_count);
        gguf_put_bool(c->writer, KEY_NFC, pipeline->nfc);
        gguf_put_bool(c->writer, KEY_WHOLE_PIECES, pipeline->whole_pieces);
    } else {
        gguf_put_numbers(c->writer, GGML_KEY("scores"), GGUF_F32, tokens->scores, tokens->count);
        gguf_put_bool(c->writer, GGML_KEY("add_space_prefix"), pipeline->add_space);
        gguf_put_u32(c->writer, KEY_PREFIX_RULE, pipeline->prefix);
    }
}

/* Writes the token that the first of these sources names, and returns it: the post-processor's own,
 * tokenizer_config.json's by spelling, then the other two files' by number. */
static int32_t write_role(const conversion *c, const char *key, const json_t *own, const char *spelled,
                          const char *numbered) {
    const json_t *sources[] = {own, json_object_get(c->settings, spelled),
                               json_object_get(c->generation, numbered), model_setting(c, numbered)};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        int32_t token = hf_tokens_find(&c->tokens, json_is_array(sources[i]) ? json_array_get(sources[i], 0)
                                                                             : sources[i]);
        if (token != NO_TOKEN) {
            gguf_put_u32(c->writer, key, (uint32_t)token);
            return token;
        }
    }
    return NO_TOKEN;
}

static bool is_added(const conversion *c, const char *setting, const json_t *by_post_processor) {
    const json_t *value = json_object_get(c->settings, setting);
    return json_is_boolean(value) ? json_is_true(value) : by_post_processor != NULL;
}

/* llama.cpp has keys for two more tokens that end generation. Ours lists them all. */
static bool write_enders(conversion *c, int32_t eos) {
    static const char *const spare_keys[] = {GGML_KEY("eot_token_id"), GGML_KEY("eom_token_id")};
    const json_t *listed = json_object_get(c->generation, "eos_token_id");
    if (!listed)
        listed = model_setting(c, "eos_token_id");
    size_t total = json_is_array(listed) ? json_array_size(listed) : 1, count = 0;
    uint32_t *others = arena_alloc(&c->memory, total, sizeof *others, c->err);
    if (!others)
        return false;
    for (size_t i = 0; i < total; i++) {
        const json_t *id = json_is_array(listed) ? json_array_get(listed, i) : listed;
        int32_t token = json_is_number(id) ? hf_tokens_find(&c->tokens, id) : NO_TOKEN;
        if (token != NO_TOKEN && token != eos)
            others[count++] = (uint32_t)token;
    }
    for (size_t i = 0; i < MIN(count, COUNT_OF(spare_keys)); i++)
        gguf_put_u32(c->writer, spare_keys[i], others[i]);
    if (count)
        gguf_put_numbers(c->writer, KEY_END_TOKENS, GGUF_U32, others, count);
    return true;
}

static bool write_roles(conversion *c) {
    const json_t *before = c->pipeline.before, *after = c->pipeline.after;
    const json_t *unknown = json_object_get(json_object_get(c->tokenizer, "model"), "unk_token");
    int32_t bos = write_role(c, GGML_KEY("bos_token_id"), before, "bos_token", "bos_token_id");
    int32_t eos = write_role(c, GGML_KEY("eos_token_id"), after, "eos_token", "eos_token_id");
    write_role(c, GGML_KEY("unknown_token_id"), unknown, "unk_token", "unk_token_id");
    write_role(c, GGML_KEY("padding_token_id"), NULL, "pad_token", "pad_token_id");
    gguf_put_bool(c->writer, GGML_KEY("add_bos_token"),
                  bos != NO_TOKEN && is_added(c, "add_bos_token", before));
    gguf_put_bool(c->writer, GGML_KEY("add_eos_token"),
                  eos != NO_TOKEN && is_added(c, "add_eos_token", after));
    return write_enders(c, eos);
}

/* tokenizer_config.json has one template, or a list of named ones. */
static const char *listed_template(const json_t *value, const char *name) {
    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_member_is(json_array_get(value, i), "name", name))
            return json_string_value(json_object_get(json_array_get(value, i), "template"));
    return NULL;
}

static bool write_templates(conversion *c) {
    const json_t *setting = json_object_get(c->settings, "chat_template");
    const char *usual =
        json_is_string(setting) ? json_string_value(setting) : listed_template(setting, "default");
    const char *with_tools = listed_template(setting, "tool_use");
    buffer file = {0};
    const char *path;
    bool ok = locate(c, "chat_template.jinja", &path) &&
              (!path || file_read(path, JINJA_MAX_SOURCE, &file, c->err));
    if (ok && (file.data || usual))
        gguf_put_string(c->writer, TEMPLATE_KEY, file.data ? file.data : usual);
    if (with_tools)
        gguf_put_string(c->writer, TEMPLATE_KEY ".tool_use", with_tools);
    buffer_free(&file);
    return ok;
}

bool hf_vocab_write(gguf_writer *writer, const char *folder, uint32_t rows, sluice_error *err) {
    conversion c = {.folder = folder, .writer = writer, .err = err};
    bool ok = read_tokenizer(&c, rows);
    if (ok)
        write_tokens(&c);
    ok = ok && write_roles(&c) && write_templates(&c);
    arena_free(&c.tokens.memory);
    json_decref(c.tokenizer);
    json_decref(c.settings);
    json_decref(c.generation);
    json_decref(c.model);
    arena_free(&c.memory);
    return ok;
}
