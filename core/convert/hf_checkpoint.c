/* Some things show only in the tensors: where the text model is, a tied output, an MTP block, MXFP4. Those
 * are settled first. Then each planned tensor claims its sources, and none may be left. */
#include "convert/hf_checkpoint.h"

#include "convert/hf_places.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

/* A table that follows from the config, and the scales with which FP8 kernels round activations. */
#define NEEDLESS "*.@(rotary_emb.inv_freq|input_scale|activation_scale|k_scale|v_scale)"

/* What the names of the text model's tensors start with, and that of its output. */
static const struct stem {
    const char *model, *output;
} stems[] = {{"model.", ""}, {"model.language_model.", ""}, {"language_model.model.", "language_model."}};

typedef struct {
    const char *folder;
    const safetensors *files;
    hf_config *config;
    const struct stem *stem;
    bool *used; /* for each of the checkpoint's tensors */
    sluice_error *err;
} matcher;

typedef struct {
    char text[160];
} short_text;

static short_text name_of(const matcher *m, const hf_place *place, int32_t layer, uint32_t expert) {
    short_text name;
    const char *stem = hf_place_is(place, "output.weight") ? m->stem->output : m->stem->model;
    const char *mark = strchr(place->name, '#');
    if (layer < 0)
        snprintf(name.text, sizeof name.text, "%s%s", stem, place->name);
    else if (!mark)
        snprintf(name.text, sizeof name.text, "%slayers.%d.%s", stem, layer, place->name);
    else
        snprintf(name.text, sizeof name.text, "%slayers.%d.%.*s%u%s", stem, layer, (int)(mark - place->name),
                 place->name, expert, mark + 1);
    return name;
}

static const safetensor *find(const matcher *m, const short_text *name, const char *ending) {
    char whole[2 * sizeof name->text];
    snprintf(whole, sizeof whole, "%s%s", name->text, ending);
    return safetensors_find(m->files, whole);
}

/* The tensor in the first place for its kind. */
static const safetensor *find_kind(const matcher *m, const char *kind, int32_t layer, const char *ending) {
    const hf_place *place = hf_places_of(m->config->family, kind);
    short_text name = name_of(m, place, layer, 0);
    return find(m, &name, ending);
}

static void settle_stem(matcher *m) {
    for (m->stem = stems + COUNT_OF(stems) - 1; m->stem > stems; m->stem--)
        if (find_kind(m, "output_norm.weight", -1, ""))
            return;
}

static bool compare(const safetensor *a, const safetensor *b, bool *same, sluice_error *err) {
    uint8_t left[16384], right[sizeof left];
    *same = a->format == b->format && !memcmp(a->shape, b->shape, sizeof a->shape);
    for (uint64_t at = 0; *same && at < a->bytes; at += sizeof left) {
        size_t size = MIN(a->bytes - at, sizeof left);
        if (!safetensor_read(a, at, left, size, err) || !safetensor_read(b, at, right, size, err))
            return false;
        *same = !memcmp(left, right, size);
    }
    return true;
}

/* A tied model's checkpoint may hold the output matrix as well. A copy is dropped; one that differs is kept,
 * as transformers 5 keeps it. */
static bool settle_tie(matcher *m, blueprint *model) {
    const safetensor *embedding = find_kind(m, "token_embd.weight", -1, "");
    const safetensor *output = find_kind(m, "output.weight", -1, "");
    if (model->features & HAS_OUTPUT || !embedding || !output)
        return true;
    bool *is_copy = &m->used[output - m->files->tensors];
    if (!compare(embedding, output, is_copy, m->err))
        return false;
    if (!*is_copy)
        model->features |= HAS_OUTPUT;
    return true;
}

/* transformers drops the block when it saves a model, but leaves it in the config. */
static void settle_mtp(const matcher *m, blueprint *model) {
    int32_t first = (int32_t)model->layers;
    if (!model->mtp_layers || !find_kind(m, "attn_norm.weight", first, "")) {
        model->mtp_layers = 0;
        return;
    }
    model->features |= (find_kind(m, "nextn.embed_tokens.weight", first, "") ? HAS_MTP_EMBEDDING : 0) |
                       (find_kind(m, "nextn.shared_head_head.weight", first, "") ? HAS_MTP_OUTPUT : 0);
}

