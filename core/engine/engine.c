/* The engine: cuts its inputs into passes, fills the graph's ports and collects the logits. */
#include "engine/engine.h"

#include "base/log.h"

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
    executor executor;
    sequences sequences;
    input_cursor *cursors; /* one for each input of the call in progress */
    sluice_engine_info info;
    /* The background pass, in the long lane. Its count is 0 if there is none. */
    sluice_input background;
    input_cursor background_cursor;
};

static bool start(sluice_engine *engine, const sluice_config *config, step_costs *costs, sluice_error *err) {
    plan *p = &engine->plan;
    if (gguf_find(engine->model->file, KEY_HEADERS_ONLY))
        return FAIL(err,
                    "%s has no weights and serves only for `sluice plan`; make it without --headers-only",
                    engine->model->file->path);
    if (!plan_make(p, engine->model, config, err) || !devices_check_runnable(p->devices, err))
        return false;
    if (costs) /* while the devices still have room to be measured */
        step_costs_init(costs, p);
    engine->info = (sluice_engine_info){.context = (int32_t)p->capacity.context,
                                        .sequences = (int32_t)p->capacity.sequences,
                                        .chunk = (int32_t)p->capacity.chunk,
                                        .short_chunk = (int32_t)short_chunk(p->capacity),
                                        .threads = devices_threads(p->devices, false),
                                        .threads_batch = devices_threads(p->devices, true),
                                        .devices = plan_device_names(p, err),
                                        .needs_snapshots = engine_needs_snapshots(engine->model)};
    engine->cursors = allocate(p->capacity.sequences, sizeof *engine->cursors, err);
    return engine->info.devices && engine->cursors && executor_init(&engine->executor, p, config, err) &&
           sequences_init(&engine->sequences, &engine->executor, err);
}

sluice_engine *engine_new(const sluice_model *model, const sluice_config *config, step_costs *costs,
                          sluice_error *err) {
    sluice_engine *engine = allocate(1, sizeof *engine, err);
    if (!engine)
        return NULL;
    engine->model = model;
    if (start(engine, config, costs, err))
        return engine;
    sluice_engine_free(engine);
    return NULL;
}

sluice_engine *sluice_engine_new(const sluice_model *model, const sluice_config *config, sluice_error *err) {
    return engine_new(model, config, NULL, err);
}

void sluice_engine_free(sluice_engine *engine) {
    if (!engine)
        return;
    executor_free(&engine->executor);
    sequences_free(&engine->sequences);
    plan_free(&engine->plan);
    free(engine->cursors);
    free(engine);
}

const sluice_engine_info *sluice_engine_describe(const sluice_engine *engine) {
    return &engine->info;
}

void sluice_engine_await_weights(sluice_engine *engine) {
    preload_wait(engine->executor.storage.weights.reading);
}

sequences *engine_sequences(sluice_engine *engine) {
    return &engine->sequences;
}

const plan *engine_plan(const sluice_engine *engine) {
    return &engine->plan;
}

pick_totals engine_picks(const sluice_engine *engine) {
    return engine->executor.profile.picks;
}

bool engine_uses_gpu(const sluice_engine *engine) {
    const plan *p = &engine->plan;
    for (const site *s = p->sites; s < p->cpu; s++)
        if (s->device->info.kind == SLUICE_DEVICE_GPU && plan_uses(p, s))
            return true;
    return false;
}

uint64_t engine_spare_memory(const sluice_engine *engine, const sluice_config *config) {
    int64_t room = plan_host_room(&engine->plan, config, true);
    return (uint64_t)MAX(room, 0);
}

static bool has_sequence(const sluice_engine *engine, int32_t sequence) {
    return sequence >= 0 && sequence < engine->info.sequences;
}

int32_t sluice_engine_length(const sluice_engine *engine, int32_t sequence) {
    return has_sequence(engine, sequence) ? engine->sequences.each[sequence].length : 0;
}

static bool is_in_background(const sluice_engine *engine, int32_t sequence) {
    return engine->background.count && engine->background.sequence == sequence;
}

int32_t sluice_engine_truncate(sluice_engine *engine, int32_t sequence, int32_t length) {
    int32_t present = sluice_engine_length(engine, sequence);
    if (is_in_background(engine, sequence) && length < present) {
        length = MIN(length, present - (int32_t)engine->background.count);
        engine->background.count = 0;
    }
    return has_sequence(engine, sequence) ? sequences_truncate(&engine->sequences, sequence, length) : 0;
}

