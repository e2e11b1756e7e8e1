/* The presets and the type mixes, held to the loader logs of published files. */
#include "convert/presets.h"

#include <criterion/criterion.h>
#include <stdlib.h>

static void expect_like_log(const char *name, size_t f32, size_t q4_k, size_t q6_k, double gibibytes) {
    sluice_error err;
    const preset *found = preset_find(name, &err);
    cr_assert(found, "%s", err.message);
    size_t count, by_format[FORMAT_ID_LIMIT] = {0};
    planned_tensor *tensors = blueprint_tensors(&found->model, mix_find("Q4_K_M", &err), &count, &err);
    cr_assert(tensors);
    uint64_t bytes = 0;
    for (const planned_tensor *t = tensors; t < tensors + count; t++) {
        by_format[t->format->id]++;
        bytes += format_row_bytes(t->format, t->shape[0]) * t->shape[1] * t->shape[2];
    }
    free(tensors);
    cr_expect_eq(count, f32 + q4_k + q6_k);
    cr_expect_eq(by_format[FORMAT_F32], f32);
    cr_expect_eq(by_format[FORMAT_Q4_K], q4_k);
    cr_expect_eq(by_format[FORMAT_Q6_K], q6_k);
    cr_expect_float_eq((double)bytes / GIB, gibibytes, 0.005);
}

Test(presets, qwen3_moe_is_like_the_published_file) {
    expect_like_log("qwen3-coder-30b-a3b", 241, 289, 49, 17.28);
    expect_like_log("qwen3-30b-a3b", 241, 289, 49, 17.28);
}

Test(presets, qwen2_is_like_the_published_file) {
    expect_like_log("qwen2.5-coder-7b", 141, 169, 29, 4.36);
}
