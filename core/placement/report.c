/* A plan as JSON, with its predicted speed. */
#include "base/report.h"
#include "device/rates.h"
#include "placement/plan.h"

#include <stdlib.h>

enum { PREDICTED_PROMPT = 2048 };

/* The first node that reads a weight decides where it is listed, since a tied embedding has two. */
static bool first_reader(const plan *p, const graph_value *value, bool *seen) {
    bool *flag = &seen[value->weight - p->model->file->tensors];
    return !*flag && (*flag = true);
}

static json_t *describe_tensor(const graph_node *node, const gguf_tensor *t) {
    return json_pack("{so si ss ss sI ss}", "name", report_string(t->name), "layer", node->layer, "role",
                     role_name(node->role), "type", t->format->name, "bytes", (json_int_t)t->bytes, "device",
                     node->device->info.name);
}

/* Also adds the device's tensors to *tensors. */
static json_t *describe_device(const plan *p, const device *d, bool *seen, json_t **tensors) {
    json_int_t weights = 0, state = 0;
    for (const graph_node *node = p->graph.nodes; node; node = node->next) {
        for (size_t i = 0; node->device == d && i < op_describe(node->op.kind)->operand_count; i++) {
            const graph_value *value = graph_operand(node, i);
            if (value && value->kind == VALUE_STATE && value->last_use == node) {
                state += (json_int_t)value->bytes;
            } else if (value && value->weight && first_reader(p, value, seen)) {
                weights += (json_int_t)value->bytes;
                report_append(tensors, describe_tensor(node, value->weight));
            }
        }
    }
    /* Working memory is shared, and counted with the CPU. */
    json_int_t work = d == plan_find_device(p, "cpu") ? (json_int_t)p->layout.work_bytes : 0;
    return json_pack("{ss so sI sI sI sI}", "name", d->info.name, "variant", report_string(d->variant),
                     "weights_bytes", weights, "kv_bytes", state, "scratch_bytes", work, "budget_bytes",
                     (json_int_t)p->budget);
}

static json_t *describe_declined(const plan *p) {
    json_t *list = json_array();
    const declined_ops *notes = (const declined_ops *)p->declined.data;
    for (size_t i = 0; i < p->declined.size / sizeof *notes; i++)
        report_append(&list, json_pack("{ss ss si so}", "op", op_describe(notes[i].kind)->name, "device",
                                       notes[i].device->info.name, "count", notes[i].count, "reason",
                                       report_string(notes[i].reason.message)));
    return list;
}

/* An op takes as long as its arithmetic or its reading, whichever is slower. */
static double predict_pass(const plan *p, const device *d, device_rates rates, uint32_t tokens,
                           uint32_t depth) {
    double seconds = 0;
    for (const graph_node *node = p->graph.nodes; node; node = node->next) {
        sluice_op op;
        if (node->device != d || !graph_bind(node, (pass_size){{tokens, 1, 1}}, &op))
            continue;
        op_cost cost = op_describe(op.kind)->cost(&op, depth);
        double rate = op.kind == SLUICE_OP_ATTENTION ? rates.attention_operations_per_second
                                                     : rates.operations_per_second;
        seconds += MAX(rate > 0 ? cost.operations / rate : 0,
                       rates.bytes_per_second > 0 ? cost.bytes / rates.bytes_per_second : 0);
    }
    return seconds;
}

static bool predict(const plan *p, json_t **prediction, sluice_error *err) {
    uint32_t prompt = MIN(PREDICTED_PROMPT, p->capacity.context), chunk = p->capacity.chunk;
    double prefill = 0, decode = 0;
    for (size_t i = 0; i < devices_count(p->devices); i++) {
        const device *d = devices_at(p->devices, i);
        device_rates rates;
        if (!plan_uses(p, d))
            continue;
        if (!device_measure(p->devices, d, &rates, err))
            return false;
        for (uint32_t done = 0; done < prompt; done += chunk)
            prefill += predict_pass(p, d, rates, MIN(chunk, prompt - done), done);
        decode += predict_pass(p, d, rates, 1, 0);
    }
    *prediction = json_pack("{si sf sf}", "prompt_tokens", (int)prompt, "prefill_ts",
                            prefill > 0 ? prompt / prefill : 0, "decode_ts", decode > 0 ? 1 / decode : 0);
    return true;
}

static char *describe_plan(const plan *p, sluice_error *err) {
    const sluice_model_info *model = &p->model->info;
    json_t *prediction;
    bool *seen = allocate(p->model->file->tensor_count, sizeof *seen, err);
    if (!seen || !predict(p, &prediction, err)) {
        free(seen);
        return NULL;
    }
    json_t *devices = json_array(), *tensors = json_array();
    for (size_t i = 0; i < devices_count(p->devices); i++)
        report_append(&devices, describe_device(p, devices_at(p->devices, i), seen, &tensors));
    free(seen);
    return report_text(json_pack("{s{so ss ss si sI sI} si si si si so so so so}", "model", "path",
                                 report_string(model->path), "architecture", model->architecture, "file_type",
                                 model->file_type, "layers", model->layers, "bytes", (json_int_t)model->bytes,
                                 "parameters", (json_int_t)model->parameters, "context",
                                 (int)p->capacity.context, "sequences", (int)p->capacity.sequences, "chunk",
                                 (int)p->capacity.chunk, "threads", devices_threads(p->devices, false),
                                 "devices", devices, "tensors", tensors, "declined", describe_declined(p),
                                 "predicted", prediction),
                       err);
}

char *sluice_plan_report(const sluice_model *model, const sluice_config *config, sluice_error *err) {
    plan p;
    char *text = plan_make(&p, model, config, err) ? describe_plan(&p, err) : NULL;
    plan_free(&p);
    return text;
}
