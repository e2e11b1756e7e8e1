/* Any step that we would not reproduce is refused: the model would otherwise run on the wrong tokens. */
#include "convert/hf_pipeline.h"

#include "text/spellings.h"

typedef struct {
    hf_pipeline *out;
    const char *regex; /* of a Split step */
    bool digits_first, byte_level, marks_spaces;
    sluice_error *err;
} survey;

typedef bool step_reader(survey *s, const json_t *step);

bool json_member_is(const json_t *object, const char *key, const char *text) {
    const char *value = json_string_value(json_object_get(object, key));
    return value && !strcmp(value, text);
}

static bool flag(const json_t *object, const char *key, bool absent) {
    const json_t *value = json_object_get(object, key);
    return json_is_boolean(value) ? json_is_true(value) : absent;
}

static bool is_type(const json_t *step, const char *type) {
    return json_member_is(step, "type", type);
}

static bool unsupported(const survey *s, const char *kind, const json_t *step) {
    const char *type = json_string_value(json_object_get(step, "type"));
    return FAIL(s->err, "the %s '%.100s' is not supported with these settings", kind, type ? type : "");
}

/* Reads one step, or those of a Sequence, which lists them under `list`. */
static bool read_steps(survey *s, const json_t *step, const char *list, step_reader *read) {
    if (!step || json_is_null(step))
        return true;
    if (!is_type(step, "Sequence"))
        return read(s, step);
    const json_t *steps = json_object_get(step, list);
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!read_steps(s, json_array_get(steps, i), list, read))
            return false;
    return true;
}

static bool read_normalizer(survey *s, const json_t *step) {
    if (is_type(step, "NFC"))
        s->out->nfc = true;
    else if (is_type(step, "Prepend") && json_member_is(step, "prepend", SPACE_MARK))
        s->out->add_space = true;
    else if (is_type(step, "Replace") && json_member_is(json_object_get(step, "pattern"), "String", " ") &&
             json_member_is(step, "content", SPACE_MARK))
        s->marks_spaces = true;
    else
        return unsupported(s, "normalizer", step);
    return true;
}

static void read_metaspace(survey *s, const json_t *step) {
    s->marks_spaces = true;
    s->out->splits_words = flag(step, "split", true);
    if (s->out->add_space || json_member_is(step, "prepend_scheme", "never") ||
        !flag(step, "add_prefix_space", true))
        return;
    s->out->add_space = true;
    s->out->prefix =
        json_member_is(step, "prepend_scheme", "first") ? PREFIX_FIRST_UNSPACED : PREFIX_UNSPACED;
}

static bool read_split(survey *s, const json_t *step) {
    const json_t *pattern = json_object_get(step, "pattern");
    if (s->marks_spaces && json_member_is(pattern, "String", " ") && !flag(step, "invert", false))
        return true; /* Gemma splits at spaces after it has replaced them all */
    /* Our patterns match all of a text, so keeping only the matches is the same as isolating them. */
    bool isolates = json_member_is(step, "behavior", "Isolated") ||
                    (json_member_is(step, "behavior", "Removed") && flag(step, "invert", false));
    if (s->regex)
        return FAIL(s->err, "splitting by more than one pattern is not supported");
    s->regex = json_string_value(json_object_get(pattern, "Regex"));
    return (s->regex && isolates) || unsupported(s, "pre-tokenizer", step);
}

static bool read_pre_tokenizer(survey *s, const json_t *step) {
    if (s->byte_level)
        return unsupported(s, "pre-tokenizer", step);
    if (is_type(step, "Split"))
        return read_split(s, step);
    if (is_type(step, "Metaspace") && json_member_is(step, "replacement", SPACE_MARK))
        read_metaspace(s, step);
    else if (is_type(step, "Digits") && flag(step, "individual_digits", false) && !s->regex)
        s->digits_first = true;
    else if (is_type(step, "ByteLevel") && !flag(step, "add_prefix_space", true) &&
             flag(step, "use_regex", true) == !s->regex)
        s->byte_level = true;
    else
        return unsupported(s, "pre-tokenizer", step);
    return true;
}

static bool read_post_processor(survey *s, const json_t *step) {
    if (is_type(step, "ByteLevel"))
        return true; /* it changes only offsets */
    if (!is_type(step, "TemplateProcessing"))
        return unsupported(s, "post-processor", step);
    const json_t *items = json_object_get(step, "single"), **place = &s->out->before;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *token = json_object_get(json_array_get(items, i), "SpecialToken");
        const char *name = json_string_value(json_object_get(token, "id"));
        if (!name) {
            place = &s->out->after;
            continue;
        }
        const json_t *ids =
            json_object_get(json_object_get(json_object_get(step, "special_tokens"), name), "ids");
        if (*place || json_array_size(ids) != 1)
            return FAIL(s->err, "putting more than one token before or after a text is not supported");
        *place = json_array_get(ids, 0);
    }
    return true;
}

static bool check_model(const json_t *model, sluice_error *err) {
    const char *type = json_string_value(json_object_get(model, "type"));
    if (type && strcmp(type, "BPE") != 0)
        return FAIL(err, "the tokenizer model '%.100s' is not supported, only BPE", type);
    if (!json_is_object(json_object_get(model, "vocab")) || !json_is_array(json_object_get(model, "merges")))
        return FAIL(err, "this is not a BPE tokenizer: it lacks model.vocab or model.merges");
    if (json_string_length(json_object_get(model, "continuing_subword_prefix")) ||
        json_string_length(json_object_get(model, "end_of_word_suffix")))
        return FAIL(err, "BPE with marks for the middle or end of a word is not supported");
    return true;
}

static bool choose_kind(const survey *s, const json_t *model) {
    hf_pipeline *out = s->out;
    out->whole_pieces = flag(model, "ignore_merges", false);
    if (s->byte_level && !s->marks_spaces && !out->add_space) {
        out->pattern = split_pattern_published(s->regex, s->digits_first, out->whole_pieces);
        return out->pattern || FAIL(s->err, "the split pattern %.600s%s is not supported", s->regex,
                                    s->digits_first ? " after cutting out digits" : "");
    }
    if (s->marks_spaces && flag(model, "byte_fallback", false) && !s->byte_level && !s->regex &&
        !s->digits_first && !out->nfc && !out->whole_pieces)
        return true;
    return FAIL(s->err, "only byte-level BPE and plain SentencePiece BPE with byte fallback are supported");
}

bool hf_pipeline_read(const json_t *tokenizer, hf_pipeline *out, sluice_error *err) {
    *out = (hf_pipeline){0};
    survey s = {.out = out, .err = err};
    const json_t *model = json_object_get(tokenizer, "model");
    return check_model(model, err) &&
           read_steps(&s, json_object_get(tokenizer, "normalizer"), "normalizers", read_normalizer) &&
           read_steps(&s, json_object_get(tokenizer, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer) &&
           read_steps(&s, json_object_get(tokenizer, "post_processor"), "processors", read_post_processor) &&
           choose_kind(&s, model);
}
