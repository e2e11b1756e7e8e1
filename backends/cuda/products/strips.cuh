/* From a block format's bytes to the operands of mma.
 *
 * A warp copies a strip, which is 16 rows by a span of 128 or 256 weights, to shared memory as it lies in the
 * file. It copies aligned pieces of 16 bytes, so a row arrives shifted by its misalignment. It then makes a
 * table of the strip's scales and offsets, and each lane unpacks the codes that it gives to mma. Addresses in
 * shared memory are offsets from its start. */
#ifndef SLUICE_CUDA_STRIPS_CUH
#define SLUICE_CUDA_STRIPS_CUH

#include "products/inputs.cuh"

enum : uint32_t { STRIP_ROWS = 16, PIECE = 16, MOST_SPAN_BYTES = 272 };

/* Added to the id of Q4_K or Q5_K where its rows lie on whole words, as they do in a file. */
enum : uint32_t { ON_WORDS = 256 };

struct strip_layout {
    uint32_t unpacker; /* the format, perhaps ON_WORDS */
    uint32_t span, span_bytes, header;
    uint32_t pitch; /* an odd number of pieces, so that eight rows fall in different banks */
    bool halves;    /* there is a scale for every 16 weights */
    bool offsets;
    uint32_t scale_bytes, table_bytes; /* the table is scales, then any offsets */

    __host__ __device__ uint32_t bytes() const {
        return STRIP_ROWS * pitch;
    }
};

SHARED_FN uint32_t table_bytes_of(uint32_t span, uint32_t unit) {
    return span / unit * STRIP_ROWS * sizeof(float);
}

/* A span is a chunk, unless that has so many bytes that tiles would lose blocks to it. */
template <typename F> SHARED_FN constexpr uint32_t span_of(uint32_t least_span) {
    return F::ID == FORMAT_Q8_0 ? least_span : (uint32_t)CHUNK;
}

/* `least_span` is SEGMENT or CHUNK. */
strip_layout layout_strips(const matrix &weight, uint32_t least_span);

/* The two parts of a gated product have one layout, which suits the alignment of both. */
inline strip_layout layout_of_part(const product &p, uint32_t index, uint32_t least_span) {
    return layout_strips(p.kind == GATED ? worse_aligned(p.parts[0].weight, p.parts[1].weight)
                                         : p.parts[index].weight,
                         least_span);
}

/* Rows past the matrix's end repeat its last. */
struct strip {
    const uint8_t *first;
    uint32_t stride, last;

    __device__ const uint8_t *row(uint32_t index) const {
        return first + (size_t)smaller(index, last) * stride;
    }
};

DEVICE_FN strip strip_of(const matrix &weight, uint32_t matrix_index, uint32_t first_row) {
    first_row = smaller(first_row, weight.rows - 1);
    return {weight.row(first_row, matrix_index), weight.row_stride, weight.rows - 1 - first_row};
}

DEVICE_FN uint8_t *shared_at(uint32_t at) {
    return shared_memory<uint8_t>() + at;
}

/* Starts copying span `index` of rows of `width` weights. Eight lanes take a row, of at most MOST_BYTES. */
template <uint32_t MOST_BYTES>
DEVICE_FN void copy_strip(strip s, const strip_layout &l, uint32_t index, uint32_t width, uint32_t to) {
    const uint32_t weights = smaller(width - index * l.span, l.span), mine = threadIdx.x % 8 * PIECE;
    const int left = (int)(weights * l.span_bytes >> (l.span == CHUNK ? 8 : 7)) - (int)mine;
    s.first += l.header + index * l.span_bytes + mine;
    UNROLL
    for (uint32_t row = threadIdx.x % WARP / 8, pass = 0; pass < 4; pass++, row += 4) {
        uintptr_t from = (uintptr_t)s.row(row);
        UNROLL
        for (int at = 0; at < (int)(MOST_BYTES + PIECE - 1); at += 8 * PIECE)
            copy_async_if(at < left + (int)(from % PIECE), shared_at(to + row * l.pitch + mine) + at,
                          (const uint8_t *)(from / PIECE * PIECE) +
                              at); /* NOLINT(performance-no-int-to-ptr) */
    }
}

/* Where a row of that span starts, once it has been copied to `copied`. */
DEVICE_FN uint32_t copied_row(const strip &s, const strip_layout &l, uint32_t index, uint32_t copied,
                              uint32_t row) {
    uint32_t address = (uint32_t)(uintptr_t)s.first + smaller(row, s.last) * s.stride;
    return copied + row * l.pitch + (address + l.header + index * l.span_bytes) % PIECE;
}

/* A kernel's inner loops are compiled for each family of formats. A busy format is a family of its own. The
 * rest are grouped by how their scales apply, and switch on the format to unpack. */
template <typename Format, access HOW> struct single_format : Format {
    static constexpr access ACCESS = HOW;
    static constexpr bool HALVES = Format::UNIT < GROUP, SINGLE = true;
    DEVICE_FN constexpr uint32_t span_bytes(uint32_t least_span) {
        return span_of<Format>(least_span) / Format::BLOCK * Format::BYTES;
    }
};