/* Sizes of 1 are passed over: they change nothing in the data. */
static bool has_shape(const safetensor *tensor, const uint32_t *shape, size_t dimensions) {
    size_t at = 0;
    for (size_t i = 0; i < COUNT_OF(tensor->shape); i++) {
        while (at < dimensions && shape[at] == 1)
            at++;
        if (tensor->shape[i] != 1 && (at == dimensions || tensor->shape[i] != shape[at++]))
            return false;
    }
    return at == dimensions;
}

/* In PyTorch's order, as the checkpoint has it. */
static short_text show_shape(const uint32_t *shape, size_t dimensions) {
    short_text shown = {""};
    for (int at = 0; dimensions--;)
        if (shape[dimensions] != 1)
            at +=
                snprintf(shown.text + at, sizeof shown.text - at, "%s%u", at ? ", " : "", shape[dimensions]);
    return shown;
}

/* What a tensor may hold. */
typedef enum { FLOATS, FLOATS_OR_FP8, BYTES } content;

static const safetensor *claim(matcher *m, const short_text *name, const char *ending,
                               const uint32_t shape[4], content allowed) {
    const safetensor *found = find(m, name, ending);
    if (!found)
        FAIL(m->err, "%s has no tensor %s%s, which its config.json calls for", m->folder, name->text, ending);
    else if (!has_shape(found, shape, 4))
        FAIL(m->err, "%s: tensor %s has shape [%s], but config.json calls for [%s]", found->path, found->name,
             show_shape(found->shape, found->dimensions).text, show_shape(shape, 4).text);
    else if ((allowed == BYTES ? found->format != &safetensor_u8 : !found->format->decode) ||
             (found->format == &safetensor_fp8 && allowed != FLOATS_OR_FP8))
        FAIL(m->err, "%s: tensor %s cannot have type %s; use the model's unquantised checkpoint", found->path,
             found->name, found->format->name);
    else {
        m->used[found - m->files->tensors] = true;
        return found;
    }
    return NULL;
}

/* One scale serves a whole matrix, a row, or a block of the size that the config gives. */
static bool claim_fp8_scales(matcher *m, const short_text *name, uint32_t stacked, hf_matrix *matrix) {
    const char *ending = find(m, name, "_scale") ? "_scale" : "_scale_inv";
    const safetensor *found = find(m, name, ending);
    uint32_t columns = matrix->columns, rows = matrix->rows, *block = matrix->scale_block;
    bool per_matrix = found && has_shape(found, &stacked, 1);
    bool per_row = found && has_shape(found, (uint32_t[]){rows, stacked}, 2);
    /* A block may reach past the edges of the matrix. */
    block[0] = per_matrix || per_row ? INT32_MAX : m->config->scale_block[0];
    block[1] = per_matrix ? INT32_MAX : per_row ? 1 : m->config->scale_block[1];
    const uint32_t shape[] = {howmany(columns, block[0]), howmany(rows, block[1]), stacked, 1};
    matrix->scales = claim(m, name, ending, shape, FLOATS);
    return matrix->scales;
}

static bool claim_mxfp4(matcher *m, const short_text *name, uint32_t stacked, hf_matrix *matrix) {
    uint32_t across = matrix->columns / MXFP4_BLOCK, rows = matrix->rows;
    if (matrix->columns % MXFP4_BLOCK)
        return FAIL(m->err, "%s: the rows of %s are not whole MXFP4 blocks", m->folder, name->text);
    matrix->values = claim(m, name, "_blocks", (uint32_t[]){MXFP4_BLOCK / 2, across, rows, stacked}, BYTES);
    if (matrix->values)
        matrix->scales = claim(m, name, "_scales", (uint32_t[]){across, rows, stacked, 1}, BYTES);
    return matrix->scales;
}

