/* The steps of a conversion: read the config, match every planned tensor with the checkpoint's and the
 * reverse, and only then write. */
#include "convert/convert.h"

#include "base/machine.h"
#include "convert/hf_config.h"
#include "convert/hf_vocab.h"
#include "convert/transcode.h"
#include "sluice_internal.h"
#include "weights/source.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_TYPE "Q8_0"
#define EMBEDDING "model.embed_tokens.weight"
#define OUTPUT "lm_head.weight"
/* Older checkpoints saved this table, which follows from the config. transformers ignores it too. */
#define DERIVED_TENSORS "*.rotary_emb.inv_freq"

typedef struct {
    const char *folder;
    const mix *type;
    blueprint model;
    safetensors *checkpoint;
    bool *used; /* for each of the checkpoint's tensors */
    planned_tensor *tensors;
    size_t count;
    matrix_source **sources; /* for each planned tensor */
    arena memory;
    sluice_error *err;
} job;

const char *convert_type_name(const char *type, sluice_error *err) {
    const mix *found = mix_find(type ? type : DEFAULT_TYPE, err);
    return found ? found->name : NULL;
}

bool convert_check_config(const char *config_json_path, sluice_error *err) {
    blueprint model;
    return hf_config_read(config_json_path, &model, err);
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
static bool settle_tie(job *j) {
    const safetensor *embedding = safetensors_find(j->checkpoint, EMBEDDING);
    const safetensor *output = safetensors_find(j->checkpoint, OUTPUT);
    if (j->model.features & HAS_OUTPUT || !embedding || !output)
        return true;
    bool *is_copy = &j->used[output - j->checkpoint->tensors];
    if (!compare(embedding, output, is_copy, j->err))
        return false;
    if (!*is_copy)
        j->model.features |= HAS_OUTPUT;
    return true;
}

typedef struct {
    char text[48];
} shape_text;

/* In PyTorch's order, as the checkpoint has it. */
static shape_text show_shape(const uint32_t *shape, uint32_t dimensions) {
    shape_text shown = {""};
    for (int at = 0; dimensions--;)
        at += snprintf(shown.text + at, sizeof shown.text - at, "%u%s", shape[dimensions],
                       dimensions ? ", " : "");
    return shown;
}

static const safetensor *claim(job *j, const char *name, const uint32_t shape[3], uint32_t dimensions) {
    const safetensor *found = safetensors_find(j->checkpoint, name);
    if (!found) {
        FAIL(j->err, "%s has no tensor %s, which its config.json calls for", j->folder, name);
        return NULL;
    }
    if (found->dimensions != dimensions || memcmp(found->shape, shape, sizeof found->shape) != 0) {
        FAIL(j->err, "%s: tensor %s has shape [%s], but config.json calls for [%s]", found->path, name,
             show_shape(found->shape, found->dimensions).text, show_shape(shape, dimensions).text);
        return NULL;
    }
    j->used[found - j->checkpoint->tensors] = true;
    return found;
}

static bool find_experts(job *j, const planned_tensor *tensor, matrix_source *sources) {
    const uint32_t *shape = tensor->shape;
    char name[128];
    snprintf(name, sizeof name, "%s%s", tensor->prefix, tensor->fused_suffix);
    bool fused = safetensors_find(j->checkpoint, name);
    for (uint32_t expert = 0; expert < shape[2]; expert++) {
        matrix_source *source = &sources[expert];
        if (fused) {
            source->tensor =
                claim(j, name, (uint32_t[]){shape[0], shape[1] * tensor->fused_parts, shape[2]}, 3);
            source->first =
                (uint64_t)shape[0] * shape[1] * (expert * tensor->fused_parts + tensor->fused_part);
        } else {
            snprintf(name, sizeof name, "%s%u.%s", tensor->prefix, expert, tensor->suffix);
            source->tensor = claim(j, name, (uint32_t[]){shape[0], shape[1], 1}, 2);
        }
        if (!source->tensor)
            return false;
    }
    return true;
}

static bool find_sources(job *j, const planned_tensor *tensor, matrix_source *sources) {
    if (tensor->role == ROLE_ROPE_DIVISORS)
        return true;
    if (tensor->dimensions == 3)
        return find_experts(j, tensor, sources);
    char name[128];
    snprintf(name, sizeof name, "%s%s", tensor->prefix, tensor->suffix);
    /* Of two tied tensors, some checkpoints keep the other name. */
    bool renamed = tensor->role == ROLE_EMBEDDING && !(j->model.features & HAS_OUTPUT) &&
                   !safetensors_find(j->checkpoint, name) && safetensors_find(j->checkpoint, OUTPUT);
    sources->tensor = claim(j, renamed ? OUTPUT : name, tensor->shape, tensor->dimensions);
    return sources->tensor;
}

static bool check_all_used(const job *j) {
    for (size_t i = 0; i < j->checkpoint->count; i++) {
        const safetensor *tensor = &j->checkpoint->tensors[i];
        if (!j->used[i] && fnmatch(DERIVED_TENSORS, tensor->name, 0))
            return FAIL(j->err, "%s: tensor %s is not part of the %s model that config.json describes",
                        tensor->path, tensor->name, j->model.architecture);
    }
    return true;
}

static bool match_tensors(job *j) {
    j->used = arena_alloc(&j->memory, j->checkpoint->count, sizeof *j->used, j->err);
    if (!j->used || !settle_tie(j))
        return false;
    j->tensors = blueprint_tensors(&j->model, j->type, &j->count, j->err);
    j->sources = j->tensors ? arena_alloc(&j->memory, j->count, sizeof(matrix_source *), j->err) : NULL;
    if (!j->sources)
        return false;
    for (size_t i = 0; i < j->count; i++) {
        j->sources[i] = arena_alloc(&j->memory, j->tensors[i].shape[2], sizeof(matrix_source), j->err);
        if (!j->sources[i] || !find_sources(j, &j->tensors[i], j->sources[i]))
            return false;
    }
    return check_all_used(j);
}

static bool read_folder(job *j) {
    const char *config = arena_printf(&j->memory, j->err, "%s/config.json", j->folder);
    if (!config || !hf_config_read(config, &j->model, j->err))
        return false;
    j->checkpoint = safetensors_open(j->folder, j->err);
    return j->checkpoint && match_tensors(j);
}

static bool write_tensors(const job *j, gguf_writer *writer, int threads) {
    transcoder *t = transcoder_new(threads, j->err);
    bool ok = t;
    for (size_t i = 0; ok && i < j->count; i++)
        ok = j->tensors[i].role == ROLE_ROPE_DIVISORS
                 ? blueprint_write_divisors(writer, &j->model, j->err)
                 : transcode(t, &j->tensors[i], j->sources[i], j->model.head_width, writer, j->err);
    transcoder_free(t);
    return ok;
}

static bool write_file(const job *j, const char *path, int threads) {
    gguf_writer *writer = gguf_writer_new(j->err);
    if (!writer)
        return false;
    blueprint_put(writer, &j->model, j->type, j->tensors, j->count);
    bool ok = hf_vocab_write(writer, j->folder, j->model.vocabulary, j->err) &&
              gguf_write_header(writer, path, j->err) && write_tensors(j, writer, threads) &&
              gguf_write_end(writer, j->err);
    gguf_writer_free(writer);
    return ok;
}

bool convert_folder(const char *folder, const char *out_path, const char *type, int threads,
                    sluice_error *err) {
    job j = {.folder = folder, .type = mix_find(type ? type : DEFAULT_TYPE, err), .err = err};
    bool ok = j.type && read_folder(&j) &&
              write_file(&j, out_path, threads > 0 ? threads : machine_default_threads());
    safetensors_close(j.checkpoint);
    free(j.tensors);
    arena_free(&j.memory);
    return ok;
}

bool sluice_convert(const char *source, const char *out_path, const char *type, int32_t threads,
                    sluice_error *err) {
    /* The arguments are checked before a download that may take hours. */
    if (!convert_type_name(type, err) || !gguf_check_path(out_path, err))
        return false;
    char *folder = source_folder(source, err);
    bool ok = folder && convert_folder(folder, out_path, type, threads, err);
    free(folder);
    return ok;
}