void sluice_engine_snapshot(sluice_engine *engine, int32_t sequence) {
    if (has_sequence(engine, sequence) && !is_in_background(engine, sequence))
        sequences_snapshot(&engine->sequences, sequence);
}

bool sluice_engine_trace(sluice_engine *engine, bool on, sluice_error *err) {
    return profile_trace(&engine->executor.profile, on, err);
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
        if (is_in_background(engine, in->sequence))
            return FAIL(err, "sequence %d is in a background pass", in->sequence);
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
    if (*total > (size_t)(engine->info.context - engine->sequences.held))
        return FAIL(err, "the prompt is too long: %zu tokens > a context of %d; shorten it or raise -c",
                    *total + engine->sequences.held, engine->info.context);
    return true;
}

/* Appends a token to its sequence, as this row of the lane's pass. */
static void add_token(sluice_engine *engine, lane at, int32_t sequence, int32_t token, uint32_t row) {
    const model_ports *ports = &engine->plan.ports;
    int32_t position = sluice_engine_length(engine, sequence), slots[CACHE_KINDS];
    sequences_append(&engine->sequences, sequence, slots);
    ((int32_t *)graph_address(ports->tokens, at))[row] = token;
    for (size_t kind = 0; kind < CACHE_KINDS; kind++) {
        const cache_ports *cache = &ports->caches[kind];
        if (!sluice_present(&cache->slots))
            continue;
        ((int32_t *)graph_address(cache->slots, at))[row] = slots[kind];
        rope_turns(&engine->model->ropes[kind], position,
                   (float *)graph_address(cache->turns, at) + (size_t)row * cache->turns.shape[0]);
    }
}

static void show_pages(const sluice_engine *engine, lane at, int32_t sequence) {
    size_t count = howmany(sluice_engine_length(engine, sequence), SLUICE_PAGE_TOKENS);
    for (size_t kind = 0; kind < CACHE_KINDS; kind++) {
        sluice_tensor port = engine->plan.ports.caches[kind].pages;
        if (sluice_present(&port))
            memcpy((int32_t *)graph_address(port, at) + (size_t)sequence * port.shape[0],
                   kv_pages_row(&engine->sequences.caches[kind], sequence), count * sizeof(int32_t));
    }
}

/* Adds to the pass as much of one input as `limit` tokens and the room for logits allow. */
static void add_to_pass(sluice_engine *engine, lane at, const sluice_input *in, input_cursor *cursor,
                        uint32_t limit, pass_size *size) {
    const model_ports *ports = &engine->plan.ports;
    int32_t *output_rows = graph_address(ports->output_rows, at);
    uint32_t *row = &size->rows[PER_TOKEN], *output = &size->rows[PER_OUTPUT];
    sluice_span span = {.first = (int32_t)*row,
                        .position = sluice_engine_length(engine, in->sequence),
                        .sequence = in->sequence};
    cursor->outputs_in_pass = 0;
    for (; cursor->done < in->count && *row < limit; cursor->done++, span.count++, ++*row) {
        if (in->count - cursor->done <= in->outputs) {
            if (*output == engine->plan.graph.capacity[at].rows[PER_OUTPUT])
                break;
            output_rows[(*output)++] = (int32_t)*row;
            cursor->outputs_in_pass++;
        }
        add_token(engine, at, in->sequence, in->tokens[cursor->done], *row);
    }
    if (!span.count)
        return;
    ((sluice_span *)graph_address(ports->spans, at))[size->rows[PER_SPAN]++] = span;
    show_pages(engine, at, in->sequence);
}

/* Fills the lane's ports with up to `limit` tokens, and returns how many. */
static uint32_t begin_pass(sluice_engine *engine, lane at, const sluice_input *inputs, input_cursor *cursors,
                           size_t count, uint32_t limit) {
    pass_size size = {0};
    for (size_t i = 0; i < count; i++)
        add_to_pass(engine, at, &inputs[i], &cursors[i], limit, &size);
    const sluice_span *first = graph_address(engine->plan.ports.spans, at);
    executor_begin(&engine->executor, at, size, *first);
    return size.rows[PER_TOKEN];
}