struct any_format {
    static constexpr bool SINGLE = false;
    DEVICE_FN constexpr uint32_t span_bytes(uint32_t) {
        return MOST_SPAN_BYTES;
    }
};

template <bool HAS_HALVES, bool HAS_OFFSETS> struct rare_formats : any_format {
    static constexpr bool HALVES = HAS_HALVES, OFFSETS = HAS_OFFSETS;
};

template <typename Visitor> DEVICE_FN void with_family(const strip_layout &l, Visitor visit) {
    switch (l.unpacker) {
    case FORMAT_Q4_K + ON_WORDS:
        return visit(single_format<q4_k_format, ALIGNED>{});
    case FORMAT_Q5_K + ON_WORDS:
        return visit(single_format<q5_k_format, ALIGNED>{});
    case FORMAT_Q6_K:
        return visit(single_format<q6_k_format, PADDED>{});
    case FORMAT_Q8_0:
        return visit(single_format<q8_0_format, PADDED>{});
    case FORMAT_Q4_0:
        return visit(single_format<q4_0_format, PADDED>{});
    case FORMAT_MXFP4:
        return visit(single_format<mxfp4_format, PADDED>{});
    }
    if (l.halves)
        return l.offsets ? visit(rare_formats<true, true>{}) : visit(rare_formats<true, false>{});
    return l.offsets ? visit(rare_formats<false, true>{}) : visit(rare_formats<false, false>{});
}

/* Calls `visit` with the single_format that the layout names. */
template <typename Family, typename Visitor>
DEVICE_FN void within_family(const strip_layout &l, Visitor visit) {
    if constexpr (Family::SINGLE)
        visit(Family{});
    else
        with_block_format(l.unpacker, [&](auto type) {
            using F = single_format<decltype(type), PADDED>;
            if constexpr (F::HALVES == Family::HALVES && F::OFFSETS == Family::OFFSETS)
                visit(F{});
        });
}

/* Otherwise each format of a family would keep addresses of its own in registers throughout a loop. */
template <typename Family> DEVICE_FN uint32_t varying(uint32_t value) {
    return Family::SINGLE ? value : unhoisted(value);
}

/* The layout, with what the family fixes as constants for the compiler. */
template <typename Family> DEVICE_FN strip_layout known_layout(strip_layout l, uint32_t least_span) {
    if constexpr (Family::SINGLE) {
        l.span = span_of<Family>(least_span), l.span_bytes = Family::span_bytes(least_span);
        l.header = Family::HEADER, l.scale_bytes = table_bytes_of(l.span, Family::UNIT);
    } else {
        l.span = CHUNK, l.scale_bytes = table_bytes_of(CHUNK, GROUP >> Family::HALVES);
    }
    l.table_bytes = l.scale_bytes << Family::OFFSETS;
    return l;
}

/* Fills the table of span `index`, once it has arrived. For each unit it has rows 0, 8, 1, 9 and so on. A
 * lane does every second unit of one row. Past the width they are 0, whatever bytes lie there. */
template <typename F, uint32_t SPAN>
DEVICE_FN void tabulate_format(uint32_t thread, const strip &s, const strip_layout &l, uint32_t index,
                               uint32_t width, uint32_t copied, uint32_t table) {
    constexpr uint32_t UNITS = SPAN / F::UNIT, UNITS_PER_BLOCK = F::BLOCK / F::UNIT;
    const uint32_t lane = thread % WARP, mine = lane % 16 / 2 + lane % 2 * 8;
    const block_view row = {shared_at(0), copied_row(s, l, index, copied, mine), F::ACCESS};
    float factor = row_scale(view_in_global(s.row(mine)), F::HEADER), scales[UNITS / 2], offsets[UNITS / 2];
    UNROLL
    for (uint32_t i = 0; i < UNITS / 2; i++) {
        uint32_t unit = 2 * i + lane / 16;
        block_view block = row + unit / UNITS_PER_BLOCK * F::BYTES;
        scales[i] = factor * F::scale(block, unit % UNITS_PER_BLOCK);
        offsets[i] = factor * F::offset(block, unit % UNITS_PER_BLOCK);
        if (F::BLOCK < SPAN && index * SPAN + unit * F::UNIT >= width)
            scales[i] = offsets[i] = 0;
    }
    float *entries = (float *)shared_at(table) + lane;
    UNROLL
    for (uint32_t i = 0; i < UNITS / 2; i++) {
        entries[i * WARP] = scales[i];
        if (F::OFFSETS)
            entries[(UNITS / 2 + i) * WARP] = offsets[i];
    }
}

template <typename Family, uint32_t LEAST_SPAN>
DEVICE_FN void tabulate(const strip &s, const strip_layout &l, uint32_t index, uint32_t width,
                        uint32_t copied, uint32_t table) {
    within_family<Family>(l, [&](auto type) {
        using F = decltype(type);
        tabulate_format<F, span_of<F>(LEAST_SPAN)>(varying<Family>(threadIdx.x), s, l, index, width, copied,
                                                   table);
    });
}

