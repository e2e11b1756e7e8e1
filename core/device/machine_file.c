/* What the sections and keys of a machine file mean. */
#include "device/machine_file.h"

#include "config/ini_lines.h"
#include "config/words.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *spellings[7];
    double value;
} unit;

typedef struct {
    const char *example;
    unit units[7];
} quantity;

static const quantity operation_rate = {
    "35 TOP/s",
    {{{"TOP/s", "TOPS", "TOPS/s", "TFLOP/s", "TFLOPS", "TFLOPS/s"}, 1e12},
     {{"GOP/s", "GOPS", "GOPS/s", "GFLOP/s", "GFLOPS", "GFLOPS/s"}, 1e9}}};
static const quantity byte_rate = {"12 GB/s",
                                   {{{"TB/s"}, 1e12},
                                    {{"GB/s"}, 1e9},
                                    {{"MB/s"}, 1e6},
                                    {{"TiB/s"}, 0x1p40},
                                    {{"GiB/s"}, 0x1p30},
                                    {{"MiB/s"}, 0x1p20}}};
static const quantity duration = {"20 us",
                                  {{{"s"}, 1}, {{"ms"}, 1e-3}, {{"us", "µs", "μs"}, 1e-6}, {{"ns"}, 1e-9}}};

static bool parse_quantity(const quantity *q, const char *text, double *out, sluice_error *err) {
    char *end;
    double number = read_real(text, &end);
    const char *name = end + strspn(end, BLANKS);
    if (q == &byte_rate && isupper((unsigned char)name[0]) && name[1] == 'b')
        return FAIL(err, "'%.100s' counts bits; give the bytes that really pass, such as %s", text,
                    q->example);
    for (const unit *u = q->units; u->value; u++)
        for (const char *const *spelling = u->spellings; *spelling; spelling++) {
            *out = number * u->value;
            if (same_name(name, *spelling) && *out >= 1e-9 && *out <= 1e18)
                return true;
        }
    return FAIL(err, "expected a positive number with its unit, such as %s, not '%.100s'", q->example, text);
}

typedef struct key key;
typedef bool key_reader(const key *k, described_device *d, const char *value, sluice_error *err);

struct key {
    const char *name;
    key_reader *read;
    enum { OF_CPU = 1, OF_OTHERS = 2, OF_ANY = 3 } owners;
    size_t field;
    const quantity *quantity; /* of a rate, which must be given */
};

static bool read_kind(const key *k, described_device *d, const char *value, sluice_error *err) {
    (void)k;
    if (d->info.kind == SLUICE_DEVICE_CPU)
        return same_name(value, "cpu") || FAIL(err, "[device cpu] is always of the kind cpu");
    d->info.kind = same_name(value, "gpu") ? SLUICE_DEVICE_GPU : SLUICE_DEVICE_OTHER;
    return same_name(value, "gpu") || same_name(value, "other") ||
           FAIL(err, "expected gpu or other, not '%.100s'; only [device cpu] is a CPU", value);
}

static bool read_description(const key *k, described_device *d, const char *value, sluice_error *err) {
    (void)k;
    return (size_t)snprintf(d->info.description, sizeof d->info.description, "%s", value) <
               sizeof d->info.description ||
           FAIL(err, "it may have %zu bytes at most", sizeof d->info.description - 1);
}

static bool read_memory(const key *k, described_device *d, const char *value, sluice_error *err) {
    (void)k;
    return parse_size(value, &d->memory.total_bytes, err);
}

static bool read_cores(const key *k, described_device *d, const char *value, sluice_error *err) {
    (void)k;
    int64_t cores = 0;
    bool ok = parse_integer(value, 1, 1024, &cores, err);
    d->cores = (int32_t)cores;
    return ok;
}

static bool read_switch(const key *k, described_device *d, const char *value, sluice_error *err) {
    bool on = false, ok = parse_switch(value, &on, err);
    *(uint32_t *)((char *)d + k->field) = on;
    return ok;
}

static bool read_rate(const key *k, described_device *d, const char *value, sluice_error *err) {
    return parse_quantity(k->quantity, value, (double *)((char *)d + k->field), err);
}

#define FIELD(member) .field = offsetof(described_device, member)

