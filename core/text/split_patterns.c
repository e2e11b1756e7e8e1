/* The table of split patterns. */
#include "text/split_patterns.h"

#include <string.h>

/* Each pattern is written once, over the spelling of white space inside a class (IN), outside one (SPACE) and
 * negated (SOLID). Published patterns are Oniguruma's; PCRE2's \s would also take U+180E. */
#define PUBLISHED(pattern) pattern("\\s", "\\s", "\\S")
#define WHITE "\\t-\\r\\x{85}\\p{Z}"
#define EXPRESSION(pattern) pattern(WHITE, "[" WHITE "]", "[^" WHITE "]")
#define BOTH(pattern) .published = PUBLISHED(pattern), .expression = EXPRESSION(pattern)

#define ENDINGS "'s|'t|'re|'ve|'m|'ll|'d"
#define ANY_CASE_ENDINGS "(?i:" ENDINGS ")"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SIGNS(IN) "| ?[^" IN "\\p{L}\\p{N}]+"
#define SPACES(SPACE, SOLID) "|" SPACE "+(?!" SOLID ")|" SPACE "+"
#define LINES(SPACE, SOLID) "|" SPACE "*[\\r\\n]+" SPACES(SPACE, SOLID)

/* clang-format off */
#define GPT2(IN, SPACE, SOLID) ENDINGS "| ?\\p{L}+| ?\\p{N}+" SIGNS(IN) SPACES(SPACE, SOLID)
/* With digits cut out first, white space before one is at the end of its text. */
#define SMOLLM(IN, SPACE, SOLID) ENDINGS "| ?\\p{L}+|\\p{N}" SIGNS(IN) SPACES(SPACE, "[^" IN "\\p{N}]")
#define QWEN2(IN, SPACE, SOLID) \
    ANY_CASE_ENDINGS "|" LEAD "\\p{L}+|\\p{N}" SIGNS(IN) "[\\r\\n]*" LINES(SPACE, SOLID)
#define QWEN35(IN, SPACE, SOLID) \
    ANY_CASE_ENDINGS "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^" IN "\\p{L}\\p{M}\\p{N}]+[\\r\\n]*" LINES(SPACE, SOLID)
#define LLAMA3(IN, SPACE, SOLID) \
    ANY_CASE_ENDINGS "|" LEAD "\\p{L}+|\\p{N}{1,3}" SIGNS(IN) "[\\r\\n]*" LINES(SPACE, SOLID)
#define GPT4O(IN, SPACE, SOLID) \
    LEAD UPPER "*" LOWER "+" ANY_CASE_ENDINGS "?|" LEAD UPPER "+" LOWER "*" ANY_CASE_ENDINGS "?|\\p{N}{1,3}" \
    SIGNS(IN) "[\\r\\n/]*" LINES(SPACE, SOLID)

static const split_pattern patterns[] = {
    {{"gpt-2", "phi-2", "gigachat", "mellum", "exaone4", "jais", "trillion"}, BOTH(GPT2)},
    {{"smollm", "starcoder", "refact", "codeshell"}, .published = PUBLISHED(GPT2),
     .expression = EXPRESSION(SMOLLM), .digits_first = true},
    {{"qwen2", "deepseek-r1-qwen", "megrez", "kormo", "f2llmv2"}, BOTH(QWEN2), .nfc = true},
    {{"qwen35"}, BOTH(QWEN35), .nfc = true},
    {{"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "pixtral", "midm-2.0", "lfm2"}, BOTH(LLAMA3),
     .whole_pieces = true, .adds_bos = true},
    {{"glm4", "chatglm-bpe", "dbrx", "smaug-bpe"}, BOTH(LLAMA3)},
    {{"gpt-4o", "llama4", "kanana2", "minimax-m2"}, BOTH(GPT4O)},
};
/* clang-format on */

const split_pattern *split_pattern_named(gguf_string name, sluice_error *err) {
    for (const split_pattern *p = patterns; p < patterns + COUNT_OF(patterns); p++)
        for (size_t i = 0; i < COUNT_OF(p->names) && p->names[i]; i++)
            if (gguf_string_is(name, p->names[i]))
                return p;
    FAIL(err,
         "the pre-tokenizer '%.*s' is not supported; use a model with one of:", (int)MIN(name.length, 100),
         name.data);
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        FAIL(err, "%s%s %s", err->message, i ? "," : "", patterns[i].names[0]);
    return NULL;
}

const split_pattern *split_pattern_published(const char *published, bool digits_first, bool whole_pieces) {
    const split_pattern *found = NULL;
    for (const split_pattern *p = patterns; p < patterns + COUNT_OF(patterns); p++)
        if (!strcmp(published ? published : PUBLISHED(GPT2), p->published) &&
            p->digits_first == digits_first && (!found || p->whole_pieces == whole_pieces))
            found = p;
    return found;
}
