/* What the convert, synth and check-backend commands need beyond the public header. Not installed. */
#ifndef SLUICE_INTERNAL_H
#define SLUICE_INTERNAL_H

#include "sluice.h"

/* `source` is a folder or hf:OWNER/REPO with safetensors. `type` is F32, F16, BF16, Q8_0, Q4_0, Q4_K_M or
 * MXFP4_MOE in any letter case, or NULL for the default. */
SLUICE_API bool sluice_convert(const char *source, const char *out_path, const char *type, int32_t threads,
                               sluice_error *err);

/* The presets in turn, and NULL after the last. */
SLUICE_API const char *sluice_synth_preset(size_t index);

typedef struct {
    const char *type; /* a mix or a single format; NULL for the preset's usual mix */
    int32_t layers;   /* 0 for all */
    uint64_t seed;
    bool headers_only;
} sluice_synth_options;

SLUICE_API bool sluice_synth(const char *preset, const char *out_path, const sluice_synth_options *options,
                             sluice_error *err);

typedef struct {
    const char *op, *format; /* the only ones to check, or NULL for all */
    bool timings;
    bool quick; /* a few small cases of each op and format */
} sluice_check_options;

/* Holds the configured devices to the reference ops. Returns JSON text; release it with sluice_free.
 * A backend that strays from its buffers faults; while one runs, `err` names the case for a signal handler.
 */
SLUICE_API char *sluice_check_backend(const sluice_config *config, const sluice_check_options *options,
                                      sluice_error *err);

#endif
