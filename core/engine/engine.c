/* The engine: cuts its inputs into passes, fills the graph's ports and collects the logits. */
#include "base/log.h"
#include "graph/executor.h"
#include "placement/plan.h"
#include "state/kv_pages.h"
#include "weights/residence.h"

#include <stdlib.h>

/* How far an input has come. */
typedef struct {
    size_t done;
    size_t outputs_done;
    size_t outputs_in_pass;
} input_cursor;

struct sluice_engine {
    const sluice_model *model;
    plan plan;
    residence weights;
    executor executor;
    kv_pages kv;
    input_cursor *cursors; /* one for each input of the call in progress */
    sluice_engine_info info;
};

static bool start(sluice_engine *engine, const sluice_config *config, sluice_error *err) {
    plan *p = &engine->plan;
    if (!plan_make(p, engine->model, config, err))
        return false;
    engine->info = (sluice_engine_info){.context = (int32_t)p->capacity.context,
                                        .sequences = (int32_t)p->capacity.sequences,
                                        .chunk = (int32_t)p->capacity.chunk,
                                        .threads = devices_threads(p->devices, false),
                                        .threads_batch = devices_threads(p->devices, true),
                                        .devices = plan_device_names(p, err)};
    engine->cursors = allocate(p->capacity.sequences, sizeof *engine->cursors, err);
    return engine->info.devices && engine->cursors &&
           kv_pages_init(&engine->kv, engine->info.context, engine->info.sequences, err) &&
           residence_init(&engine->weights, engine->model->file, config->no_mmap, config->mlock, err) &&
           executor_init(&engine->executor, &p->graph, p->layout, engine->weights.shards, err);
}

sluice_engine *sluice_engine_new(const sluice_model *model, const sluice_config *config, sluice_error *err) {
    sluice_engine *engine = allocate(1, sizeof *engine, err);
    if (!engine)
        return NULL;
    engine->model = model;
    if (start(engine, config, err))
        return engine;
    sluice_engine_free(engine);
    return NULL;
}

void sluice_engine_free(sluice_engine *engine) {
    if (!engine)
        return;
    executor_free(&engine->executor);
    residence_free(&engine->weights);
    kv_pages_free(&engine->kv);
    plan_free(&engine->plan);
    free(engine->cursors);
    free(engine);
}

const sluice_engine_info *sluice_engine_describe(const sluice_engine *engine) {
    return &engine->info;
}

static bool has_sequence(const sluice_engine *engine, int32_t sequence) {
    return sequence >= 0 && sequence < engine->info.sequences;
}

int32_t sluice_engine_length(const sluice_engine *engine, int32_t sequence) {
    return has_sequence(engine, sequence) ? engine->kv.lengths[sequence] : 0;
}

void sluice_engine_truncate(sluice_engine *engine, int32_t sequence, int32_t length) {
    if (has_sequence(engine, sequence))
        kv_pages_truncate(&engine->kv, sequence, length);
}

char *sluice_profile_report(sluice_engine *engine, sluice_error *err) {
    return profile_report(&engine->executor.profile, err);
}

static bool check_inputs(const sluice_engine *engine, const sluice_input *inputs, size_t count, size_t *total,
                         sluice_error *err) {
    *total = 0;
    for (const sluice_input *in = inputs; in < inputs + count; in++) {
        if (!has_sequence(engine, in->sequence))
            return FAIL(err, "there is no sequence %d; raise --parallel from %d", in->sequence,
                        engine->info.sequences);
        for (const sluice_input *earlier = inputs; earlier < in; earlier++)
            if (earlier->sequence == in->sequence)
                return FAIL(err, "sequence %d has two inputs in one call", in->sequence);
        if (in->outputs > in->count || (in->outputs && !in->logits))
            return FAIL(err,
                        "an input asks for logits of more tokens than it has, or gives no room for them");
        for (size_t i = 0; i < in->count; i++)
            if ((uint32_t)in->tokens[i] >= engine->model->dims.vocabulary)
                return FAIL(err, "token %d is outside the model's %u", in->tokens[i],
                            engine->model->dims.vocabulary);
        *total += in->count;
    }
    if (*total > (size_t)(engine->kv.capacity - engine->kv.held))
        return FAIL(err, "the prompt is too long: %zu tokens > a context of %d; shorten it or raise -c",
                    *total + engine->kv.held, engine->kv.capacity);
    return true;
}