static bool claim_matrix(matcher *m, const planned_tensor *tensor, const hf_place *place, uint32_t expert,
                         hf_matrix *matrix) {
    const blueprint *model = &m->config->model;
    short_text name = name_of(m, place, tensor->layer, expert);
    uint32_t stacked = strchr(place->name, '#') ? 1 : tensor->matrices;
    *matrix = (hf_matrix){.index = stacked == 1 ? 0 : expert,
                          .columns = tensor->columns,
                          .rows = place->stored_rows ? place->stored_rows(model) : tensor->rows};
    if (model->features & HAS_MXFP4_EXPERTS && tensor->dimensions == 3)
        return claim_mxfp4(m, &name, stacked, matrix);
    bool turned = matrix->transposed = place->transposed;
    const uint32_t shape[] = {turned ? matrix->rows : matrix->columns,
                              turned ? matrix->columns : matrix->rows, stacked, 1};
    matrix->values = claim(m, &name, "", shape, turned ? FLOATS : FLOATS_OR_FP8);
    return matrix->values &&
           (matrix->values->format != &safetensor_fp8 || claim_fp8_scales(m, &name, stacked, matrix));
}

/* The place where the checkpoint has the tensor, or else the first. */
static const hf_place *choose_place(const matcher *m, const planned_tensor *tensor) {
    const hf_place *first = hf_places_of(m->config->family, tensor->kind);
    for (const hf_place *place = first; hf_place_is(place, tensor->kind); place++)
        if (safetensors_find(m->files, name_of(m, place, tensor->layer, 0).text))
            return place;
    /* Of two tied tensors, some checkpoints keep the other name. */
    bool renamed = tensor->role == ROLE_EMBEDDING && !(m->config->model.features & HAS_OUTPUT) &&
                   find_kind(m, "output.weight", -1, "");
    return renamed ? hf_places_of(m->config->family, "output.weight") : first;
}

static bool find_source(matcher *m, const planned_tensor *tensor, arena *memory, hf_source *source) {
    source->place = choose_place(m, tensor);
    source->matrices = arena_alloc(memory, tensor->matrices, sizeof *source->matrices, m->err);
    for (uint32_t expert = 0; source->matrices && expert < tensor->matrices; expert++)
        if (!claim_matrix(m, tensor, source->place, expert, &source->matrices[expert]))
            return false;
    return source->matrices;
}

static bool check_all_used(const matcher *m) {
    const char *ignored = m->config->family->ignored;
    for (size_t i = 0; i < m->files->count; i++) {
        const safetensor *tensor = &m->files->tensors[i];
        if (!m->used[i] && fnmatch(NEEDLESS, tensor->name, FNM_EXTMATCH) &&
            (!ignored || fnmatch(ignored, tensor->name, FNM_EXTMATCH)))
            return FAIL(m->err, "%s: tensor %s is not part of the %s model that config.json describes",
                        tensor->path, tensor->name, m->config->model.architecture);
    }
    return true;
}

static bool match(matcher *m, const mix *type, hf_checkpoint *out) {
    blueprint *model = &out->config.model;
    settle_stem(m);
    settle_mtp(m, model);
    if (find_kind(m, "ffn_down_exps.weight", 0, "_blocks"))
        model->features |= HAS_MXFP4_EXPERTS;
    if (!settle_tie(m, model))
        return false;
    out->tensors = blueprint_tensors(model, type, &out->count, m->err);
    out->sources = out->tensors ? arena_alloc(&out->memory, out->count, sizeof *out->sources, m->err) : NULL;
    for (size_t i = 0; out->sources && i < out->count; i++)
        if (out->tensors[i].role != ROLE_ROPE_DIVISORS &&
            !find_source(m, &out->tensors[i], &out->memory, &out->sources[i]))
            return false;
    return out->sources && check_all_used(m);
}

bool hf_checkpoint_open(const char *folder, const mix *type, hf_checkpoint *out, sluice_error *err) {
    *out = (hf_checkpoint){0};
    const char *config = arena_printf(&out->memory, err, "%s/config.json", folder);
    if (!config || !hf_config_read(config, &out->config, err))
        return false;
    out->files = safetensors_open(folder, err);
    if (!out->files)
        return false;
    matcher m = {.folder = folder, .files = out->files, .config = &out->config, .err = err};
    m.used = arena_alloc(&out->memory, out->files->count, sizeof *m.used, err);
    return m.used && match(&m, type, out);
}

void hf_checkpoint_close(hf_checkpoint *checkpoint) {
    safetensors_close(checkpoint->files);
    free(checkpoint->tensors);
    arena_free(&checkpoint->memory);
}
