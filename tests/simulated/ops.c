/* Ops and recordings. The CPU backend's plugin computes them, on the compute queue's thread alone. */
#include "simulated.h"

#include <dlfcn.h>
#include <stdlib.h>

typedef struct {
    uint64_t last_step;
    size_t count;
    sluice_op ops[]; /* with handles, so that each replay shows their buffers to be there still */
} recording;

static void serial_for(const sluice_host *host, size_t count, sluice_task *task, void *argument) {
    (void)host;
    for (size_t i = 0; i < count; i++)
        task(argument, i, 0);
}

bool ops_open(simulated *sim, const sluice_host *host, sluice_fault *fault) {
    sim->cpu_library = dlopen(CPU_PLUGIN, RTLD_NOW | RTLD_LOCAL);
    const sluice_backend *(*entry)(void) =
        sim->cpu_library ? dlsym(sim->cpu_library, "sluice_plugin_entry") : NULL;
    if (!entry)
        return refuse(fault, "%s", dlerror());
    sim->cpu_host = *host;
    sim->cpu_host.threads = 1;
    sim->cpu_host.parallel_for = serial_for;
    sim->cpu_backend = entry();
    sim->cpu = sim->cpu_backend->open(&sim->cpu_host, 0, NULL, fault);
    return sim->cpu;
}

void ops_close(simulated *sim) {
    if (sim->cpu)
        sim->cpu_backend->close(sim->cpu);
    if (sim->cpu_library)
        dlclose(sim->cpu_library);
}

size_t ops_operands(sluice_op *op, operand out[MOST_OPERANDS + 1]) {
    const op_info *info = op_describe(op->kind);
    size_t count = 0;
    for (const op_operand *o = info->operands; o < info->operands + info->operand_count; o++)
        if (sluice_present(op_tensor(op, o)))
            out[count++] = (operand){op_tensor(op, o), o->name, o->written};
    if (sluice_present(&op->scratch))
        out[count++] = (operand){&op->scratch, "scratch", true};
    return count;
}

sluice_op ops_addressed(const sluice_op *op) {
    sluice_op addressed = *op;
    operand operands[MOST_OPERANDS + 1];
    for (size_t i = ops_operands(&addressed, operands); i--;)
        operands[i].tensor->buffer = ((block *)operands[i].tensor->buffer)->data;
    return addressed;
}

bool ops_supports(void *device, const sluice_op *op, uint64_t *scratch_bytes, sluice_fault *why_not) {
    simulated *sim = device;
    const op_info *info = op_describe(op->kind);
    if (info && settings_list_has(sim->settings.declined, info->name))
        return refuse(why_not, "it was set up to decline %s", info->name);
    return sim->cpu_backend->supports(sim->cpu, op, scratch_bytes, why_not);
}

static bool resolve_operand(simulated *sim, const char *op_name, const operand *o, sluice_fault *fault) {
    extent found;
    if (!find_extent(sim, o->tensor->buffer, o->tensor->offset, tensor_bytes(o->tensor), o->name, &found,
                     fault))
        return false;
    o->tensor->buffer = found.block;
    bool readable = found.block->kind == BLOCK_IMPORT && sim->settings.memory.reads_imported;
    return found.block->kind == BLOCK_DEVICE || (readable && !o->written) ||
           violate(sim, fault, "%s of %s lies in staging or in an import", o->name, op_name);
}

/* Checks an op, and puts blocks in place of its handles. */
static bool resolve(simulated *sim, sluice_op *op, sluice_fault *fault) {
    uint64_t scratch_bytes = 0;
    sluice_error err;
    if (!ops_supports(sim, op, &scratch_bytes, fault))
        return violate(sim, fault, "an op that was declined is run: %s", fault->message);
    const op_info *info = op_describe(op->kind);
    if (!info->check(op, &err))
        return violate(sim, fault, "%s is malformed: %s", info->name, err.message);
    if (scratch_bytes > tensor_bytes(&op->scratch) ||
        (scratch_bytes && op->scratch.offset % SCRATCH_ALIGNMENT))
        return violate(sim, fault, "the scratch of %s is too small or not aligned", info->name);
    operand operands[MOST_OPERANDS + 1];
    bool ok = true;
    for (size_t i = ops_operands(op, operands); ok && i--;)
        ok = resolve_operand(sim, info->name, &operands[i], fault);
    return ok;
}

static bool submit(simulated *sim, const sluice_op *op, sluice_fault *fault) {
    if (settings_list_has(sim->settings.missing, SLUICE_MEMORY)) {
        sim->counted.ops++;
        return sim->cpu_backend->run(sim->cpu, op, fault);
    }
    work step = {.kind = WORK_OP, .op = *op};
    return resolve(sim, &step.op, fault) && queues_submit(sim, SLUICE_QUEUE_COMPUTE, &step, fault);
}

bool ops_run(void *device, const sluice_op *op, sluice_fault *fault) {
    return leave(device, enter(device, "run", fault) && submit(device, op, fault));
}

static recording *new_recording(simulated *sim, const sluice_op *ops, size_t count, sluice_fault *fault) {
    recording *made = malloc(sizeof *made + count * sizeof *ops);
    if (!made) {
        refuse(fault, "out of host memory");
        return NULL;
    }
    *made = (recording){.count = count};
    for (size_t i = 0; i < count; i++) {
        sluice_op checked = made->ops[i] = ops[i];
        if (!resolve(sim, &checked, fault)) {
            free(made);
            return NULL;
        }
    }
    sim->live_recordings++;
    sim->counted.late_allocations += sim->counted.ops > 0;
    return made;
}

static void *record(void *device, const sluice_op *ops, size_t count, sluice_fault *fault) {
    recording *made = enter(device, "record", fault) ? new_recording(device, ops, count, fault) : NULL;
    leave(device, made);
    return made;
}

static bool replay(void *device, void *handle, sluice_fault *fault) {
    simulated *sim = device;
    recording *recorded = handle;
    bool ok = enter(sim, "replay", fault);
    for (size_t i = 0; ok && i < recorded->count; i++) {
        ok = submit(sim, &recorded->ops[i], fault);
        recorded->last_step = sim->queues[SLUICE_QUEUE_COMPUTE].given.step;
    }
    sim->counted.replays += ok;
    return leave(sim, ok);
}

static void forget(void *device, void *handle) {
    simulated *sim = device;
    recording *recorded = handle;
    pthread_mutex_lock(&sim->lock);
    if (recorded->last_step > sim->queues[SLUICE_QUEUE_COMPUTE].waited && !has_failed(sim))
        violate(sim, NULL, "a recording was forgotten while it is queued");
    sim->live_recordings--;
    pthread_mutex_unlock(&sim->lock);
    free(recorded);
}

const sluice_replay_table simulated_replay = {sizeof simulated_replay, record, replay, forget};
