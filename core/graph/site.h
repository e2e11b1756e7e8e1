/* A site: a device with the part that a plan gives it. */
#ifndef SLUICE_GRAPH_SITE_H
#define SLUICE_GRAPH_SITE_H

#include "device/link.h"
#include "device/rates.h"
#include "weights/gguf.h"

/* Room on a device for single experts, of any layer. */
typedef struct {
    uint32_t pinned;  /* experts that rules put there */
    uint32_t movable; /* experts in host memory that may come there, for a pass or for longer */
    uint32_t slots;   /* for those */
    uint64_t slot_bytes, pinned_bytes;
    bool caches; /* an expert stays after its layer has run */
    struct graph_value *value;
} expert_pool;

typedef struct site site;
struct site {
    const device *device;
    sluice_memory_info memory;
    device_settings settings;
    uint64_t budget;
    bool mapped; /* its ops read the weights where they lie in host memory */
    bool measured;
    device_rates rates;

    expert_pool pool;
    uint64_t staging_bytes;
    bool imports_experts; /* those in host memory, so that they are uploaded without staging */
    const char *left_out; /* why it is given nothing, or NULL */

    /* While an executor has it. */
    device_link *link;
    struct expert_cache *cache;
};

/* Where a site's values lie: with the site itself, or in host memory, which is NULL. */
static inline site *site_home(site *s) {
    return s->device->memory ? s : NULL;
}

/* A mapped file is imported in windows of this size, a multiple of every page size. */
static inline uint64_t site_window_bytes(const site *s) {
    const uint64_t page = 64 << 10;
    return s->memory.largest_buffer ? MAX(s->memory.largest_buffer / page, 1) * page : UINT64_MAX / 2;
}

/* A weight that crosses from one window into the next is copied after all. */
static inline bool site_maps(const site *s, const gguf_tensor *weight) {
    return s->mapped && weight->offset % site_window_bytes(s) + weight->bytes <= site_window_bytes(s);
}

#endif
