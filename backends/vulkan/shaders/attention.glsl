// What both kernels of attention share. A workgroup takes TOKENS queries that read one KV head, which are the
// heads of its group for one token after another, and a share of their keys. Those go through shared memory
// KEYS at a time, in F16, while a running softmax is kept for each query.
#include "bytes.glsl"
#include "spans.glsl"

const uint QUERIES = TOKENS, PIECES = HEAD / 8;
// In words. The last four of each line keep neighbouring lines in different banks.
const uint HEAD_LINE = HEAD / 2 + 4, SCORE_LINE = KEYS + 4;
shared uint staged[KEYS * HEAD_LINE];     // keys, then values
shared uint scores[QUERIES * SCORE_LINE]; // F32; then the F16 weights, in the first half of each line
shared float tops[QUERIES], totals[QUERIES], rescales[QUERIES];

// Scores count in powers of two. A query's top is that much below its largest, which lifts small weights out
// of F16's subnormal range.
const float LOG2_E = 1.4426950409, HEADROOM = 10, NO_SCORE = -1e30;

span own;
uint kv_head, split, first_query, queries;
uint first_key, end_key; // the positions that any of the queries sees

uint token_of(uint query) {
    return (first_query + query) / p.group;
}
uint head_of(uint query) {
    return kv_head * p.group + (first_query + query) % p.group;
}
uint first_seen(uint position) {
    return p.window != 0 && position >= p.window ? position - p.window + 1 : 0;
}

uvec4 pack_eight(vec4 a, vec4 b) {
    return uvec4(packHalf2x16(a.xy), packHalf2x16(a.zw), packHalf2x16(b.xy), packHalf2x16(b.zw));
}

// Rounded here, since some devices pack towards zero.
vec4 query_four(address head, uint i) {
    vec4 x = clamp(four_floats(head, i, p.size), -65504, 65504);
    return uintBitsToFloat(floatBitsToUint(x) + 0x1000 & ~0x1fff);
}

uvec4 query_piece(uint query, uint piece) {
    if (query >= queries)
        return uvec4(0);
    address head = row_of(p.q, own.first + token_of(query)) + 4 * head_of(query) * p.size;
    return pack_eight(query_four(head, 8 * piece), query_four(head, 8 * piece + 4));
}

// These two give eight values of a cached row. An alignment of 16 means F16 in whole pieces.
uvec4 quantised_piece(address row, uint piece) {
    address block = row + piece / 4 * 34, codes = block + (2 + piece % 4 * 8);
    float scale = half_value(read_half(block));
    vec4 first = scale * signed_bytes(read_word(codes)), second = scale * signed_bytes(read_word(codes + 4));
    return pack_eight(clamp(first, -65504, 65504), clamp(second, -65504, 65504));
}

uvec4 half_piece(address row, uint piece) {
    if (ALIGNMENT >= 16 || 8 * piece + 8 <= p.size)
        return read_quad(row + 16 * piece);
    uvec4 words = uvec4(0);
    ROLLED for (uint k = 0; k < p.size % 8; k++)
        words[k / 2] |= read_half(row + (16 * piece + 2 * k)) << k % 2 * 16;
    return words;
}

void stage_words(uint line, uint piece, uvec4 words) {
    UNROLLED for (uint k = 0; k < 4; k++)
        staged[line * HEAD_LINE + 4 * piece + k] = words[k];
}

// Slots that no query sees may hold any bits, so they become zeros. Their threads read something valid rather
// than branching, so that all the reads of a thread can be under way at once.
void stage_piece(address rows, view cache, uint first, uint turn, bool quantised) {
    uint piece = THREAD % PIECES, line = THREAD / PIECES + turn * (THREADS / PIECES);
    uint valid_line = clamp(first + line, first_key, end_key - 1) - first,
         valid_piece = min(piece, (p.size - 1) / 8);
    address row = rows + row_offset(cache, valid_line);
    uvec4 words = quantised ? quantised_piece(row, valid_piece) : half_piece(row, valid_piece);
    stage_words(line, piece, line == valid_line && piece == valid_piece ? words : uvec4(0));
}

void stage(stack cache, uint first, bool quantised) {
    const uint TURNS = KEYS * PIECES / THREADS;
    uint page = INTEGERS(p.pages, own.sequence)[first / PAGE_TOKENS];
    address rows = row_of(cache, kv_head * PAGE_TOKENS + first % PAGE_TOKENS, page);
    if (ALIGNMENT >= 16 || quantised) {
        UNROLLED for (uint turn = 0; turn < TURNS; turn++)
            stage_piece(rows, cache.rows, first, turn, ALIGNMENT < 16);
    } else {
        ROLLED for (uint turn = 0; turn < TURNS; turn++)
            stage_piece(rows, cache.rows, first, turn, false);
    }
}

