/* The backend ABI. A plugin is a shared object that exports sluice_plugin_entry and links nothing of sluice.
 *
 * Threads. The host makes the calls on one open device one at a time, though not always from the same thread.
 * Calls on different devices, and sluice_plugin_entry, `enumerate` and `open`, may come at the same time as
 * any other, so guard what devices share. The plugin may use threads of its own, and ends a device's at
 * `close`.
 *
 * Ownership. The host owns whatever it passes, which is valid during the call only; the host table lasts
 * until the device is closed. The plugin owns its tables and their strings, and never frees what it did not
 * make.
 *
 * Faults. A call that fails returns false or NULL and says why in its sluice_fault: nothing aborts, exits or
 * throws across this boundary.
 *
 * Versions. A plugin loads in every sluice of its major version. A minor version only adds: ops, extensions,
 * and fields at the end of tables, of an op's parameters and of the info structs. The host gives an info
 * struct SLUICE_INFO_ROOM zeroed bytes. Look at the host table's size before using a call that came
 * after 1.0. */
#ifndef SLUICE_PLUGIN_H
#define SLUICE_PLUGIN_H

#include "sluice_ops.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { SLUICE_ABI_MAJOR = 1, SLUICE_ABI_MINOR = 0, SLUICE_INFO_ROOM = 1024 };

typedef struct {
    char message[256];
} sluice_fault;

typedef void sluice_task(void *argument, size_t index, uint32_t thread);

typedef struct sluice_host sluice_host;
struct sluice_host {
    uint32_t size;
    uint32_t threads; /* the most that parallel_for ever uses */
    /* Levels: 0 debug, 1 information, 2 warning. The host keeps no pointer that any of these calls is given.
     * Any thread. */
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
     * and leaves the fault empty. It needs no open device, and may be called many times. */
    bool (*enumerate)(uint32_t index, sluice_device_info *info, sluice_fault *fault);
    /* `variant` is one of the device's variants, or NULL for the best. The host owns the result until
     * `close`, and may have the same device open several times. */
    void *(*open)(const sluice_host *host, uint32_t index, const char *variant, sluice_fault *fault);
    /* The last call on a device. The host has waited for its queues, unless they failed, and has released its
     * buffers and recordings. */
    void (*close)(void *device);
    /* Asked before any buffer exists, with the most tokens and spans that the op will ever have: true is a
     * promise for all smaller counts too. Sets *scratch_bytes, 0 on entry, to the working memory needed. It
     * may come between any other calls, and must not read the buffers. */
    bool (*supports)(void *device, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not);
    /* Runs a supported op to its end, or queues it if the device has queues. Allocates nothing. The op itself
     * is gone on return; the host keeps its buffers until it has run. */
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
