/* File types such as Q4_K_M: which format each matrix gets. These are llama-quantize's stock choices. */
#ifndef SLUICE_CONVERT_MIX_H
#define SLUICE_CONVERT_MIX_H

#include "base/error.h"
#include "formats/format.h"

typedef struct {
    const char *name;
    uint32_t file_type;              /* the value of general.file_type */
    uint32_t usual, boosted, output; /* format ids */
} mix;

typedef enum {
    RANK_EXACT, /* always F32 */
    RANK_USUAL,
    RANK_SENSITIVE, /* gets more bits in about half of the layers */
    RANK_OUTPUT
} mix_rank;

/* `name` is in any letter case. */
const mix *mix_find(const char *name, sluice_error *err);
const format_info *mix_format(const mix *type, mix_rank rank, uint32_t layer, uint32_t layers,
                              uint32_t row_length);

#endif
