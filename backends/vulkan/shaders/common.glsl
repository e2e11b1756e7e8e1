// What every kernel starts with: its constants and parameters, and memory by address. The includer names its
// record of parameters in PARAMETERS.
//
// Threads are sure to meet again after a branch only if the whole workgroup came to it and none leaves by
// returning. So before an operation on a subgroup or cluster, spare threads go along with the others.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_clustered : require

#define uint32_t uint
#include "parameters.h"

// The default only has to make the sizes of arrays valid.
#define DECLARE_SETTING(id, name, NAME) layout(constant_id = id) const uint NAME = 32;
layout(local_size_x_id = 0) in;
EACH_SETTING(DECLARE_SETTING)

layout(push_constant) uniform Parameters {
    PARAMETERS p;
};
layout(binding = 0, std430) readonly buffer Constants {
    directory_entry directory[MOST_PARTS];
    uint codebooks[];
};

// These two, unlike max and min, may size an array.
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define UNROLLED [[unroll]]
#define ROLLED [[dont_unroll]]

const uint SUBGROUPS = THREADS / SUBGROUP;
#define THREAD (gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID)
#define WORKGROUP (p.first_group + gl_WorkGroupID.x)

uint how_many(uint count, uint each) {
    return (count + each - 1) / each;
}

// For kernels whose workgroups lie side by side along rows of `width` items: this thread's item and row.
uvec2 item_and_row(uint width) {
    uint across = how_many(width, THREADS);
    return uvec2(WORKGROUP % across * THREADS + THREAD, WORKGROUP / across);
}

#define address uint64_t
#define POINTER(name, type, alignment)                                                 \
    layout(buffer_reference, std430, buffer_reference_align = alignment) buffer name { \
        type at[];                                                                     \
    };
POINTER(Bytes, uint8_t, 1)
POINTER(Halves, uint16_t, 2)
POINTER(Words, uint, 4)
POINTER(Integers, int, 4)
POINTER(Floats, float, 4)
POINTER(WordPairs, uvec2, 8)
// For what does not change during a dispatch, so that the compiler may merge and move the reads.
#define FIXED_POINTER(name, type, alignment)                                                             \
    layout(buffer_reference, std430, buffer_reference_align = alignment) restrict readonly buffer name { \
        type at[];                                                                                       \
    };
FIXED_POINTER(FixedBytes, uint8_t, 1)
FIXED_POINTER(FixedHalves, uint16_t, 2)
FIXED_POINTER(FixedWords, uint, 4)
FIXED_POINTER(FixedPairs, uvec2, 8)
FIXED_POINTER(FixedQuads, uvec4, 16)

bool present(view v) {
    return (v.low | v.high | v.stride) != 0;
}

address locate(view v, uint64_t offset) {
    if ((v.stride & IN_PARTS) == 0)
        return packUint2x32(uvec2(v.low, v.high)) + offset;
    offset += packUint2x32(uvec2(v.low, v.high & 0xffff));
    uint part = v.high >> 16;
    part += uint(float(uint(offset >> 8)) * 256 * directory[part].per_byte);
    part += uint(offset >= directory[part].end);
    return offset + directory[part].shift;
}

uint64_t row_offset(view v, uint row) {
    return uint64_t(row) * (v.stride & ~IN_PARTS);
}
address row_of(view v, uint row) {
    return locate(v, row_offset(v, row));
}
address row_of(stack s, uint row, uint matrix) {
    return locate(s.rows, uint64_t(matrix) * s.stride + row_offset(s.rows, row));
}

#define FLOATS(v, row) Floats(row_of(v, row)).at
#define INTEGERS(v, row) Integers(row_of(v, row)).at

float addend(view v, uint row, uint i) {
    return present(v) ? FLOATS(v, row)[i] : 0;
}

// Floats i to i + 3 of a row.
vec4 four_floats(address row, uint i) {
    Floats x = Floats(row + 4 * i);
    return vec4(x.at[0], x.at[1], x.at[2], x.at[3]);
}

// The same where the row may end among them, with zeros after its end.
vec4 four_floats(address row, uint i, uint width) {
    vec4 x = vec4(0);
    if (i + 4 <= width) {
        x = four_floats(row, i);
    } else {
        UNROLLED for (uint k = 0; k < 3; k++)
            if (i + k < width)
                x[k] = Floats(row).at[i + k];
    }
    return x;
}

void put_four(Floats row, uint i, uint width, vec4 x) {
    UNROLLED for (uint k = 0; k < 4; k++)
        if (i + k < width)
            row.at[i + k] = x[k];
}

float sigmoid(float x) {
    return x < -87 ? 0 : 1 / (1 + exp(-x));
}
