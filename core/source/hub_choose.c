/* Choosing a model among files by their names: a GGUF with the label asked for, or else safetensors. */
#include "source/hub_files.h"

#include "base/buffer.h"
#include "base/paths.h"
#include "convert/convert.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* With no QUANT, the first of these that exists: about four bits, then more. */
static const char *const default_labels[] = {
    "Q4_K_M", "Q4_K_S", "Q4_K",    "Q4_0",  "Q4_1",      "Q5_K_M", "Q5_K_S", "Q5_K", "Q5_0", "Q5_1",
    "Q6_K",   "Q8_0",   "Q4_K_XL", "MXFP4", "MXFP4_MOE", "BF16",   "F16",    "FP16", "F32",  "FP32"};

static const char *const label_patterns[] = {"Q[1-8]", "Q[1-8]_*", "[IT]Q[1-8]_*", "BF16",   "F16",
                                             "FP16",   "F32",      "FP32",         "MXFP4*", "NVFP4*"};

/* What a conversion reads besides config.json and the weights. */
static const char *const companion_names[] = {"generation_config.json", "tokenizer.json",
                                              "tokenizer_config.json", "chat_template.jinja",
                                              "model.safetensors.index.json"};

#define DIGITS "[0-9][0-9][0-9][0-9][0-9]"
#define DYNAMIC "UD-" /* Unsloth's mark on its own mixes, which people leave out */
enum { SHARD_SUFFIX = sizeof "-00001-of-00002.gguf" - 1, MAX_LABEL = 32, MAX_LISTED_BYTES = 700 };

/* A GGUF file, or the first shard of a split one. */
typedef struct {
    const hub_file *file;
    const char *stem;  /* the path without the shard numbers and .gguf */
    const char *label; /* NULL if the name has none */
    size_t shards;     /* 0 if not split */
} candidate;

typedef struct {
    candidate *at;
    size_t count;
} candidates;

static bool like(const char *pattern, const char *text) {
    return fnmatch(pattern, text, FNM_CASEFOLD) == 0;
}

static bool is_label(const char *start, size_t length) {
    char word[MAX_LABEL + 1] = "";
    if (length > MAX_LABEL)
        return false;
    memcpy(word, start, length);
    for (size_t i = 0; i < COUNT_OF(label_patterns); i++)
        if (like(label_patterns[i], word))
            return true;
    return false;
}

/* The last word that names a quantisation. An underscore can start a word but does not end one. */
static const char *find_label(const char *stem, size_t *length) {
    for (const char *word = stem + strlen(stem); word-- > stem;) {
        if (word > stem && isalnum((unsigned char)word[-1]))
            continue;
        *length = strcspn(word, "-./ ");
        if (!is_label(word, *length))
            continue;
        size_t mark = sizeof DYNAMIC - 1;
        if ((size_t)(word - stem) < mark || !like(DYNAMIC "*", word - mark))
            return word;
        *length += mark;
        return word - mark;
    }
    return NULL;
}

/* The shard's number from 1, or 0 for a file that is not split. */
static size_t shard_number(const char *path, size_t *shards) {
    *shards = 0;
    if (!like("*-" DIGITS "-of-" DIGITS ".gguf", path))
        return 0;
    const char *suffix = path + strlen(path) - SHARD_SUFFIX;
    *shards = strtoul(suffix + strlen("-00001-of-"), NULL, 10);
    return strtoul(suffix + 1, NULL, 10);
}

/* Vision projectors, draft heads, importance matrices, adapters and bare vocabularies are GGUF files too. */
static bool is_accessory(const candidate *c) {
    const char *name = paths_name(c->stem);
    return like("*mmproj*", name) || like("mtp[-_.]*", name) || like("mtp/*", c->stem) ||
           (c->label ? like("*-lora", name) : like("*imatrix*", name)) || like("*-vocab", name);
}

static bool add_candidate(arena *a, const hub_file *file, candidates *models, sluice_error *err) {
    candidate c = {.file = file};
    if (!like("*.gguf", file->path) || shard_number(file->path, &c.shards) > 1)
        return true;
    c.stem = arena_text(a, file->path, strlen(file->path) - (c.shards ? SHARD_SUFFIX : strlen(".gguf")), err);
    if (!c.stem)
        return false;
    size_t length = 0;
    const char *label = find_label(c.stem, &length);
    if (label && !(c.label = arena_text(a, label, length, err)))
        return false;
    if (!is_accessory(&c))
        models->at[models->count++] = c;
    return true;
}

typedef enum { NO_MATCH, WITHOUT_MARK, EXACT, WHOLE_PATH } match;

static match match_of(const candidate *c, const char *quant) {
    if (strcmp(quant, c->file->path) == 0)
        return WHOLE_PATH;
    if (!strcasecmp(quant, paths_name(c->file->path)) || (c->label && !strcasecmp(quant, c->label)))
        return EXACT;
    bool marked = c->label && like(DYNAMIC "*", c->label);
    return marked && !strcasecmp(quant, c->label + strlen(DYNAMIC)) ? WITHOUT_MARK : NO_MATCH;
}

