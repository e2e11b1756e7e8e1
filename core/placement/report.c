/* A plan as JSON, with its predicted speed. */
#include "base/report.h"
#include "experts/split.h"
#include "placement/plan.h"

enum { PREDICTED_PROMPT = 2048 };

/* The numbers of the experts that are pinned to each site. */
static json_t *describe_pinned(const expert_split *s) {
    json_t *sites = json_object();
    for (uint32_t e = 0; sites && e < s->experts; e++) {
        const char *name = s->homes[e] ? s->homes[e]->device->info.name : NULL;
        if (name && ((!json_object_get(sites, name) && json_object_set_new(sites, name, json_array())) ||
                     json_array_append_new(json_object_get(sites, name), json_integer(e)))) {
            json_decref(sites);
            sites = NULL;
        }
    }
    return sites;
}

/* Shared experts are listed with the CPU, in whose memory they are stored. */
static json_t *describe_tensor(const graph_node *node, const site *holder, const gguf_tensor *t) {
    json_t *tensor = json_pack("{so si ss ss sI ss}", "name", report_string(t->name), "layer", node->layer,
                               "role", role_name(node->role), "type", t->format->name, "bytes",
                               (json_int_t)t->bytes, "device", holder->device->info.name);
    const expert_split *s = node->split;
    if (!s || !json_object_update_new(tensor,
                                      json_pack("{ss? so}", "moves_to",
                                                node->site->pool.slots ? node->site->device->info.name : NULL,
                                                "pinned", describe_pinned(s))))
        return tensor;
    json_decref(tensor);
    return NULL;
}

/* Adds the site's tensors to the list, and counts what its own ops read. */
static memory_use list_tensors(const plan *p, const site *s, json_t **tensors) {
    memory_use use = {0};
    for (const graph_node *node = p->graph.nodes; node; node = node->next) {
        const graph_node *reader = node->split ? node->split->cpu : node;
        graph_value *values[MOST_OPERANDS + 1];
        size_t count = reader->site == s ? graph_values_of(reader, values) : 0;
        for (size_t i = 0; i < count; i++) {
            const graph_value *value = values[i];
            if (value->kind == VALUE_STATE && value->last_use == node)
                use.state += value->bytes[LANE_LONG];
            if (!value->weight || value->repeats || (i && value == values[i - 1]))
                continue;
            use.weights += value->weight->bytes;
            report_append(tensors, describe_tensor(node, s, value->weight));
        }
    }
    return use;
}

static json_t *describe_site(const plan *p, site *s, json_t **tensors) {
    memory_use use = list_tensors(p, s, tensors);
    if (site_home(s))
        use = plan_memory(p, s);
    /* The working memory of all that work on host memory is counted with the CPU. */
    if (s == p->cpu) {
        use.work = plan_memory(p, NULL).work;
        use.weights = MIN(use.weights, plan_memory(p, NULL).weights);
    }
    return json_pack("{ss so sI sI sI sI si si sI sb so}", "name", s->device->info.name, "variant",
                     report_string(s->device->variant), "weights_bytes", (json_int_t)use.weights, "kv_bytes",
                     (json_int_t)use.state, "scratch_bytes", (json_int_t)use.work, "expert_cache_bytes",
                     (json_int_t)use.cache, "expert_slots", (int)s->pool.slots, "host_experts",
                     (int)s->pool.movable, "budget_bytes", (json_int_t)s->budget, "unified",
                     s->memory.unified, "left_out", report_string(s->left_out));
}

static json_t *describe_declined(const plan *p) {
    json_t *list = json_array();
    const declined_ops *notes = (const declined_ops *)p->declined.data;
    for (size_t i = 0; i < p->declined.size / sizeof *notes; i++)
        report_append(&list, json_pack("{ss ss si so}", "op", op_describe(notes[i].kind)->name, "device",
                                       notes[i].site->device->info.name, "count", notes[i].count, "reason",
                                       report_string(notes[i].reason.message)));
    return list;
}

static double predicted_rate(const plan *p, uint32_t tokens) {
    double seconds = plan_predict(p, tokens);
    return seconds > 0 ? tokens / seconds : 0;
}

static json_t *describe_prediction(const plan *p) {
    static const uint32_t lengths[] = {32, 128, 512, PREDICTED_PROMPT, 10240};
    uint32_t prompt = MIN(PREDICTED_PROMPT, p->capacity.context);
    json_t *prompts = json_array();
    for (size_t i = 0; i < COUNT_OF(lengths) && lengths[i] <= p->capacity.context; i++)
        report_append(&prompts,
                      json_pack("{si sf}", "tokens", (int)lengths[i], "ts", predicted_rate(p, lengths[i])));
    return json_pack("{si sf sf so}", "prompt_tokens", (int)prompt, "prefill_ts", predicted_rate(p, prompt),
                     "decode_ts", predicted_rate(p, 1), "prompts", prompts);
}

char *plan_report(const plan *p, bool predicts, sluice_error *err) {
    const sluice_model_info *model = &p->model->info;
    json_t *devices = json_array(), *tensors = json_array();
    for (site *s = p->sites; s <= p->cpu; s++)
        report_append(&devices, describe_site(p, s, &tensors));
    json_t *report =
        json_pack("{s{so ss ss si sI sI} si si si si so so so}", "model", "path", report_string(model->path),
                  "architecture", model->architecture, "file_type", model->file_type, "layers", model->layers,
                  "bytes", (json_int_t)model->bytes, "parameters", (json_int_t)model->parameters, "context",
                  (int)p->capacity.context, "sequences", (int)p->capacity.sequences, "chunk",
                  (int)p->capacity.chunk, "threads", devices_threads(p->devices, false), "devices", devices,
                  "tensors", tensors, "declined", describe_declined(p));
    if (predicts && json_object_set_new(report, "predicted", describe_prediction(p))) {
        json_decref(report);
        report = NULL;
    }
    return report_text(report, err);
}

char *sluice_plan_report(const sluice_model *model, const sluice_config *config, sluice_error *err) {
    plan p;
    char *text =
        plan_make(&p, model, config, err) && plan_measure_used(&p, err) ? plan_report(&p, true, err) : NULL;
    plan_free(&p);
    return text;
}
