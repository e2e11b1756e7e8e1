#include "models/rope.h"

#include <math.h>

#define USUAL_BASE 1e4
#define MAX_BASE 1e12

/* The pair that makes `turns` full turns within the original context. */
static double yarn_pair(const rope_table *rope, double base, double context, double turns) {
    return rope->pairs * log(context / (2 * M_PI * turns)) / log(base);
}

/* YaRN leaves fast pairs alone, slows the slow ones by the whole factor, and blends between. */
static void scale_yarn(key_reader *keys, const dimensions *d, double base, double factor, rope_table *rope) {
    double context = key_count(keys, "rope.scaling.original_context_length", 1, INT32_MAX, d->context);
    double fast = key_real(keys, "rope.scaling.yarn_beta_fast", 1e-3, 1e6, 32);
    double slow = key_real(keys, "rope.scaling.yarn_beta_slow", 1e-3, 1e6, 1);
    bool rounds = key_count(keys, "rope.scaling.yarn_truncate", 0, 1, !d->smooth_yarn);
    double low = yarn_pair(rope, base, context, fast), high = yarn_pair(rope, base, context, slow);
    low = fmax(0, rounds ? floor(low) : low);
    high = fmin(d->rotated - 1, rounds ? ceil(high) : high);
    for (uint32_t i = 0; i < rope->pairs; i++) {
        double blend = fmin(1, fmax(0, (i - low) / fmax(1e-3, high - low)));
        rope->frequencies[i] *= 1 - blend + blend / factor;
    }
    rope->magnitude *= 1 + 0.1 * log(fmax(1, factor));
}

static bool apply_divisors(const gguf *file, rope_table *rope, sluice_error *err) {
    const gguf_tensor *tensor = rope->divisors;
    if (tensor->format->id != FORMAT_F32 || tensor->bytes != rope->pairs * sizeof(float))
        return FAIL(err, "tensor %s must hold %u F32 numbers", tensor->name, rope->pairs);
    const float *divisors = (const float *)(file->shards[tensor->shard].data + tensor->offset);
    for (uint32_t i = 0; i < rope->pairs; i++) {
        if (!(divisors[i] > 0))
            return FAIL(err, "tensor %s holds a factor that is not positive", tensor->name);
        rope->frequencies[i] /= divisors[i];
    }
    return true;
}

static void start_table(const dimensions *d, double base, rope_table *rope) {
    *rope = (rope_table){.pairs = d->rotated / 2, .magnitude = 1};
    for (uint32_t i = 0; i < rope->pairs; i++)
        rope->frequencies[i] = pow(base, -(double)i / rope->pairs);
}

static void scale_table(key_reader *keys, const dimensions *d, double base, rope_table *rope) {
    double old_factor = key_real(keys, "rope.scale_linear", 0, 1e6, 0);
    double factor = key_real(keys, "rope.scaling.factor", 0, 1e6, old_factor);
    gguf_string scaling = key_text(keys, "rope.scaling.type");
    rope->magnitude = key_real(keys, "rope.scaling.attn_factor", 1e-3, 1e3, 1);
    if (keys->failed)
        return;
    if (factor == 0 || gguf_string_is(scaling, "none"))
        factor = 1;
    if (gguf_string_is(scaling, "yarn")) {
        scale_yarn(keys, d, base, factor, rope);
    } else if (!scaling.length || gguf_string_is(scaling, "linear")) {
        for (uint32_t i = 0; i < rope->pairs; i++)
            rope->frequencies[i] /= factor;
    } else if (!gguf_string_is(scaling, "none")) {
        keys->failed = !FAIL(keys->err, "rope scaling '%.*s' is not supported, only linear and yarn",
                             (int)MIN(scaling.length, 64), scaling.data);
    }
    rope->divisors = gguf_find_tensor(keys->file, "rope_freqs.weight");
    if (rope->divisors && !keys->failed)
        keys->failed = !apply_divisors(keys->file, rope, keys->err);
}

void rope_read(key_reader *keys, const dimensions *d, rope_table ropes[CACHE_KINDS]) {
    double base = key_real(keys, "rope.freq_base", 2, MAX_BASE, USUAL_BASE);
    if (keys->failed)
        return;
    start_table(d, base, &ropes[STATE_FULL]);
    scale_table(keys, d, base, &ropes[STATE_FULL]);
    if (!d->window)
        return;
    base = key_real(keys, "rope.freq_base_swa", 2, MAX_BASE, d->unscaled_window_rope ? USUAL_BASE : base);
    start_table(d, base, &ropes[STATE_WINDOW]);
    if (!d->unscaled_window_rope)
        scale_table(keys, d, base, &ropes[STATE_WINDOW]);
}

void rope_turns(const rope_table *rope, int32_t position, float *turns) {
    for (uint32_t i = 0; i < rope->pairs; i++) {
        double angle = position * rope->frequencies[i];
        turns[i] = (float)(rope->magnitude * cos(angle));
        turns[rope->pairs + i] = (float)(rope->magnitude * sin(angle));
    }
}
