/* A product of weights and activations, as linear and experts describe it to the kernels.
 *
 * A pair is a token and one of its experts, numbered token * used + place. Without routing `used` is 1, so
 * pairs are tokens. */
#ifndef SLUICE_CUDA_PRODUCT_CUH
#define SLUICE_CUDA_PRODUCT_CUH

#include "device.cuh"
#include "products/formats.cuh"

/* Up to these counts a product is thin: it waits for memory, and thin.cu has it. */
enum : uint32_t { THIN_TOKENS = 32, THIN_PAIRS = 1024 };

/* Block formats meet packed activations, in which each group of 32 is rounded to bytes. A segment holds the
 * codes of four groups, then for each a step and the sum of its rounded values. Bytes 8 t to 8 t + 7 of a
 * group are its elements from 4 t and from 16 + 4 t on, which is what lane t of a quad gives to mma. Rows are
 * padded to whole chunks. */
enum : uint32_t { GROUP = 32, SEGMENT = 128, SEGMENT_BYTES = 160, CHUNK = 256, CHUNK_BYTES = 320 };

SHARED_FN size_t packed_bytes(uint32_t width) {
    return (size_t)divide_up(width, CHUNK) * CHUNK_BYTES;
}

struct matrix {
    const uint8_t *data;
    size_t matrix_stride;
    uint32_t row_stride, format, rows;
    __host__ __device__ const uint8_t *row(uint32_t index, uint32_t of_matrix) const {
        return data + (size_t)index * row_stride + of_matrix * matrix_stride;
    }
};

inline matrix matrix_of(const sluice_tensor &t) {
    return {address_of<const uint8_t>(t), t.stride[1], (uint32_t)t.stride[0], t.format, t.shape[1]};
}

/* The largest power of two, up to 16, on which every row starts. */
inline uint32_t alignment_of(const matrix &m) {
    uint32_t places = (uint32_t)((uintptr_t)m.data | m.row_stride | m.matrix_stride | 16);
    return places & -places;
}

inline const matrix &worse_aligned(const matrix &a, const matrix &b) {
    return alignment_of(a) <= alignment_of(b) ? a : b;
}

inline bool fits_matrix(const sluice_tensor &t, sluice_fault *why_not) {
    return t.shape[1] == 1 || t.stride[0] <= UINT32_MAX || refuse(why_not, "its rows lie over 4 GiB apart");
}

struct part {
    matrix weight;
    rows<const float> bias; /* a row for each matrix */
    rows<const float> residual;
    rows<float> out;
};

struct member {
    uint32_t pair, token;
    float weight;
};

/* Consecutive members that meet one matrix. */
struct share {
    uint32_t matrix, first, count;
};

struct routing {
    rows<const int32_t> ids; /* absent in a dense product */
    rows<const float> weights;
    const int32_t *slots; /* optional */
    uint32_t used, experts;
    /* What list_shares or sort_pairs has made of those, if either has run. */
    member *members;
    share *shares;
    uint32_t share_count; /* some may be empty */
};

/* Negative if the expert is absent. */
DEVICE_FN int32_t matrix_of_expert(const routing &r, int32_t expert) {
    return r.slots ? r.slots[expert] : expert;
}

struct product_input {
    rows<const float> x;
    uint32_t width, count;
    bool by_pair; /* it has a row for each pair, not for each token */
    /* With a norm weight, x is first normalised, and that is also written to `normalised`. */
    const float *norm;
    rows<float> normalised;
    float epsilon;
    rows<uint8_t> packed; /* room for x packed, if a block format reads it */
};

inline product_input input_of(rows<const float> x, uint32_t width, uint32_t count, rows<uint8_t> packed) {
    return {x, width, count, false, nullptr, {}, 0, packed};
}

struct route_job {
    rows<const float> logits; /* absent if there is nothing to do */
    rows<int32_t> ids;
    rows<float> weights;
    const float *bias;
    uint32_t experts, used, gating;
};

/* g = min(g, limit), u = clamp(u, limit) + shift, and then g u / (1 + 2^(g (slope + cubic g^2))) */
struct activation {
    float limit, shift, slope, cubic;
};

DEVICE_FN float activate(const activation &a, float g, float u) {
    g = fminf(g, a.limit);
    u = fmaxf(fminf(u, a.limit), -a.limit) + a.shift;
    return __fdividef(g, 1 + fast_exp2(g * (a.slope + a.cubic * g * g))) * u;
}