static void end_pass(sluice_engine *engine, lane at, const sluice_input *inputs, input_cursor *cursors,
                     size_t count) {
    const float *logits = graph_address(engine->plan.ports.logits, at);
    size_t width = engine->model->dims.vocabulary;
    for (size_t i = 0; i < count; i++) {
        input_cursor *cursor = &cursors[i];
        if (!cursor->outputs_in_pass)
            continue;
        memcpy(inputs[i].logits + cursor->outputs_done * width, logits,
               cursor->outputs_in_pass * width * sizeof *logits);
        logits += cursor->outputs_in_pass * width;
        cursor->outputs_done += cursor->outputs_in_pass;
    }
    const sluice_span *spans = graph_address(engine->plan.ports.spans, at);
    uint32_t recycled =
        engine->sequences.owner_recycles ? 0 : engine->executor.passes[at].size.rows[PER_SPAN];
    for (uint32_t i = 0; i < recycled; i++)
        sequences_recycle(&engine->sequences, spans[i].sequence);
}

/* The short lane is the one with recordings, so it takes whatever it can hold. */
static lane lane_for(const sluice_engine *engine, const sluice_input *inputs, size_t count, size_t tokens) {
    const uint32_t *room = engine->plan.graph.capacity[LANE_SHORT].rows;
    size_t outputs = 0;
    for (size_t i = 0; i < count; i++)
        outputs += inputs[i].outputs;
    bool is_short = tokens <= room[PER_TOKEN] && outputs <= room[PER_OUTPUT];
    return is_short || engine->background.count ? LANE_SHORT : LANE_LONG;
}

bool sluice_engine_eval(sluice_engine *engine, const sluice_input *inputs, size_t count, sluice_error *err) {
    size_t total;
    if (!check_inputs(engine, inputs, count, &total, err))
        return false;
    memset(engine->cursors, 0, count * sizeof *engine->cursors);
    lane at = lane_for(engine, inputs, count, total);
    uint32_t chunk = engine->plan.graph.capacity[at].rows[PER_TOKEN];
    bool ok = true;
    for (size_t left = total; ok && left;) {
        /* Passes of equal size, since a short last one would read all the weights for a few tokens. */
        left -= begin_pass(engine, at, inputs, engine->cursors, count,
                           (uint32_t)howmany(left, howmany(left, chunk)));
        ok = executor_run(&engine->executor, at, false, err);
        if (ok)
            end_pass(engine, at, inputs, engine->cursors, count);
        if (ok && total > (size_t)engine->info.chunk)
            log_progress("reading the prompt", "tokens", total - left, total);
    }
    for (size_t i = 0; !ok && i < count; i++) {
        int32_t sequence = inputs[i].sequence;
        sluice_engine_truncate(engine, sequence,
                               sluice_engine_length(engine, sequence) - (int32_t)engine->cursors[i].done);
    }
    return ok;
}

bool sluice_engine_begin(sluice_engine *engine, const sluice_input *input, sluice_error *err) {
    const model_capacity *most = &engine->plan.capacity;
    size_t total;
    if (engine->background.count)
        return FAIL(err, "a background pass is under way already");
    if (!check_inputs(engine, input, 1, &total, err))
        return false;
    if (!total || total > most->chunk || input->outputs > most->outputs)
        return FAIL(err, "a background pass takes 1 to %u tokens, and gives logits for up to %u", most->chunk,
                    most->outputs);
    engine->background = *input;
    engine->background_cursor = (input_cursor){0};
    begin_pass(engine, LANE_LONG, input, &engine->background_cursor, 1, most->chunk);
    return true;
}

void engine_set_stops(sluice_engine *engine, const pass_stop *stops, size_t count) {
    engine->executor.passes[LANE_LONG].stops = stops;
    engine->executor.passes[LANE_LONG].stop_count = count;
}

void engine_set_pieces(sluice_engine *engine, int32_t tokens) {
    engine->executor.passes[LANE_LONG].piece_tokens = tokens;
}

bool sluice_engine_advance(sluice_engine *engine, double *done, sluice_error *err) {
    sluice_input *input = &engine->background;
    if (!input->count)
        return FAIL(err, "no background pass is under way");
    if (!executor_run(&engine->executor, LANE_LONG, true, err)) {
        sluice_engine_truncate(engine, input->sequence, sluice_engine_length(engine, input->sequence) - 1);
        return false;
    }
    const graph_node *next = engine->executor.passes[LANE_LONG].next;
    *done = next ? (double)next->layer / engine->model->dims.layers : 1;
    if (!next) {
        end_pass(engine, LANE_LONG, input, &engine->background_cursor, 1);
        input->count = 0;
    }
    return true;
}
