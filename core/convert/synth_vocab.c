/* Byte-level BPE: the 256 bytes, then runs of small letters with or without a space before them, shortest
 * first, then ChatML's control tokens. Any text can be tokenized, and what a model says is printable. */
#include "convert/synth_vocab.h"

#include "text/spellings.h"
#include "text/vocab_keys.h"

#include <stdio.h>
#include <utf8proc.h>

enum { BYTES = 256, LETTERS = 26, LONGEST = 16 };

static const char *const controls[] = {"<|endoftext|>", "<|im_start|>", "<|im_end|>"};

static const char chat_template[] =
    "{% for turn in messages %}"
    "{{ '<|im_start|>' + turn['role'] + '\\n' }}"
    "{{ turn['content'] or '' }}{{ '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

typedef struct {
    gguf_string *tokens, *merges;
    int32_t *types;
    char *free_text;
} lists;

static gguf_string spell_byte(lists *l, uint8_t byte) {
    gguf_string spelling = {l->free_text,
                            (size_t)utf8proc_encode_char(alphabet_letter(byte), (uint8_t *)l->free_text)};
    l->free_text += spelling.length;
    return spelling;
}

static gguf_string join(lists *l, gguf_string stem, const char *between, char letter) {
    int length = snprintf(l->free_text, LONGEST, "%.*s%s%c", (int)stem.length, stem.data, between, letter);
    l->free_text += length;
    return (gguf_string){l->free_text - length, (size_t)length};
}

/* The tokens that get a letter added, in turn: the space, the letters, then the tokens so made. */
static uint32_t stem_token(uint32_t number) {
    return !number ? ' ' : number <= LETTERS ? 'a' + number - 1 : BYTES + number - 1 - LETTERS;
}

static void fill(lists *l, uint32_t count, uint32_t first_control) {
    for (uint32_t byte = 0; byte < BYTES; byte++)
        l->tokens[byte] = spell_byte(l, (uint8_t)byte);
    for (uint32_t merge = 0; BYTES + merge < first_control; merge++) {
        gguf_string stem = l->tokens[stem_token(merge / LETTERS)];
        char letter = (char)('a' + merge % LETTERS);
        l->tokens[BYTES + merge] = join(l, stem, "", letter);
        l->merges[merge] = join(l, stem, " ", letter);
    }
    for (size_t i = 0; i < COUNT_OF(controls); i++)
        l->tokens[first_control + i] = (gguf_string){controls[i], strlen(controls[i])};
    for (uint32_t token = 0; token < count; token++)
        l->types[token] = token < first_control ? TOKEN_NORMAL : TOKEN_CONTROL;
}

bool synth_vocab_write(gguf_writer *writer, uint32_t count, sluice_error *err) {
    arena memory = {0};
    lists l = {.tokens = arena_alloc(&memory, count, sizeof *l.tokens, err),
               .merges = arena_alloc(&memory, count, sizeof *l.merges, err),
               .types = arena_alloc(&memory, count, sizeof *l.types, err),
               .free_text = arena_alloc(&memory, count, 2 * LONGEST, err)};
    bool ok = l.tokens && l.merges && l.types && l.free_text;
    if (ok) {
        uint32_t first_control = count - COUNT_OF(controls);
        fill(&l, count, first_control);
        gguf_put_string(writer, GGML_KEY("model"), "gpt2");
        gguf_put_string(writer, GGML_KEY("pre"), "qwen2");
        gguf_put_strings(writer, GGML_KEY("tokens"), l.tokens, count);
        gguf_put_numbers(writer, GGML_KEY("token_type"), GGUF_I32, l.types, count);
        gguf_put_strings(writer, GGML_KEY("merges"), l.merges, first_control - BYTES);
        gguf_put_u32(writer, GGML_KEY("bos_token_id"), first_control);
        gguf_put_u32(writer, GGML_KEY("eos_token_id"), count - 1);
        gguf_put_bool(writer, GGML_KEY("add_bos_token"), false);
        gguf_put_string(writer, "tokenizer.chat_template", chat_template);
    }
    arena_free(&memory);
    return ok;
}
