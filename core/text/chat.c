/* Chat prompts: a conversation goes through the model's template and becomes tokens. */
#include "text/chat.h"

#include "config/config.h"

#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool compile(sluice_chat *chat, const char *path, gguf_string source, sluice_error *err) {
    buffer name = {0};
    if (!buffer_printf(&name, err, "the chat template in %s", path))
        return false;
    chat->name = name.data;
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (source.length >= mark && !memcmp(source.data, BYTE_ORDER_MARK, mark))
        source = (gguf_string){source.data + mark, source.length - mark};
    chat->source = strndup(source.data, source.length);
    if (!chat->source)
        return FAIL_MEMORY(err);
    chat->names_think = memmem(source.data, source.length, THINK_CLOSE, strlen(THINK_CLOSE)) ||
                        memmem(source.data, source.length, THINK_OPEN, strlen(THINK_OPEN));
    chat->compiled = jinja_compile(source.data, source.length, err);
    return chat->compiled || FAIL_WITHIN(err, "%s", chat->name);
}

static bool compile_file(sluice_chat *chat, const char *path, sluice_error *err) {
    buffer text = {0};
    bool ok = file_read(path, JINJA_MAX_SOURCE, &text, err) &&
              (text.size || FAIL(err, "the chat template in %s is empty", path)) &&
              compile(chat, path, (gguf_string){text.data, text.size}, err);
    buffer_free(&text);
    return ok;
}

static bool compile_embedded(sluice_chat *chat, sluice_error *err) {
    const gguf *file = vocab_file(chat->vocab);
    gguf_string source = {0};
    if (!gguf_get_string(file, "tokenizer.chat_template", &source, err))
        return FAIL_WITHIN(err, "%s", file->path);
    if (!source.length)
        return FAIL(err,
                    "%s has no chat template: use --raw to continue the prompt as it is, or name a "
                    "template with --chat-template-file",
                    file->path);
    return compile(chat, file->path, source, err);
}

static bool define_token(sluice_chat *chat, const char *name, int32_t token, sluice_error *err) {
    if (token < 0)
        return true;
    size_t length;
    const char *text = sluice_token_text(chat->vocab, token, &length);
    json_error_t problem;
    json_t *string = json_pack_ex(&problem, 0, "s%", text, length);
    if (!string && json_error_code(&problem) == json_error_invalid_utf8)
        return FAIL(err, "%s: the text of %s is not UTF-8", vocab_file(chat->vocab)->path, name);
    return !json_object_set_new(chat->defaults, name, string) || FAIL_MEMORY(err);
}

/* The variables that transformers always passes, and then the configured ones. */
static bool define_defaults(sluice_chat *chat, const char *configured, sluice_error *err) {
    chat->defaults = json_pack("{s:b, s:n, s:n}", "add_generation_prompt", true, "tools", "documents");
    if (!chat->defaults)
        return FAIL_MEMORY(err);
    if (!define_token(chat, "bos_token", vocab_bos_token(chat->vocab), err) ||
        !define_token(chat, "eos_token", vocab_eos_token(chat->vocab), err))
        return false;
    if (!configured)
        return true;
    json_t *more = parse_object(configured, strlen(configured), "--chat-template-kwargs", err);
    bool ok = more && (!json_object_update(chat->defaults, more) || FAIL_MEMORY(err));
    json_decref(more);
    return ok;
}

sluice_chat *sluice_chat_new(const sluice_vocab *vocab, const sluice_config *config, sluice_error *err) {
    sluice_chat *chat = allocate(1, sizeof *chat, err);
    if (!chat)
        return NULL;
    chat->vocab = vocab;
    pthread_mutex_init(&chat->lock, NULL);
    const char *path = config->chat_template_file;
    if ((path ? compile_file(chat, path, err) : compile_embedded(chat, err)) &&
        define_defaults(chat, config->chat_template_kwargs, err))
        return chat;
    sluice_chat_free(chat);
    return NULL;
}

void sluice_chat_free(sluice_chat *chat) {
    if (!chat)
        return;
    jinja_free(chat->compiled);
    json_decref(chat->defaults);
    pthread_mutex_destroy(&chat->lock);
    free(chat->source);
    free(chat->name);
    free(chat);
}

const char *sluice_chat_template(const sluice_chat *chat) {
    return chat->source;
}

static bool is_blank(const sluice_vocab *vocab, int32_t token) {
    size_t length;
    const char *text = sluice_token_text(vocab, token, &length);
    while (length && strchr(" \t\r\n", text[length - 1]))
        length--;
    return !length;
}

/* Some templates write BOS, a few of them after stray white space; others leave it to the tokenizer. */
bool ensure_bos(const sluice_vocab *vocab, int32_t **tokens, size_t *count, sluice_error *err) {
    int32_t bos = sluice_vocab_bos(vocab);
    size_t first = 0;
    while (first < *count && (*tokens)[first] != bos && is_blank(vocab, (*tokens)[first]))
        first++;
    if (bos < 0 || (first < *count && (*tokens)[first] == bos))
        return true;
    int32_t *longer = allocate(*count + 1, sizeof *longer, err);
    if (longer) {
        longer[0] = bos;
        for (size_t i = 0; i < *count; i++)
            longer[i + 1] = (*tokens)[i];
    }
    free(*tokens);
    *tokens = longer;
    *count = longer ? *count + 1 : 0;
    return longer;
}

/* As transformers does: a null field is an absent one, and reasoning goes under the names that templates
 * read. */
static bool tidy_message(json_t *message) {
    const char *key;
    json_t *value, *reasoning = NULL;
    void *next;
    json_object_foreach_safe(message, next, key, value) {
        if (json_is_null(value))
            json_object_del(message, key);
    }
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = 0; !reasoning && i < COUNT_OF(names); i++)
        reasoning = json_object_get(message, names[i]);
    for (size_t i = 0; reasoning && i < 2; i++)
        if (!json_object_get(message, names[i]) && json_object_set(message, names[i], reasoning))
            return false;
    return true;
}

bool chat_render(const sluice_chat *chat, json_t *request, jinja_output *prompt, sluice_error *err) {
    json_t *messages = json_object_get(request, "messages");
    if (!json_is_array(messages))
        return FAIL(err, "the chat request needs \"messages\", an array");
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (!tidy_message(json_array_get(messages, i)))
            return FAIL_MEMORY(err);
    return jinja_render(chat->compiled, chat->defaults, request, prompt, err) ||
           FAIL_WITHIN(err, "%s", chat->name);
}

bool sluice_chat_prompt(const sluice_chat *chat, const char *request, size_t length, int32_t **tokens,
                        size_t *count, sluice_error *err) {
    json_t *variables = parse_object(request, length, "the chat request", err);
    jinja_output prompt = {0};
    bool ok = variables && chat_render(chat, variables, &prompt, err) &&
              vocab_tokenize(chat->vocab, prompt.text, prompt.length, SLUICE_PARSE_SPECIAL, prompt.literal,
                             prompt.literal_count, tokens, count, err) &&
              ensure_bos(chat->vocab, tokens, count, err);
    arena_free(&prompt.memory);
    json_decref(variables);
    return ok;
}
