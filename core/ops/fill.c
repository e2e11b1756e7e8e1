/* Any bytes make a valid block once its float factors are sane. Most of those are F16s, and the decoder shows
 * where they are; only the other kinds are named here. A block here includes its row's header. */
#include "ops/fill.h"

#include "formats/format.h"

#include <math.h>

enum { MOST_WEIGHTS = 256, MOST_BYTES = 512, MOST_FACTORS = 2, EXTREMES = 3 };

#define FITS(name, NAME, id, block, bytes, header, ...)                         \
    _Static_assert((block) <= MOST_WEIGHTS && (header) + (bytes) <= MOST_BYTES, \
                   "a block fits the arrays here");
BLOCK_FORMATS(FITS)

typedef struct {
    const format_info *format;
    size_t count, at[MOST_FACTORS];
} factors;

typedef struct {
    double mean, rms;
} moments;

void fill_shuffled(int32_t *numbers, size_t count, uint64_t *random) {
    for (size_t i = 0; i < count; i++) {
        size_t other = random_below(random, i + 1);
        numbers[i] = other < i ? numbers[other] : 0;
        numbers[other] = (int32_t)i;
    }
}

static void put_f16(uint8_t *at, double value) {
    uint16_t half = f16_from_float((float)value);
    memcpy(at, &half, sizeof half);
}

static void put_random_bytes(uint8_t *at, size_t count, uint64_t *random) {
    for (size_t i = 0; i < count; i += sizeof(uint64_t)) {
        uint64_t bits = random_bits(random);
        memcpy(at + i, &bits, MIN(sizeof bits, count - i));
    }
}

static moments measure(const format_info *format, const uint8_t *block) {
    float weights[MOST_WEIGHTS];
    format->decode(block, weights, format->block);
    double sum = 0, squares = 0;
    for (size_t i = 0; i < format->block; i++) {
        sum += weights[i];
        squares += (double)weights[i] * weights[i];
    }
    return (moments){sum / format->block, sqrt(squares / format->block)};
}

static factors find_factors(const format_info *format) {
    factors found = {.format = format};
    for (size_t at = 0; at + 1 < format->bytes && found.count < MOST_FACTORS; at += 2) {
        uint8_t block[MOST_BYTES] = {0};
        put_f16(block + at, NAN);
        if (isnan(measure(format, block).mean))
            found.at[found.count++] = at;
    }
    found.count = MAX(found.count, 1); /* of another kind */
    return found;
}

/* NVFP4 has no factor above its groups' 8-bit floats, so each becomes the F16 of `value` without its lowest
 * bits, moved by up to three steps according to the byte that was there. */
static void put_nvfp4_factors(uint8_t *block, double value) {
    int nearest = (f16_from_float((float)fabs(value) / 128) + 64) >> 7;
    for (int g = 0; g < 4; g++)
        block[g] = (uint8_t)MIN(MAX(nearest + block[g] % 7 - 3, 1), 0x7e);
}

static void put_factor(const factors *f, uint8_t *block, size_t which, double value) {
    switch (f->format->id) {
    case FORMAT_MXFP4:
        block[0] = (uint8_t)(128 + lrint(log2(fabs(value))));
        break;
    case FORMAT_NVFP4:
        put_nvfp4_factors(block, value);
        break;
    case FORMAT_IQ1_M:
        for (int i = 0; i < 4; i++)
            block[49 + 2 * i] =
                (uint8_t)((f16_from_float((float)value) >> 4 * i) << 4 | (block[49 + 2 * i] & 15));
        break;
    default:
        put_f16(block + f->at[which], value);
    }
}

static void put_factors(const factors *f, uint8_t *block, double value) {
    for (size_t i = 0; i < f->count; i++)
        put_factor(f, block, i, value);
}

/* Of blocks of random codes with these factors. */
static moments sample(const factors *f, const double *values, uint64_t *random) {
    enum { SAMPLES = 16 };
    moments mean = {0};
    for (int n = 0; n < SAMPLES; n++) {
        uint8_t block[MOST_BYTES];
        put_random_bytes(block, f->format->header + f->format->bytes, random);
        for (size_t i = 0; i < MOST_FACTORS && i < f->count; i++)
            put_factor(f, block, i, values[i]);
        moments one = measure(f->format, block);
        mean.mean += one.mean / SAMPLES;
        mean.rms += one.rms / SAMPLES;
    }
    return mean;
}