// A cluster of threads turns each line of scores into weights.
void softmax(uint first) {
    const uint PAIRS = KEYS / 2 / CLUSTER;
    uint lane = THREAD % CLUSTER;
    for (uint done = 0; done < QUERIES; done += THREADS / CLUSTER) {
        uint query = done + THREAD / CLUSTER;
        float before = 0, largest = NO_SCORE, own_scores[2 * PAIRS];
        if (query < QUERIES) {
            uint position = own.position + token_of(min(query, queries - 1)), earliest = first_seen(position);
            before = tops[query];
            UNROLLED for (uint n = 0; n < 2 * PAIRS; n++) {
                uint key = 2 * (lane + n / 2 * CLUSTER) + n % 2;
                float score = uintBitsToFloat(scores[query * SCORE_LINE + key]) * (p.scale * LOG2_E);
                own_scores[n] = first + key >= earliest && first + key <= position ? score : 2 * NO_SCORE;
                largest = max(largest, own_scores[n]);
            }
        }
        float top = max(before, subgroupClusteredMax(largest, CLUSTER) - HEADROOM), total = 0;
        subgroupBarrier(); // the weights replace scores that other threads have read
        if (query < QUERIES) {
            UNROLLED for (uint n = 0; n < PAIRS; n++) {
                uint weights = packHalf2x16(exp2(vec2(own_scores[2 * n], own_scores[2 * n + 1]) - top));
                scores[query * SCORE_LINE + lane + n * CLUSTER] = weights;
                total += dot(unpackHalf2x16(weights), vec2(1));
            }
        }
        total = subgroupClusteredAdd(total, CLUSTER);
        if (query < QUERIES && lane == 0) {
            rescales[query] = exp2(before - top);
            totals[query] = totals[query] * rescales[query] + total;
            tops[query] = top;
        }
    }
}

address partial_row(uint query) {
    uint head = (own.first + token_of(query)) * p.kv_heads * p.group + head_of(query);
    return row_of(p.result, head * p.splits + split);
}

void put_result(uint query, uint i, float sum) {
    if (query >= queries || i >= p.size)
        return;
    if (p.splits > 1)
        Floats(partial_row(query)).at[i] = sum;
    else
        FLOATS(p.result, own.first + token_of(query))[head_of(query) * p.size + i] = sum / totals[query];
}

// Each kernel has its own of these.
void load_queries();
void score_keys();
void add_values();
void put_sums();

void start_softmax() {
    if (THREAD >= QUERIES)
        return;
    bool sink = present(p.sinks) && split == 0 && THREAD < queries;
    tops[THREAD] = sink ? FLOATS(p.sinks, 0)[head_of(THREAD)] * LOG2_E - HEADROOM : NO_SCORE;
    totals[THREAD] = sink ? exp2(HEADROOM) : 0;
}

void main() {
    split = WORKGROUP % p.splits;
    kv_head = WORKGROUP / p.splits % p.kv_heads;
    own = find_piece(p.spans, p.span_count, p.group, QUERIES, WORKGROUP / p.splits / p.kv_heads, first_query);
    if (first_query >= own.count * p.group)
        return;
    queries = min(own.count * p.group - first_query, QUERIES);
    first_key = first_seen(own.position + token_of(0));
    end_key = own.position + token_of(queries - 1) + 1;
    uint start = first_key / KEYS * KEYS, share = how_many(end_key - start, KEYS * p.splits) * KEYS;
    start += split * share;
    start_softmax();
    if (start < end_key) {
        load_queries();
        for (uint first = start; first < min(start + share, end_key); first += KEYS) {
            barrier();
            stage(p.k, first, (p.quantised & QUANTISED_KEYS) != 0);
            barrier();
            score_keys();
            barrier();
            stage(p.v, first, (p.quantised & QUANTISED_VALUES) != 0);
            softmax(first);
            barrier();
            add_values();
        }
        put_sums();
    }
    // Splits without keys are the last, and have a total of 0.
    if (p.splits > 1 && THREAD < queries) {
        Floats(partial_row(THREAD)).at[p.size] = tops[THREAD];
        Floats(partial_row(THREAD)).at[p.size + 1] = start < end_key ? max(totals[THREAD], 1e-30) : 0;
    }
}
