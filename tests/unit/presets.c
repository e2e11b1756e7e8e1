/* The presets and the type mixes, held to the loader logs of published files. */
#include "convert/presets.h"

#include <criterion/criterion.h>
#include <stdlib.h>

typedef struct {
    const char *preset, *type;
    double gibibytes; /* 0 if not known */
    uint16_t counts[FORMAT_ID_LIMIT];
} loader_log;

/* clang-format off */
static const loader_log logs[] = {
    {"qwen3-coder-30b-a3b", NULL, 17.28, {[FORMAT_F32] = 241, [FORMAT_Q4_K] = 289, [FORMAT_Q6_K] = 49}},
    {"qwen3-30b-a3b",       NULL, 17.28, {[FORMAT_F32] = 241, [FORMAT_Q4_K] = 289, [FORMAT_Q6_K] = 49}},
    {"qwen2.5-coder-7b",    NULL, 4.36,  {[FORMAT_F32] = 141, [FORMAT_Q4_K] = 169, [FORMAT_Q6_K] = 29}},
    {"gpt-oss-20b",         NULL, 11.27, {[FORMAT_F32] = 289, [FORMAT_Q8_0] = 98, [FORMAT_MXFP4] = 72}},
    {"gpt-oss-120b",        NULL, 59.02, {[FORMAT_F32] = 433, [FORMAT_Q8_0] = 146, [FORMAT_MXFP4] = 108}},
    {"gpt-oss-20b",     "Q4_K_M", 10.81, {[FORMAT_F32] = 289, [FORMAT_Q5_0] = 61, [FORMAT_Q8_0] = 13,
                                          [FORMAT_Q4_K] = 24, [FORMAT_MXFP4] = 72}},
    {"qwen3.5-35b-a3b",     NULL, 20.70, {[FORMAT_F32] = 301, [FORMAT_Q8_0] = 312, [FORMAT_Q4_K] = 78,
                                          [FORMAT_Q5_K] = 41, [FORMAT_Q6_K] = 1}},
    /* These figures are worked out from the models' configs; no log confirms them. */
    {"gemma-3-4b",          NULL, 2.93,  {[FORMAT_F32] = 205, [FORMAT_F16] = 1, [FORMAT_Q4_0] = 238}},
    {"glm-4.5-air",         NULL, 67.85, {[FORMAT_F32] = 331, [FORMAT_Q4_K] = 355, [FORMAT_Q5_0] = 48,
                                          [FORMAT_Q8_0] = 45, [FORMAT_Q6_K] = 24}},
    {"qwen3-coder-next",    NULL, 0,     {[FORMAT_F32] = 361, [FORMAT_Q4_K] = 391, [FORMAT_Q5_K] = 36,
                                          [FORMAT_Q6_K] = 55}},
    {"qwen3.5-397b-a17b",   NULL, 0,     {[FORMAT_F32] = 451, [FORMAT_IQ2_S] = 120, [FORMAT_IQ3_XXS] = 60,
                                          [FORMAT_Q6_K] = 467}},
    {"qwen3-coder-next", "MXFP4_MOE", 40.73, {[FORMAT_F32] = 361, [FORMAT_Q8_0] = 338, [FORMAT_MXFP4] = 144}},
};
/* clang-format on */

static void expect_like(const loader_log *log) {
    sluice_error err;
    mix type;
    const preset *found = preset_find(log->preset, &err);
    cr_assert(found && mix_find(log->type ? log->type : found->type, MIX_ANY, &type, &err), "%s",
              err.message);
    blueprint model = preset_model(found);
    size_t count, counts[FORMAT_ID_LIMIT] = {0};
    planned_tensor *tensors = blueprint_tensors(&model, &type, &count, &err);
    cr_assert(tensors);
    uint64_t bytes = 0;
    for (const planned_tensor *t = tensors; t < tensors + count; t++) {
        counts[t->format->id]++;
        bytes += format_row_bytes(t->format, t->shape[0]) * t->shape[1] * t->shape[2];
    }
    free(tensors);
    for (uint32_t id = 0; id < FORMAT_ID_LIMIT; id++)
        cr_expect_eq(counts[id], log->counts[id], "%s has %zu tensors of type %u", log->preset, counts[id],
                     id);
    if (log->gibibytes > 0)
        cr_expect_float_eq((double)bytes / GIB, log->gibibytes, 0.005, "%s has %.3f GiB", log->preset,
                           (double)bytes / GIB);
}

Test(presets, are_like_the_published_files) {
    for (size_t i = 0; i < COUNT_OF(logs); i++)
        expect_like(&logs[i]);
}