/* out = residual + the weighted sum of each token's rows of `partial`, if that is present. */
struct summing {
    rows<float> partial; /* for each pair, in whole float4s */
    rows<const float> residual;
    rows<float> out;
    uint32_t width;
    rows<uint32_t> pending; /* for each token and slab of tiles: how many of its rows are yet to be stored */
};

enum : uint32_t { FEWEST_SLAB_ROWS = 64 };

enum product_kind : uint32_t {
    PLAIN, /* each part's out has a row for each pair */
    GATED, /* two parts of one format; their activation goes to the first's out or, from tiles, to `hidden` */
    SUMMED /* thin only: the one part's out has the weighted sum of each token's pairs */
};

struct product {
    product_kind kind;
    uint32_t tokens, count;
    part parts[SLUICE_MAX_PROJECTIONS];
    product_input input;
    routing routes;
    activation gating;
    rows<uint8_t> hidden;
    route_job then_route; /* thin only */
    summing then_sum;     /* tiles of block formats only, if `pending` is present */
};

/* Of a kernel whose blocks each take `rows` rows of one part: finds this block's part and its first row. */
DEVICE_FN uint32_t find_part(const product &p, uint32_t block, uint32_t rows, uint32_t &first_row) {
    uint32_t index = 0;
    for (first_row = block * rows; first_row >= p.parts[index].weight.rows; index++)
        first_row -= round_up(p.parts[index].weight.rows, rows);
    return index;
}

inline uint32_t count_slabs(const product &p, uint32_t rows) {
    uint32_t slabs = 0;
    for (uint32_t i = 0; i < (p.kind == PLAIN ? p.count : 1); i++)
        slabs += divide_up(p.parts[i].weight.rows, rows);
    return slabs;
}

/* Of a kernel that works in tiles, which without routing are runs of `tile_tokens`. */
DEVICE_FN share share_of_tile(const product &p, uint32_t tile, uint32_t tile_tokens) {
    uint32_t first = tile * tile_tokens;
    return p.routes.shares ? p.routes.shares[tile] : share{0, first, smaller(p.tokens - first, tile_tokens)};
}

inline uint32_t count_tiles(const product &p, uint32_t tile_tokens) {
    return p.routes.shares ? p.routes.share_count : divide_up(p.tokens, tile_tokens);
}

/* Past the share's end, its last. `members` is null without routing. */
DEVICE_FN member member_at(const member *members, const share &s, uint32_t index) {
    index = s.first + smaller(index, s.count - 1);
    return members ? members[index] : member{index, index, 1};
}

/* Hands out an op's scratch. From a null start it only measures. */
struct carver {
    static constexpr size_t ALIGNMENT = 256;
    uintptr_t next;
    template <typename T> T *take(size_t count) {
        uintptr_t start = round_up(next, ALIGNMENT);
        next = start + count * sizeof(T);
        return (T *)start; /* NOLINT(performance-no-int-to-ptr) */
    }
    template <typename T> rows<T> take_rows(size_t count, size_t width) {
        return {take<T>(count * width), width};
    }
    /* What was measured, at any alignment. */
    uint64_t bytes() const {
        return next + ALIGNMENT;
    }
};

inline carver carve(const sluice_op &op) {
    return {(uintptr_t)address_of(op.scratch)};
}

/* Runs a product of any parts, thin or in tiles. A routed one in tiles has been sorted for `tile_tokens`. */
void multiply(cuda_device &device, const product &p, bool thin, uint32_t tile_tokens);

/* inputs.cu: writes `normalised` and `packed`, whichever are present. */
void prepare_input(cuda_device &device, const product_input &input);

/* shares.cu. list_shares is for thin products, and does nothing if their blocks can do it themselves.
 * sort_pairs cuts each expert's members into shares of at most `tile_tokens`. */
enum : uint32_t { FEWEST_TILE_TOKENS = 32, MOST_TILE_TOKENS = 128 };
void reserve_shares(routing &r, uint32_t tokens, carver &scratch);
void list_shares(cuda_device &device, routing &r, uint32_t tokens);
void sort_pairs(cuda_device &device, routing &r, uint32_t tokens, uint32_t tile_tokens);

/* The kernels. The parts of a call are all of float formats or all of block formats. */
void multiply_thin(cuda_device &device, const product &p);
void multiply_tiles(cuda_device &device, const product &p, uint32_t tile_tokens);
void multiply_float_tiles(cuda_device &device, const product &p);
/* The most tokens that a tile of this matrix can have on this GPU. */
uint32_t tile_tokens_for(const cuda_device &device, const matrix &weight);

#endif
