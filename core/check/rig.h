/* A device under test, and copies in its memory of ranges of the host's. */
#ifndef SLUICE_CHECK_RIG_H
#define SLUICE_CHECK_RIG_H

#include "check/guarded.h"
#include "device/link.h"

/* A zeroed one is closed. */
typedef struct {
    const device *device;
    device_link *link;
    sluice_memory_info memory;
    size_t own_buffers; /* of the link, which outlast a case */
    guarded scratch, returned;
    void *recording;
    bool lost; /* its queues have failed, so it can answer nothing more */
} rig;

/* `d` must outlive it. It needs rig_close even after a failure. */
bool rig_open(rig *r, const device_set *set, const device *d, sluice_error *err);
void rig_close(rig *r);
/* Ends a case: waits for the device, and releases the case's recording and buffers. */
void rig_clear(rig *r);
/* For a device with replay. A case has one recording. */
bool rig_record(rig *r, const sluice_op *ops, size_t count, sluice_error *err);
bool rig_replay(rig *r, sluice_error *err);

/* Whether a buffer of so many bytes, in pieces of `unit`, is within the device's limit. */
bool rig_can_hold(const rig *r, uint64_t bytes, uint64_t unit, sluice_error *why_not);

/* Bytes `begin` to `end` of some host memory, as the device has them. A device that works on host memory has
 * that memory itself. */
typedef struct {
    const guarded *host;
    uint64_t begin, end;
    void *buffer;
    bool in_place;
} mirror;

/* Gives a mirror its buffer. That is of the exact size, or whole pieces if it is beyond the device's limit.
 */
bool mirror_allocate(rig *r, mirror *m, uint64_t unit, sluice_error *err);
/* Tries instead to let the device read all of the host memory where it is. */
bool mirror_import(rig *r, mirror *m);
/* Points a tensor that lies in the host memory at the buffer. */
void mirror_bind(const mirror *m, sluice_tensor *tensor);
bool mirror_upload(rig *r, const mirror *m, sluice_error *err);
bool mirror_download(rig *r, const mirror *m, sluice_error *err);
/* The device's copy, in memory of the rig's that lasts until the next fetch. */
uint8_t *mirror_fetch(rig *r, const mirror *m, sluice_error *err);
/* Fails with that complaint if the device's copy is not what the host has. */
bool mirror_compare(rig *r, const mirror *m, const char *complaint, sluice_error *why);

#endif