/* Adds to the pass as much of one input as `limit` tokens and the room for logits allow. */
static void add_to_pass(sluice_engine *engine, const sluice_input *in, input_cursor *cursor, uint32_t limit,
                        pass_size *size) {
    const model_ports *ports = &engine->plan.ports;
    int32_t *tokens = graph_address(ports->tokens), *slots = graph_address(ports->slots);
    int32_t *output_rows = graph_address(ports->output_rows);
    float *turns = graph_address(ports->turns);
    kv_pages *kv = &engine->kv;
    uint32_t *row = &size->rows[PER_TOKEN], *output = &size->rows[PER_OUTPUT];
    sluice_span span = {
        .first = (int32_t)*row, .position = kv->lengths[in->sequence], .sequence = in->sequence};
    cursor->outputs_in_pass = 0;
    for (; cursor->done < in->count && *row < limit; cursor->done++, span.count++, ++*row) {
        if (in->count - cursor->done <= in->outputs) {
            if (*output == engine->plan.capacity.outputs)
                break;
            output_rows[(*output)++] = (int32_t)*row;
            cursor->outputs_in_pass++;
        }
        tokens[*row] = in->tokens[cursor->done];
        rope_turns(&engine->model->rope, span.position + span.count,
                   turns + (size_t)*row * ports->turns.shape[0]);
        slots[*row] = kv_pages_append(kv, in->sequence);
    }
    if (!span.count)
        return;
    ((sluice_span *)graph_address(ports->spans))[size->rows[PER_SPAN]++] = span;
    size_t table_row = (size_t)in->sequence * kv->row_pages;
    memcpy((int32_t *)graph_address(ports->pages) + table_row, kv->table + table_row,
           howmany(kv->lengths[in->sequence], SLUICE_PAGE_TOKENS) * sizeof *kv->table);
}

static void collect_logits(sluice_engine *engine, const sluice_input *inputs, size_t count) {
    const float *logits = graph_address(engine->plan.ports.logits);
    size_t width = engine->model->dims.vocabulary;
    for (size_t i = 0; i < count; i++) {
        input_cursor *cursor = &engine->cursors[i];
        if (!cursor->outputs_in_pass)
            continue;
        memcpy(inputs[i].logits + cursor->outputs_done * width, logits,
               cursor->outputs_in_pass * width * sizeof *logits);
        logits += cursor->outputs_in_pass * width;
        cursor->outputs_done += cursor->outputs_in_pass;
    }
}

/* Runs the next pass and counts its tokens off *left. */
static bool run_pass(sluice_engine *engine, const sluice_input *inputs, size_t count, size_t *left,
                     sluice_error *err) {
    /* Passes of equal size, since a short last one would read all the weights for a few tokens. */
    size_t passes = howmany(*left, engine->plan.capacity.chunk);
    pass_size size = {0};
    for (size_t i = 0; i < count; i++)
        add_to_pass(engine, &inputs[i], &engine->cursors[i], (uint32_t)howmany(*left, passes), &size);
    *left -= size.rows[PER_TOKEN];
    const sluice_span *spans = graph_address(engine->plan.ports.spans);
    devices_use_threads(engine->plan.devices, size.rows[PER_TOKEN] > size.rows[PER_SPAN]);
    if (!executor_run(&engine->executor, size, (uint32_t)spans->position, err))
        return false;
    collect_logits(engine, inputs, count);
    return true;
}

bool sluice_engine_eval(sluice_engine *engine, const sluice_input *inputs, size_t count, sluice_error *err) {
    size_t total;
    if (!check_inputs(engine, inputs, count, &total, err))
        return false;
    memset(engine->cursors, 0, count * sizeof *engine->cursors);
    bool ok = true;
    for (size_t left = total; ok && left;) {
        ok = run_pass(engine, inputs, count, &left, err);
        if (ok && total > engine->plan.capacity.chunk)
            log_progress("reading the prompt", "tokens", total - left, total);
    }
    for (size_t i = 0; !ok && i < count; i++) {
        int32_t sequence = inputs[i].sequence;
        kv_pages_truncate(&engine->kv, sequence,
                          engine->kv.lengths[sequence] - (int32_t)engine->cursors[i].done);
    }
    return ok;
}
