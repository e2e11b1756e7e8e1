/* Opening a model, and checking its file against its architecture before any weight is read. */
#include "models/architectures.h"
#include "source/source.h"

#include <stdlib.h>

#define ARCHITECTURE_ENTRY(name) &name##_architecture,

static bool find_architecture(sluice_model *model, sluice_error *err) {
    static const architecture *const known[] = {ARCHITECTURES(ARCHITECTURE_ENTRY)};
    gguf_string name = {0};
    if (!gguf_get_string(model->file, "general.architecture", &name, err))
        return false;
    if (!name.data)
        return FAIL(err, "key general.architecture is missing, so this is not a model");
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (gguf_string_is(name, known[i]->name))
            model->architecture = known[i];
    if (model->architecture)
        return true;
    FAIL(err, "architecture '%.*s' is not supported; these are:", (int)MIN(name.length, 64), name.data);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        FAIL(err, "%s %s", err->message, known[i]->name);
    return false;
}

static bool read_dimensions(sluice_model *model, sluice_error *err) {
    key_reader keys = {.file = model->file, .architecture = model->architecture->name, .err = err};
    read_common_dimensions(&keys, &model->dims);
    model->architecture->read(&keys, &model->dims);
    rope_read(&keys, &model->dims, model->ropes);
    keys_refuse_unhandled(&keys);
    if (keys.failed)
        return false;
    const gguf_tensor *embedding = gguf_find_tensor(model->file, "token_embd.weight");
    if (!embedding)
        return FAIL(err, "tensor token_embd.weight is missing%s",
                    model->file->tensor_count ? "" : ": the file holds no weights at all");
    model->dims.vocabulary = embedding->shape[1];
    return true;
}

bool model_has_state(const sluice_model *model, state_kind kind) {
    return memchr(model->dims.states, (int)kind, model->dims.layers);
}

bool model_build(const sluice_model *model, model_capacity capacity, graph *g, model_ports *ports,
                 sluice_error *err) {
    model_builder b = {.model = model, .dims = &model->dims, .capacity = capacity, .graph = g};
    block_ports(&b);
    model->architecture->build(&b);
    *ports = b.ports;
    return graph_ok(g, err);
}

static bool in_draft_layer(const dimensions *d, const char *name) {
    unsigned long layer = strncmp(name, "blk.", 4) ? 0 : strtoul(name + 4, NULL, 10);
    return layer >= d->layers && layer < d->layers + d->draft_layers;
}

/* Any other tensor that nothing reads belongs to some variant of the model that would give other results. */
static bool find_running_tensors(sluice_model *model, const graph *g, sluice_error *err) {
    const gguf *file = model->file;
    model->runs = arena_alloc(&model->memory, file->tensor_count, sizeof *model->runs, err);
    if (!model->runs)
        return false;
    for (const graph_value *value = g->values; value; value = value->next)
        if (value->weight)
            model->runs[value->weight - file->tensors] = true;
    for (size_t i = 0; i < file->tensor_count; i++) {
        const gguf_tensor *t = &file->tensors[i];
        model->runs[i] |= t == model->ropes[STATE_FULL].divisors;
        if (!model->runs[i] && !in_draft_layer(&model->dims, t->name))
            return FAIL(err, "tensor %s has no place in architecture %s", t->name, model->architecture->name);
    }
    return true;
}

static bool check_tensors(sluice_model *model, sluice_error *err) {
    graph trial = {0};
    model_ports ports;
    bool ok = model_build(model, (model_capacity){1, 1, 1, 1, SLUICE_F16, SLUICE_F16}, &trial, &ports, err) &&
              find_running_tensors(model, &trial, err);
    graph_free(&trial);
    return ok;
}

static const char *file_type_name(int64_t label) {
    static const char *const names[] = {
        [0] = "F32",        [1] = "F16",      [2] = "Q4_0",    [3] = "Q4_1",    [7] = "Q8_0",
        [8] = "Q5_0",       [9] = "Q5_1",     [10] = "Q2_K",   [11] = "Q3_K_S", [12] = "Q3_K_M",
        [13] = "Q3_K_L",    [14] = "Q4_K_S",  [15] = "Q4_K_M", [16] = "Q5_K_S", [17] = "Q5_K_M",
        [18] = "Q6_K",      [19] = "IQ2_XXS", [20] = "IQ2_XS", [21] = "Q2_K_S", [22] = "IQ3_XS",
        [23] = "IQ3_XXS",   [24] = "IQ1_S",   [25] = "IQ4_NL", [26] = "IQ3_S",  [27] = "IQ3_M",
        [28] = "IQ2_S",     [29] = "IQ2_M",   [30] = "IQ4_XS", [31] = "IQ1_M",  [32] = "BF16",
        [38] = "MXFP4_MOE", [39] = "NVFP4",   [155] = "IQ2_KL"};
    return (size_t)label < COUNT_OF(names) && names[label] ? names[label] : "mixed";
}

static bool describe(sluice_model *model, sluice_error *err) {
    const gguf *file = model->file;
    gguf_string name = {model->architecture->name, strlen(model->architecture->name)};
    int64_t label = INT32_MAX;
    if (!gguf_get_string(file, "general.name", &name, err) ||
        !gguf_get_int(file, "general.file_type", 0, UINT32_MAX, &label, err))
        return false;
    model->info = (sluice_model_info){.path = file->path,
                                      .name = arena_text(&model->memory, name.data, name.length, err),
                                      .architecture = model->architecture->name,
                                      .file_type = file_type_name(label),
                                      .layers = (int32_t)model->dims.layers,
                                      .logits = (int32_t)model->dims.vocabulary,
                                      .trained_context = (int32_t)model->dims.context};
    for (const gguf_tensor *t = file->tensors; t < file->tensors + file->tensor_count; t++) {
        if (!model->runs[t - file->tensors])
            continue;
        model->info.bytes += t->bytes;
        model->info.parameters += (uint64_t)t->shape[0] * t->shape[1] * t->shape[2];
    }
    return model->info.name;
}

static bool load(sluice_model *model, const char *source, sluice_error *err) {
    char *path = source_resolve(source, err);
    model->file = path ? gguf_open(path, GGUF_WHOLE, err) : NULL;
    free(path);
    if (!model->file)
        return false;
    return (find_architecture(model, err) && read_dimensions(model, err) && check_tensors(model, err) &&
            describe(model, err)) ||
           FAIL_WITHIN(err, "%s", model->file->path);
}

sluice_model *sluice_model_open(const sluice_config *config, sluice_error *err) {
    sluice_model *model = allocate(1, sizeof *model, err);
    if (model && load(model, config->model, err))
        return model;
    sluice_model_close(model);
    return NULL;
}

void sluice_model_close(sluice_model *model) {
    if (!model)
        return;
    gguf_close(model->file);
    arena_free(&model->memory);
    free(model);
}

const sluice_model_info *sluice_model_describe(const sluice_model *model) {
    return &model->info;
}
