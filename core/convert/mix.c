/* The table of file types, and the rule that applies one to a tensor. */
#include "convert/mix.h"

#include <strings.h>

static const mix mixes[] = {
    {"F32", 0, FORMAT_F32, FORMAT_F32, FORMAT_F32},
    {"F16", 1, FORMAT_F16, FORMAT_F16, FORMAT_F16},
    {"BF16", 32, FORMAT_BF16, FORMAT_BF16, FORMAT_BF16},
    {"Q8_0", 7, FORMAT_Q8_0, FORMAT_Q8_0, FORMAT_Q8_0},
    {"Q4_0", 2, FORMAT_Q4_0, FORMAT_Q4_0, FORMAT_Q6_K},
    {"Q4_K_M", 15, FORMAT_Q4_K, FORMAT_Q6_K, FORMAT_Q6_K},
};

const mix *mix_find(const char *name, sluice_error *err) {
    for (size_t i = 0; i < COUNT_OF(mixes); i++)
        if (!strcasecmp(name, mixes[i].name))
            return &mixes[i];
    error_set(err, "cannot make type '%.64s'; choose one of", name);
    for (size_t i = 0; i < COUNT_OF(mixes); i++)
        error_set(err, "%s%s %s", err->message, i ? "," : "", mixes[i].name);
    return NULL;
}

/* The first and last eighth, and every third layer between. */
static bool is_boosted(uint32_t layer, uint32_t layers) {
    return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

/* For rows that are not whole blocks: a format with smaller blocks that is at least as precise. */
static uint32_t fall_back(uint32_t id) {
    return id == FORMAT_Q4_K ? FORMAT_Q5_0 : id == FORMAT_Q6_K ? FORMAT_Q8_0 : FORMAT_F16;
}

const format_info *mix_format(const mix *type, mix_rank rank, uint32_t layer, uint32_t layers,
                              uint32_t row_length) {
    const uint32_t ids[] = {[RANK_EXACT] = FORMAT_F32,
                            [RANK_USUAL] = type->usual,
                            [RANK_SENSITIVE] = is_boosted(layer, layers) ? type->boosted : type->usual,
                            [RANK_OUTPUT] = type->output};
    const format_info *format = format_find(ids[rank]);
    while (row_length % format->block)
        format = format_find(fall_back(format->id));
    return format;
}
