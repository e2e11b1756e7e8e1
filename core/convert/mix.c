/* The table of file types, and the rule that applies one to a tensor. */
#include "convert/mix.h"

#include <strings.h>

enum { LABEL_Q8_0 = 7, LABEL_MXFP4_MOE = 38, STOCK_MIXES = 7 };

#define ALL(format) .usual = (format), .boosted = (format), .output = (format), .qkv = (format)

/* clang-format off */
static const mix mixes[] = {
    {"F32",        0,               ALL(FORMAT_F32)},
    {"F16",        1,               ALL(FORMAT_F16)},
    {"BF16",       32,              ALL(FORMAT_BF16)},
    {"Q8_0",       LABEL_Q8_0,      ALL(FORMAT_Q8_0)},
    {"Q4_0",       2,               FORMAT_Q4_0, FORMAT_Q4_0, FORMAT_Q6_K, .qkv = FORMAT_Q4_0},
    {"Q4_K_M",     15,              FORMAT_Q4_K, FORMAT_Q6_K, FORMAT_Q6_K, .qkv = FORMAT_Q5_K},
    {"MXFP4_MOE",  LABEL_MXFP4_MOE, ALL(FORMAT_Q8_0), {FORMAT_MXFP4, FORMAT_MXFP4}},
    /* Google's for Gemma 3, and Unsloth's for Qwen3.5. */
    {"Q4_0_QAT",   2,               FORMAT_Q4_0, FORMAT_Q4_0, FORMAT_F16, .qkv = FORMAT_Q4_0},
    {"UD-Q4_K_XL", 15,              ALL(FORMAT_Q8_0), {FORMAT_Q4_K, FORMAT_Q5_K}, {FORMAT_Q5_K, FORMAT_Q6_K}},
    {"UD-IQ3_XXS", 23,              ALL(FORMAT_Q6_K), .experts = {FORMAT_IQ2_S, FORMAT_IQ3_XXS}},
};

/* The nearest label for a file of one format. */
static const uint8_t labels[FORMAT_ID_LIMIT] = {
    [FORMAT_F16] = 1, [FORMAT_Q4_0] = 2, [FORMAT_Q4_1] = 3, [FORMAT_Q8_0] = LABEL_Q8_0, [FORMAT_Q5_0] = 8,
    [FORMAT_Q5_1] = 9, [FORMAT_Q2_K] = 10, [FORMAT_Q3_K] = 11, [FORMAT_Q4_K] = 14, [FORMAT_Q5_K] = 16,
    [FORMAT_Q6_K] = 18, [FORMAT_IQ2_XXS] = 19, [FORMAT_IQ2_XS] = 20, [FORMAT_IQ3_XXS] = 23, [FORMAT_IQ1_S] = 24,
    [FORMAT_IQ4_NL] = 25, [FORMAT_IQ3_S] = 26, [FORMAT_IQ2_S] = 28, [FORMAT_IQ4_XS] = 30, [FORMAT_IQ1_M] = 31,
    [FORMAT_BF16] = 32, [FORMAT_MXFP4] = LABEL_MXFP4_MOE, [FORMAT_NVFP4] = 39, [FORMAT_IQ2_KL] = 155,
};
/* clang-format on */

static const format_info *format_named(const char *name) {
    const format_info *format = format_at(0);
    for (size_t next = 1; format && strcasecmp(name, format->name) != 0; next++)
        format = format_at(next);
    return format;
}

static bool refuse(const char *name, mix_range range, size_t mix_count, sluice_error *err) {
    const char *between = "";
    error_set(err, "cannot make type '%.64s'; choose one of", name);
    for (size_t i = 0; i < mix_count; i++)
        if (range == MIX_ENCODED || !format_named(mixes[i].name)) {
            error_set(err, "%s%s %s", err->message, between, mixes[i].name);
            between = ",";
        }
    for (size_t i = 0; range == MIX_ANY && format_at(i); i++)
        error_set(err, "%s, %s", err->message, format_at(i)->name);
    return false;
}

bool mix_find(const char *name, mix_range range, mix *out, sluice_error *err) {
    const format_info *format = range == MIX_ANY ? format_named(name) : NULL;
    if (format) {
        *out = (mix){format->name, labels[format->id], ALL(format->id), .uniform = true};
        return true;
    }
    size_t count = range == MIX_ANY ? COUNT_OF(mixes) : STOCK_MIXES;
    for (size_t i = 0; i < count; i++)
        if (!strcasecmp(name, mixes[i].name)) {
            *out = mixes[i];
            return true;
        }
    return refuse(name, range, count, err);
}

/* The first and last eighth, and every third layer between. */
static bool is_boosted(uint32_t layer, uint32_t layers) {
    return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

/* For rows that are not whole blocks: a format with smaller blocks, as llama-quantize chooses. */
static uint32_t fall_back(const format_info *format) {
    switch (format->id) {
    case FORMAT_Q4_K:
        return FORMAT_Q5_0;
    case FORMAT_Q5_K:
        return FORMAT_Q5_1;
    case FORMAT_Q6_K:
        return FORMAT_Q8_0;
    default:
        return format->block > 32 ? FORMAT_IQ4_NL : FORMAT_F16;
    }
}

const format_info *mix_format(const mix *type, mix_rank rank, uint32_t layer, uint32_t layers,
                              uint32_t row_length) {
    uint32_t sensitive = is_boosted(layer, layers) ? type->boosted : type->usual;
    const uint32_t *experts =
        type->last_experts[0] && layer + 1 == layers ? type->last_experts : type->experts;
    const uint32_t ids[] = {[RANK_EXACT] = FORMAT_F32,
                            [RANK_USUAL] = type->usual,
                            [RANK_SENSITIVE] = sensitive,
                            [RANK_OUTPUT] = type->output,
                            [RANK_QKV] = type->qkv,
                            [RANK_EXPERT_INPUT] = experts[0] ? experts[0] : type->usual,
                            [RANK_EXPERT_OUTPUT] = experts[1] ? experts[1] : sensitive,
                            [RANK_MXFP4] = type->uniform ? type->usual : FORMAT_MXFP4};
    const format_info *format = format_find(ids[rank]);
    while (row_length % format->block)
        format = format_find(fall_back(format));
    return format;
}

uint32_t mix_label(const mix *type, bool has_mxfp4_experts) {
    return has_mxfp4_experts && !type->uniform && type->file_type == LABEL_Q8_0 ? LABEL_MXFP4_MOE
                                                                                : type->file_type;
}