/* The signed codes of a group that lane t of a quad gives to mma: four from 4 t on, and from 16 + 4 t on. */
template <typename F> DEVICE_FN uint2 unpack(uint32_t thread, uint32_t row, uint32_t group) {
    constexpr uint32_t GROUPS = F::BLOCK / GROUP;
    const uint32_t before = group / GROUPS * F::BYTES, i = group % GROUPS * GROUP | thread % 4 * 4;
    block_view block = {shared_at(before / 4 * 4), row + before % 4, F::ACCESS};
    if constexpr (F::ID == FORMAT_MXFP4) {
        /* Looking up the nibbles where they lie, and then sorting them, halves the work. */
        uint32_t nibbles = block.word(1 + i), first = pick_by_nibbles(fp4_codebook, F::CENTRE, nibbles);
        uint32_t second = pick_by_nibbles(fp4_codebook, F::CENTRE, nibbles >> 16);
        return make_uint2(__byte_perm(first, second, 0x6420), __byte_perm(first, second, 0x7531));
    }
    return make_uint2(F::codes(block, i), F::codes(block, i | 16));
}

/* What integer sums start from. Shuffling hides from the compiler that these are constants, which for some
 * GPUs it would move into place anew before every mma. */
struct origins {
    int bits[4];
    __device__ __forceinline__ origins() {
        UNROLL
        for (int i = 0; i < 4; i++)
            bits[i] = shuffle(INTEGER_ORIGIN_BITS + lane_index() - i, i);
    }
};

/* What mma's lane 4 g + t needs of one group of a strip. Each pair of floats is for rows g and g + 8. */
template <typename Family> struct fragment {
    static constexpr uint32_t UNITS = Family::HALVES ? 2 : 1;
    const origins &start;
    uint32_t codes[4];
    float2 scales[UNITS], offsets[UNITS];

    /* `rows` are copied_row of those two rows. */
    __device__ __forceinline__ fragment(const origins &of_sums, const strip_layout &l,
                                        const uint32_t (&rows)[2], uint32_t table, uint32_t group)
        : start(of_sums) {
        uint2 upper = {}, lower = {};
        within_family<Family>(l, [&](auto type) {
            const uint32_t thread = varying<Family>(threadIdx.x);
            upper = unpack<decltype(type)>(thread, varying<Family>(rows[0]), group);
            lower = unpack<decltype(type)>(thread, varying<Family>(rows[1]), group);
        });
        codes[0] = upper.x, codes[1] = lower.x, codes[2] = upper.y, codes[3] = lower.y;
        UNROLL
        for (uint32_t unit = 0; unit < UNITS; unit++) {
            uint32_t entry = (group * UNITS + unit) * 8 + threadIdx.x % WARP / 4;
            scales[unit] = ((const float2 *)shared_at(table))[entry];
            offsets[unit] =
                Family::OFFSETS ? ((const float2 *)shared_at(table + l.scale_bytes))[entry] : float2{};
        }
    }

    /* The integer sums start at the origin, so they are floats already. A scale has at most 19 significant
     * bits, so its product with the origin is exact, and so is the subtraction. */
    template <typename Multiply>
    __device__ __forceinline__ void add_scaled(float (&sums)[4], float2 factors, float2 steps,
                                               Multiply multiply) const {
        int c[4] = {start.bits[0], start.bits[1], start.bits[2], start.bits[3]};
        multiply(c);
        UNROLL
        for (int i = 0; i < 4; i++) {
            float scale = i / 2 ? factors.y : factors.x;
            sums[i] = fmaf(fmaf(__int_as_float(c[i]), scale, -INTEGER_ORIGIN * scale),
                           i % 2 ? steps.y : steps.x, sums[i]);
        }
    }

    /* Adds its product with eight tokens. `steps` and `totals` are those of columns 2 t and 2 t + 1. */
    __device__ __forceinline__ void multiply(float (&sums)[4], uint2 tokens, float2 steps,
                                             float2 totals) const {
        if constexpr (Family::HALVES) {
            UNROLL
            for (int half = 0; half < 2; half++) {
                uint32_t x = half ? tokens.y : tokens.x;
                add_scaled(sums, scales[half], steps,
                           [&](int(&c)[4]) { mma_s8_k16(c, codes[2 * half], codes[2 * half + 1], x); });
                /* The totals are of whole groups, so those of halves come from codes that are all 1. */
                if (Family::OFFSETS)
                    add_scaled(sums, offsets[half], steps,
                               [&](int(&c)[4]) { mma_s8_k16(c, EACH_BYTE, EACH_BYTE, x); });
            }
        } else {
            add_scaled(sums, scales[0], steps, [&](int(&c)[4]) { mma_s8(c, codes, tokens.x, tokens.y); });
            UNROLL
            for (int i = 0; i < 4; i++)
                if (Family::OFFSETS)
                    sums[i] = fmaf(i / 2 ? offsets[0].y : offsets[0].x, i % 2 ? totals.y : totals.x, sums[i]);
        }
    }
};

#endif