/* Keeps only the best matches, if there are any. */
static match narrow(candidates *models, const char *quant) {
    match best = NO_MATCH;
    for (size_t i = 0; i < models->count; i++)
        best = MAX(best, match_of(&models->at[i], quant));
    size_t kept = 0;
    for (size_t i = 0; i < models->count; i++)
        if (match_of(&models->at[i], quant) == best)
            models->at[kept++] = models->at[i];
    models->count = kept;
    return best;
}

/* The one model that these are, or NULL. Some repositories hold a model both whole and split. */
static const candidate *only_model(const candidates *models) {
    const candidate *chosen = models->at;
    for (size_t i = 1; i < models->count; i++) {
        if (strcmp(models->at[i].stem, chosen->stem) != 0)
            return NULL;
        if (models->at[i].shards < chosen->shards)
            chosen = &models->at[i];
    }
    return chosen;
}

/* Follows the present message with what may be written after the colon. */
static bool fail_listing(const candidates *models, bool by_label, sluice_error *err) {
    buffer names = {0};
    bool ok = true;
    size_t i = 0;
    for (; ok && i < models->count && names.size < MAX_LISTED_BYTES; i++) {
        const candidate *c = &models->at[i];
        ok = buffer_printf(&names, err, "%s%s", i ? ", " : "",
                           by_label && c->label ? c->label : c->file->path);
    }
    if (ok)
        FAIL(err, "%s; after a colon, name one of %s%s", err->message, names.data,
             i < models->count ? ", ..." : "");
    buffer_free(&names);
    return false;
}

static bool take_shards(arena *a, const hub_files *list, const candidate *model, hub_files *out,
                        sluice_error *err) {
    if (!model->shards)
        return hub_files_add(a, out, *model->file, err);
    hub_file *shards = arena_alloc(a, model->shards, sizeof *shards, err);
    if (!shards)
        return false;
    size_t stem = strlen(model->stem);
    for (const hub_file *file = list->at; file < list->at + list->count; file++) {
        size_t count, number = shard_number(file->path, &count);
        if (number && number <= count && count == model->shards &&
            strlen(file->path) == stem + SHARD_SUFFIX && strncmp(file->path, model->stem, stem) == 0)
            shards[number - 1] = *file;
    }
    for (size_t i = 0; i < model->shards; i++)
        if (!shards[i].path)
            return FAIL(err, "shard %s-%05zu-of-%05zu.gguf is missing", model->stem, i + 1, model->shards);
    *out = (hub_files){shards, model->shards, model->shards};
    return true;
}

static bool choose_safetensors(arena *a, const hub_files *list, const char *quant, hub_choice *out,
                               sluice_error *err) {
    if (!hub_files_has(list, "*.safetensors"))
        return FAIL(err, "it holds no safetensors files");
    if (!hub_files_has(list, "config.json"))
        return FAIL(err, "it holds safetensors but no config.json, so it is not a whole model");
    out->type = convert_type_name(quant, err);
    if (!out->type || !hub_files_take(a, list, "config.json", &out->files, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(companion_names); i++)
        if (!hub_files_take(a, list, companion_names[i], &out->files, err))
            return false;
    /* "consolidated" files are a second copy, in Mistral's own layout. */
    const char *weights =
        hub_files_has(list, "model.safetensors") ? "model.safetensors" : "!(consolidated*).safetensors";
    return hub_files_take(a, list, weights, &out->files, err);
}

/* Narrows `models` to what the wish, or else the first default that exists, matches. */
static match narrow_to_wish(candidates *models, const hub_wish *wish, bool *best) {
    const char *const *labels = wish->quant ? &wish->quant : default_labels;
    size_t count = wish->quant ? 1 : wish->no_default ? 0 : COUNT_OF(default_labels);
    for (size_t i = 0; i < count; i++) {
        match found = narrow(models, labels[i]);
        *best = i == 0 && found >= EXACT;
        if (found)
            return found;
    }
    return NO_MATCH;
}

bool hub_choose(arena *a, const hub_files *list, const hub_wish *wish, hub_choice *out, sluice_error *err) {
    *out = (hub_choice){0};
    candidates models = {arena_alloc(a, list->count, sizeof(candidate), err), 0};
    if (!models.at)
        return false;
    for (size_t i = 0; !wish->safetensors && i < list->count; i++)
        if (!add_candidate(a, &list->at[i], &models, err))
            return false;
    if (!models.count && !wish->safetensors && !hub_files_has(list, "*.safetensors"))
        return FAIL(err, "it holds neither a GGUF model nor safetensors files");
    if (!models.count)
        return choose_safetensors(a, list, wish->quant, out, err);

    match found = narrow_to_wish(&models, wish, &out->best);
    if (wish->quant && !found) {
        if (choose_safetensors(a, list, wish->quant, out, err))
            return true;
        FAIL(err, "it holds no %s", wish->quant);
        return fail_listing(&models, true, err);
    }
    const candidate *model = only_model(&models);
    if (model)
        return take_shards(a, list, model, &out->files, err);
    FAIL(err, "it holds several GGUF models%s", found ? " of this type" : "");
    return fail_listing(&models, !found && !wish->no_default, err);
}
