/* The backend ABI. A plugin is a shared object that exports sluice_plugin_entry and links nothing of sluice.
 *
 * The host makes the calls on one device from one thread at a time. Pointers that it passes are valid during
 * the call only, except the host table, which lasts until the device is closed. A call that fails returns
 * false or NULL and says why in its sluice_fault: nothing aborts, exits or throws across this boundary.
 * Tables and structs only grow at their ends, which raises the minor version. */
#ifndef SLUICE_PLUGIN_H
#define SLUICE_PLUGIN_H

#include "sluice_ops.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Major version 0 is not frozen: it may change until GPU backends run through it. */
enum { SLUICE_ABI_MAJOR = 0, SLUICE_ABI_MINOR = 2 };

typedef struct {
    char message[256];
} sluice_fault;

typedef void sluice_task(void *argument, size_t index, uint32_t thread);

typedef struct sluice_host sluice_host;
struct sluice_host {
    uint32_t size;
    uint32_t threads; /* the most that parallel_for ever uses */
    /* Levels: 0 debug, 1 information, 2 warning. Any thread. */
    void (*log)(const sluice_host *host, int level, const char *line);
    /* Calls task for each index below count, starting them in rising order, and returns when all are done.
     * Tasks that run at the same time have different `thread` numbers, below `threads`. Only within `run`,
     * and not from a task. */
    void (*parallel_for)(const sluice_host *host, size_t count, sluice_task *task, void *argument);
    /* Decodes the first `count` weights of a row, a whole number of blocks. False for an unknown format.
     * Any thread. */
    bool (*decode_row)(uint32_t format, const void *row, float *out, size_t count);
    /* A store that outlasts the process, for timings and compiled pipelines. A key is any text, and should
     * name the device and the driver. `recall` returns the size of what was remembered, or 0 if that is
     * absent or damaged, and copies it to `data` if it fits. `remember` may do nothing. Any thread. */
    size_t (*recall)(const sluice_host *host, const char *key, void *data, size_t capacity);
    void (*remember)(const sluice_host *host, const char *key, const void *data, size_t size);
};

typedef enum { SLUICE_DEVICE_CPU, SLUICE_DEVICE_GPU, SLUICE_DEVICE_OTHER } sluice_device_kind;

typedef struct {
    char name[32]; /* as users write it: "cpu", "cuda0" */
    char description[128];
    char variants[96];      /* optional: the kernel sets that can run here, best first, as "avx2,portable" */
    uint32_t kind;          /* sluice_device_kind */
    uint32_t only_if_named; /* 1 for a device that is not worth using unasked, as a software rasteriser is */
    /* Optional: the hardware's UUID. Of devices that have the same, only the first is used unasked. */
    uint8_t identity[16];
} sluice_device_info;

typedef struct {
    uint32_t size;
    uint16_t abi_major, abi_minor;
    const char *name;
    /* Describes device `index`, counted from 0, in a zeroed *info. Past the last device it returns false
     * and leaves the fault empty. */
    bool (*enumerate)(uint32_t index, sluice_device_info *info, sluice_fault *fault);
    /* `variant` is one of the device's variants, or NULL for the best. */
    void *(*open)(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault);
    void (*close)(void *device);
    /* Asked before any buffer exists, with the most tokens and spans that the op will ever have: true is a
     * promise for all smaller counts too. Sets *scratch_bytes, 0 on entry, to the working memory needed. */
    bool (*supports)(void *device, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not);
    /* Runs a supported op to its end, or queues it if the device has queues. Allocates nothing. */
    bool (*run)(void *device, const sluice_op *op, sluice_fault *fault);
    /* Optional: an extension's table by name and version, or NULL. A device without extensions is
     * synchronous and works on host memory. sluice_extensions.h has the tables. */
    const void *(*extension)(void *device, const char *name, uint32_t version);
} sluice_backend;

/* Returns a table that lasts as long as the plugin is loaded. */
__attribute__((visibility("default"))) const sluice_backend *sluice_plugin_entry(void);

#ifdef __cplusplus
}
#endif
#endif