static size_t row_count(const sluice_tensor *tensor) {
    return (size_t)tensor->shape[1] * tensor->shape[2];
}

static uint8_t *row_at(const sluice_tensor *tensor, size_t index) {
    return sluice_row(tensor, index % tensor->shape[1], index / tensor->shape[1]);
}

static void fill_blocks(const sluice_tensor *tensor, const format_info *format, float rms, uint64_t *random) {
    factors f = find_factors(format);
    /* A second factor is that of the offsets, which centre the codes as they do in trained weights. */
    double typical[MOST_FACTORS] = {1, 0};
    if (f.count > 1)
        typical[1] = -sample(&f, typical, random).mean / sample(&f, (const double[]){0, 1}, random).mean;
    double size = rms / sample(&f, typical, random).rms;
    size_t bytes = tensor_row_bytes(tensor);
    for (size_t index = 0; index < row_count(tensor); index++) {
        uint8_t *row = row_at(tensor, index);
        put_random_bytes(row, bytes, random);
        /* A header holds the only factor of its row. */
        for (uint8_t *block = row; block < row + bytes; block += format->header ? bytes : format->bytes) {
            float spread = random_signed(random);
            for (size_t i = 0; i < MOST_FACTORS && i < f.count; i++)
                put_factor(&f, block, i,
                           size * typical[i] * (spread + copysignf(0.5f, spread)) *
                               (1 + random_signed(random) / 16));
        }
    }
}

static void put_float(uint32_t format, void *row, size_t index, float value) {
    if (format == FORMAT_F32)
        ((float *)row)[index] = value;
    else
        ((uint16_t *)row)[index] = format == FORMAT_F16 ? f16_from_float(value) : bf16_from_float(value);
}

void fill_random(const sluice_tensor *tensor, float rms, uint64_t *random) {
    const format_info *format = format_find(tensor->format);
    if (format->block > 1) {
        fill_blocks(tensor, format, rms, random);
        return;
    }
    for (size_t index = 0; index < row_count(tensor); index++) {
        void *row = row_at(tensor, index);
        for (size_t i = 0; i < tensor->shape[0]; i++)
            put_float(format->id, row, i, sqrtf(3) * rms * random_signed(random));
    }
}

/* From all ones, changes each byte in turn to whatever moves the weights furthest in `direction`. */
static void find_extreme(const factors *f, int direction, float magnitude, uint8_t block[MOST_BYTES]) {
    static const uint8_t candidates[] = {0x00, 0x7f, 0x80};
    memset(block, 0xff, MOST_BYTES);
    put_factors(f, block, 1);
    double best = direction * measure(f->format, block).mean;
    for (size_t at = 0; direction && at < f->format->header + f->format->bytes; at++)
        for (size_t i = 0; i < COUNT_OF(candidates); i++) {
            uint8_t earlier = block[at];
            block[at] = candidates[i];
            put_factors(f, block, 1);
            double reached = direction * measure(f->format, block).mean;
            if (reached <= best)
                block[at] = earlier;
            best = MAX(best, reached);
        }
    put_factors(f, block, magnitude / measure(f->format, block).rms);
}

void fill_extreme(const sluice_tensor *tensor, float magnitude) {
    factors f = find_factors(format_find(tensor->format));
    uint8_t extremes[EXTREMES][MOST_BYTES];
    for (int i = 0; i < EXTREMES; i++)
        find_extreme(&f, 1 - i, magnitude, extremes[i]);
    for (size_t index = 0; index < row_count(tensor); index++) {
        size_t turn = tensor->shape[2] > 1 ? index / tensor->shape[1] : index, header = f.format->header;
        memcpy(row_at(tensor, index), extremes[turn % EXTREMES], header);
        for (size_t at = header; at < tensor_row_bytes(tensor); at += f.format->bytes)
            memcpy(row_at(tensor, index) + at, extremes[turn % EXTREMES] + header, f.format->bytes);
    }
}
