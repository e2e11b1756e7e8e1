/* Anthropic's Messages: the reply. Each part is a content block. */
#include "generation.h"

static json_t *describe_block(generation *g, const part *p) {
    if (p->kind == SLUICE_PIECE_TEXT)
        return json_pack("{ss so}", "type", "text", "text", part_text(p));
    if (p->kind == SLUICE_PIECE_REASONING)
        return json_pack("{ss so ss}", "type", "thinking", "thinking", part_text(p), "signature", "");
    json_t *input = parse_arguments(g, p);
    return json_pack("{ss ss+ sO so}", "type", "tool_use", "id", "toolu_", p->id, "name", p->name, "input",
                     input ? input : json_object());
}

static json_t *describe_usage(const generation *g) {
    int reused = g->event.prompt_reused;
    return json_pack("{si si si si s{si}}", "input_tokens", (int)g->request.count - reused,
                     "cache_read_input_tokens", reused, "cache_creation_input_tokens", 0, "output_tokens",
                     (int)g->token_count, "output_tokens_details", "thinking_tokens",
                     (int)g->reasoning_tokens);
}

static const char *stop_reason(const generation *g) {
    if (!g->is_over)
        return NULL;
    if (g->event.kind == SLUICE_EVENT_LENGTH && g->was_cut &&
        (int32_t)g->token_count != g->request.most_tokens)
        return "model_context_window_exceeded";
    return g->was_cut      ? "max_tokens"
           : g->call_count ? "tool_use"
           : g->stopped_by ? "stop_sequence"
                           : "end_turn";
}

static json_t *describe_message(generation *g) {
    json_t *content = json_array();
    for (size_t i = 0; i < g->part_count; i++)
        push(g->x, content, describe_block(g, part_at(g, i)));
    return json_pack("{ss+ ss ss sO so ss? ss? so}", "id", "msg_", g->id, "type", "message", "role",
                     "assistant", "model", g->x->server->name, "content", content, "stop_reason",
                     stop_reason(g), "stop_sequence", g->stopped_by, "usage", describe_usage(g));
}

static void open_stream(generation *g) {
    send_event(g->x, json_pack("{ss so}", "type", "message_start", "message", describe_message(g)));
}

static void begin_part(generation *g, const part *p) {
    send_event(g->x, json_pack("{ss si so}", "type", "content_block_start", "index", (int)p->index,
                               "content_block", describe_block(g, p)));
}

static void send_delta(generation *g, const part *p, json_t *delta) {
    send_event(
        g->x, json_pack("{ss si so}", "type", "content_block_delta", "index", (int)p->index, "delta", delta));
}

static void extend_part(generation *g, const part *p, const char *text, size_t length) {
    static const char *const names[][2] = {[SLUICE_PIECE_TEXT] = {"text_delta", "text"},
                                           [SLUICE_PIECE_REASONING] = {"thinking_delta", "thinking"},
                                           [SLUICE_PIECE_CALL] = {"input_json_delta", "partial_json"}};
    send_delta(g, p, json_pack("{ss ss%}", "type", names[p->kind][0], names[p->kind][1], text, length));
}

static void end_part(generation *g, const part *p) {
    if (p->kind == SLUICE_PIECE_REASONING)
        send_delta(g, p, json_pack("{ss ss}", "type", "signature_delta", "signature", ""));
    send_event(g->x, json_pack("{ss si}", "type", "content_block_stop", "index", (int)p->index));
}

static void send_message_delta(generation *g, json_t *usage) {
    send_event(g->x, json_pack("{ss s{ss? ss?} so}", "type", "message_delta", "delta", "stop_reason",
                               stop_reason(g), "stop_sequence", g->stopped_by, "usage", usage));
}

/* The client libraries swallow pings, so their callers see only the delta. Before the first block it is the
 * message's, since an empty block would stay in the reply; and it counts nothing, for those who add up. */
static void heartbeat(generation *g) {
    send_event(g->x, json_pack("{ss}", "type", "ping"));
    if (g->part_count)
        extend_part(g, part_at(g, g->part_count - 1), "", 0);
    else
        send_message_delta(g, json_pack("{si}", "output_tokens", 0));
}

static void close_stream(generation *g) {
    send_message_delta(g, describe_usage(g));
    send_event(g->x, json_pack("{ss}", "type", "message_stop"));
}

const dialect messages_dialect = {.whole = describe_message,
                                  .open = open_stream,
                                  .heartbeat = heartbeat,
                                  .begin_part = begin_part,
                                  .extend_part = extend_part,
                                  .end_part = end_part,
                                  .close = close_stream};
