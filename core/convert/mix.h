/* File types such as Q4_K_M: which format each matrix gets. */
#ifndef SLUICE_CONVERT_MIX_H
#define SLUICE_CONVERT_MIX_H

#include "base/error.h"
#include "formats/format.h"

typedef struct {
    const char *name;
    uint32_t file_type; /* the value of general.file_type */
    /* Format ids. */
    uint32_t usual, boosted, output, qkv;
    uint32_t experts[2];      /* gate and up, then down; 0 to treat them as a dense FFN's */
    uint32_t last_experts[2]; /* if the last layer's differ */
    bool uniform;             /* even experts that were published in MXFP4 take `usual` */
} mix;

typedef enum {
    RANK_EXACT, /* always F32 */
    RANK_USUAL,
    RANK_SENSITIVE, /* gets more bits in about half of the layers */
    RANK_OUTPUT,
    RANK_QKV, /* of a linear layer */
    RANK_EXPERT_INPUT,
    RANK_EXPERT_OUTPUT,
    RANK_MXFP4 /* experts that were published so */
} mix_rank;

typedef enum {
    MIX_ENCODED, /* llama-quantize's stock choices, for which we have encoders */
    MIX_ANY      /* also publishers' own; and a format's name stands for that format alone */
} mix_range;

/* `name` is in any letter case. */
bool mix_find(const char *name, mix_range range, mix *out, sluice_error *err);
const format_info *mix_format(const mix *type, mix_rank rank, uint32_t layer, uint32_t layers,
                              uint32_t row_length);
/* The value of general.file_type. */
uint32_t mix_label(const mix *type, bool has_mxfp4_experts);

#endif
