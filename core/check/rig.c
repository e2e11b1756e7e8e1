/* Every mirror has a buffer of its own, so that a sanitizer on the device's side sees a stray access. */
#include "check/rig.h"

#include <string.h>

bool rig_open(rig *r, const device_set *set, const device *d, sluice_error *err) {
    *r = (rig){.device = d, .link = link_open(set, d, LINK_SMALL_STAGING, err)};
    if (!r->link)
        return false;
    r->own_buffers = link_buffer_count(r->link);
    return device_describe_memory(d, &r->memory, err);
}

void rig_close(rig *r) {
    link_close(r->link);
    guarded_free(&r->scratch);
    guarded_free(&r->returned);
    *r = (rig){0};
}

void rig_clear(rig *r) {
    sluice_error ignored;
    r->lost |= !link_drain(r->link, &ignored);
    if (r->recording)
        r->device->replay->forget(r->device->handle, r->recording);
    r->recording = NULL;
    link_release_after(r->link, r->own_buffers);
}

bool rig_record(rig *r, const sluice_op *ops, size_t count, sluice_error *err) {
    sluice_fault fault = {0};
    r->recording = r->device->replay->record(r->device->handle, ops, count, &fault);
    return r->recording || FAIL(err, "it failed to record: %s", fault_text(&fault));
}

bool rig_replay(rig *r, sluice_error *err) {
    sluice_fault fault = {0};
    return r->device->replay->replay(r->device->handle, r->recording, &fault) ||
           FAIL(err, "it failed to replay: %s", fault_text(&fault));
}

bool rig_can_hold(const rig *r, uint64_t bytes, uint64_t unit, sluice_error *why_not) {
    return !r->memory.largest_buffer || MIN(bytes, unit) <= r->memory.largest_buffer ||
           FAIL(why_not, "its scratch, or a piece of an operand, is beyond its largest buffer");
}

static bool use_in_place(mirror *m, void *handle) {
    *m = (mirror){m->host, 0, m->host->size, handle, .in_place = true};
    return true;
}

bool mirror_allocate(rig *r, mirror *m, uint64_t unit, sluice_error *err) {
    if (!r->device->memory)
        return use_in_place(m, m->host->data);
    uint64_t bytes = m->end - m->begin;
    if (unit && r->memory.largest_buffer && bytes > r->memory.largest_buffer)
        bytes = roundup(bytes, unit);
    m->buffer = link_allocate(r->link, bytes, unit, "an operand", err);
    return m->buffer;
}

bool mirror_import(rig *r, mirror *m) {
    sluice_error ignored;
    place found;
    return (!r->memory.largest_buffer || m->host->size <= r->memory.largest_buffer) &&
           link_import(r->link, m->host->data, m->host->size, &ignored) &&
           link_find_import(r->link, m->host->data, m->host->size, &found) && use_in_place(m, found.buffer);
}

void mirror_bind(const mirror *m, sluice_tensor *tensor) {
    tensor->buffer = m->buffer;
    tensor->offset -= m->begin;
}

bool mirror_upload(rig *r, const mirror *m, sluice_error *err) {
    return m->in_place || link_write(r->link, SLUICE_QUEUE_COMPUTE, (place){m->buffer, 0},
                                     m->host->data + m->begin, m->end - m->begin, err);
}

static bool read_into(rig *r, const mirror *m, void *to, sluice_error *err) {
    return link_read(r->link, to, (place){m->buffer, 0}, m->end - m->begin, err) &&
           link_finish_reads(r->link, err);
}

bool mirror_download(rig *r, const mirror *m, sluice_error *err) {
    return m->in_place || read_into(r, m, m->host->data + m->begin, err);
}

uint8_t *mirror_fetch(rig *r, const mirror *m, sluice_error *err) {
    bool ok = guarded_reserve(&r->returned, m->end - m->begin, err) && read_into(r, m, r->returned.data, err);
    return ok ? r->returned.data : NULL;
}

bool mirror_compare(rig *r, const mirror *m, const char *complaint, sluice_error *why) {
    if (m->in_place)
        return true;
    const uint8_t *got = mirror_fetch(r, m, why);
    return got && (!memcmp(got, m->host->data + m->begin, m->end - m->begin) || FAIL(why, "%s", complaint));
}