static const key keys[] = {
    {"kind", read_kind, .owners = OF_ANY},
    {"description", read_description, .owners = OF_ANY},
    {"memory", read_memory, .owners = OF_ANY},
    {"cores", read_cores, .owners = OF_CPU},
    {"unified", read_switch, OF_OTHERS, FIELD(memory.unified)},
    {"reads_mapped", read_switch, OF_OTHERS, FIELD(memory.reads_imported)},
    {"products", read_rate, OF_ANY, FIELD(rates.operations_per_second), &operation_rate},
    {"attention", read_rate, OF_ANY, FIELD(rates.attention_operations_per_second), &operation_rate},
    {"bandwidth", read_rate, OF_ANY, FIELD(rates.bytes_per_second), &byte_rate},
    {"link", read_rate, OF_OTHERS, FIELD(rates.link_bytes_per_second), &byte_rate},
    {"round_trip", read_rate, OF_OTHERS, FIELD(rates.round_trip_seconds), &duration},
    {"op_overhead", read_rate, OF_OTHERS, FIELD(rates.op_seconds), &duration},
};

static bool has_key(const described_device *d, const key *k) {
    return k->owners & (d->info.kind == SLUICE_DEVICE_CPU ? OF_CPU : OF_OTHERS);
}

typedef struct {
    arena memory;
    described_machine *machine;
    int lines[MOST_DESCRIBED_DEVICES]; /* of the headers */
} reading;

const described_device *machine_file_device(const described_machine *machine, const char *name) {
    for (size_t i = 0; i < machine->count; i++)
        if (!strcasecmp(machine->devices[i].info.name, name))
            return &machine->devices[i];
    return NULL;
}

static bool open_section(reading *r, int line, const char *header, sluice_error *err) {
    described_machine *machine = r->machine;
    const char *name = after_word(header, "device");
    if (!name || !*name)
        return FAIL(err,
                    "a machine file has only sections such as [device cpu] and [device cuda0], not [%.100s]",
                    header);
    if (!(name = device_name(&r->memory, name, err)))
        return false;
    if (machine_file_device(machine, name))
        return FAIL(err, "the device %s is described twice", name);
    if (machine->count == MOST_DESCRIBED_DEVICES)
        return FAIL(err, "there are more than %d devices", MOST_DESCRIBED_DEVICES);
    r->lines[machine->count] = line;
    sluice_device_info *info = &machine->devices[machine->count++].info;
    *info = (sluice_device_info){.description = "described",
                                 .kind = strcmp(name, "cpu") ? SLUICE_DEVICE_GPU : SLUICE_DEVICE_CPU};
    return (size_t)snprintf(info->name, sizeof info->name, "%s", name) < sizeof info->name ||
           FAIL(err, "a device's name may have %zu letters at most", sizeof info->name - 1);
}

static bool read_line(void *user, int line, char *name, char *value, sluice_error *err) {
    reading *r = user;
    if (!value)
        return open_section(r, line, name, err);
    if (!r->machine->count)
        return FAIL(err, "'%.100s' must come after a header such as [device cpu]", name);
    described_device *d = &r->machine->devices[r->machine->count - 1];
    const char *nearest = NULL;
    for (const key *k = keys; k < keys + COUNT_OF(keys); k++) {
        if (same_name(name, k->name) && !has_key(d, k))
            return FAIL(err, "'%s' does not apply to [device %s]", k->name, d->info.name);
        if (same_name(name, k->name))
            return k->read(k, d, value, err) || FAIL_WITHIN(err, "%s", k->name);
        if (has_key(d, k))
            nearest = sluice_nearer_name(name, nearest, k->name);
    }
    return FAIL(err, "a described device has no key '%.100s'; the nearest is '%s'", name, nearest);
}

static bool complete(described_device *d, const described_device *cpu, sluice_error *err) {
    for (const key *k = keys; k < keys + COUNT_OF(keys); k++)
        if (k->quantity && has_key(d, k) && !*(double *)((char *)d + k->field))
            return FAIL(err, "[device %s] needs a line such as %s = %s", d->info.name, k->name,
                        k->quantity->example);
    if (d->memory.unified && d->memory.total_bytes)
        return FAIL(err, "a unified device shares the memory of [device cpu]; leave its own out");
    if (!d->memory.unified && !d->memory.total_bytes)
        return FAIL(err, "[device %s] needs a line such as memory = 16GiB", d->info.name);
    if (d->memory.unified)
        d->memory.total_bytes = cpu->memory.total_bytes;
    d->memory.free_bytes = d->memory.total_bytes;
    return true;
}

bool machine_file_read(const char *path, described_machine *out, sluice_error *err) {
    reading r = {.machine = out};
    *out = (described_machine){0};
    bool ok = ini_visit(path, read_line, &r, err);
    arena_free(&r.memory);
    const described_device *cpu = machine_file_device(out, "cpu");
    ok = ok && (cpu || FAIL(err, "%s:1: a machine needs a section [device cpu]", path));
    for (size_t i = 0; ok && i < out->count; i++)
        ok = complete(&out->devices[i], cpu, err) || FAIL_WITHIN(err, "%s:%d", path, r.lines[i]);
    return ok;
}
