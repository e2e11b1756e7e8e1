/* The list of formats as constants of pipelines, and the codebooks as shaders read them. */
#include "weights.h"

#include <list.h>
#include <stdlib.h>

typedef struct {
    uint32_t block, bytes, header, group, centre, offsets;
} format_numbers;

#define FLOAT_NUMBERS(name, NAME, id, bytes) [id] = {1, bytes, 0, SLICE, 0, 0},
#define BLOCK_NUMBERS(name, NAME, id, block, bytes, header, group, top, centre, offsets) \
    [id] = {block, bytes, header, group, centre, offsets},
static const format_numbers formats[FORMAT_ID_LIMIT] = {FLOAT_FORMATS(FLOAT_NUMBERS)
                                                            BLOCK_FORMATS(BLOCK_NUMBERS)};

typedef struct {
    const uint8_t *values;
    uint32_t count;
    uint32_t per_word; /* 4 for CODE_RUN, and 1 for CODE_PICK */
    uint32_t users[2];
} codebook;

#define BOOK(name, per_word, ...)       \
    {                                   \
        name, sizeof(name), per_word, { \
            __VA_ARGS__                 \
        }                               \
    }
static const codebook codebooks[] = {
    BOOK(iq1_codebook, 4, FORMAT_IQ1_S, FORMAT_IQ1_M), BOOK(iq2_xxs_codebook, 4, FORMAT_IQ2_XXS),
    BOOK(iq2_xs_codebook, 4, FORMAT_IQ2_XS),           BOOK(iq2_s_codebook, 4, FORMAT_IQ2_S),
    BOOK(iq3_xxs_codebook, 4, FORMAT_IQ3_XXS),         BOOK(iq3_s_codebook, 4, FORMAT_IQ3_S),
    BOOK(iq2_kl_codebook, 1, FORMAT_IQ2_KL),           BOOK(iq4_codebook, 1, FORMAT_IQ4_NL, FORMAT_IQ4_XS),
    BOOK(fp4_codebook, 1, FORMAT_MXFP4, FORMAT_NVFP4)};

bool weights_known(uint32_t format) {
    return format < FORMAT_ID_LIMIT && formats[format].block;
}

bool weights_in_blocks(const sluice_tensor *weights) {
    return formats[weights->format].block > 1;
}

uint64_t row_bytes(const sluice_tensor *tensor) {
    const format_numbers *f = &formats[tensor->format == SLUICE_I32 ? SLUICE_F32 : tensor->format];
    return f->header + (uint64_t)tensor->shape[0] / f->block * f->bytes;
}

static uint32_t lowest_bit(uint64_t bits) {
    return (uint32_t)((bits | 16) & -(bits | 16));
}

uint32_t row_alignment(const sluice_tensor *tensor) {
    return lowest_bit(tensor->offset | (tensor->shape[1] > 1 ? tensor->stride[0] : 0) |
                      (tensor->shape[2] > 1 ? tensor->stride[1] : 0));
}

/* What weights that lie as in a file have, or else the least: two cases keep the pipelines few. */
static uint32_t block_alignment(const sluice_tensor *weights, const format_numbers *f) {
    if (f->block == 1)
        return lowest_bit(row_alignment(weights) | row_bytes(weights)) == 16 ? 16 : f->bytes;
    uint32_t natural = lowest_bit(f->bytes | f->header);
    return row_alignment(weights) >= natural ? natural : 1;
}

void weights_specialise(kernel *k, const sluice_tensor *weights) {
    const format_numbers *f = &formats[weights->format];
    k->format = weights->format;
    k->block = f->block;
    k->block_bytes = f->bytes;
    k->header = f->header;
    k->group = f->group;
    k->centre = f->centre;
    k->offsets = f->offsets;
    k->alignment = block_alignment(weights, f);
    uint32_t at = 0;
    for (const codebook *book = codebooks; f->block > 1 && book < codebooks + COUNT_OF(codebooks); book++) {
        if (book->users[0] == k->format || book->users[1] == k->format) {
            k->codebook_at = at;
            k->codebook_words = book->count / book->per_word;
        }
        at += book->count / book->per_word;
    }
}

bool weights_upload_codebooks(gpu *g, sluice_fault *fault) {
    const uint64_t directory = MOST_PARTS * sizeof(directory_entry);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(codebooks); i++)
        count += codebooks[i].count / codebooks[i].per_word;
    uint32_t *words = allocate_host(count, sizeof *words, fault), *next = words;
    if (!words)
        return false;
    for (const codebook *book = codebooks; book < codebooks + COUNT_OF(codebooks); book++) {
        for (uint32_t i = 0; i < book->count; i++)
            next[i / book->per_word] |= (uint32_t)book->values[i] << i % book->per_word * 8;
        next += book->count / book->per_word;
    }
    g->constants =
        memory_table.allocate(g, SLUICE_BUFFER_DEVICE, directory + count * sizeof *words, 0, NULL, fault);
    bool ok = g->constants && memory_write_constants(g, directory, words, count * sizeof *words, fault);
    free(words);
    return ok;
}
