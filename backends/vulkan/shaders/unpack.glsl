// Turns 32 weights of a block format into signed bytes and their factors. The busiest formats, whose fields
// are runs of 16 bytes, have those read whole; the rest go through their code functions.
#include "formats.glsl"

const uint HALVES = GROUP == 16 ? 2 : 1; // groups in a slice

struct weight_slice {
    uvec4 codes[2];
    vec2 factors[2]; // the scale and offset of each group
};

uvec4 bits_of(uvec4 bytes, uint shift, uint count) {
    return bytes >> shift & CODE_ALL((1 << count) - 1);
}
uvec4 read_bits(address a, uint shift, uint count) {
    return bits_of(read_quad(a), shift, count);
}

uvec4 pick_sixteen(uvec4 indices) {
    return uvec4(pick_four(indices.x), pick_four(indices.y), pick_four(indices.z), pick_four(indices.w));
}

// The first or second 16 codes of slice `s` of a block.
uvec4 sixteen_codes(address b, uint s, uint second) {
    address run = b + 16 * second;
    if (FORMAT == FORMAT_Q8_0)
        return read_quad(run + 2) ^ CODE_ALL(128);
    if (FORMAT == FORMAT_Q4_0)
        return read_bits(b + 2, 4 * second, 4);
    if (FORMAT == FORMAT_IQ4_NL || FORMAT == FORMAT_IQ4_XS || FORMAT == FORMAT_MXFP4)
        return pick_sixteen(
            read_bits(b + (FORMAT == FORMAT_IQ4_XS ? 8 + 16 * s : BLOCK_BYTES - 16), 4 * second, 4));
    if (FORMAT == FORMAT_Q2_K)
        return read_bits(run + (16 + s / 4 * 32), s % 4 * 2, 2);
    if (FORMAT == FORMAT_Q3_K)
        return read_bits(run, s, 1) << 2 | read_bits(run + (32 + s / 4 * 32), s % 4 * 2, 2);
    if (FORMAT == FORMAT_Q4_K)
        return read_bits(run + (16 + s / 2 * 32), s % 2 * 4, 4);
    if (FORMAT == FORMAT_Q5_K)
        return read_bits(run + 16, s, 1) << 4 | read_bits(run + (48 + s / 2 * 32), s % 2 * 4, 4);
    if (FORMAT == FORMAT_Q6_K)
        return read_bits(run + (128 + s / 4 * 32), s % 4 * 2, 2) << 4 |
               read_bits(run + (s / 4 * 64 + s % 2 * 32), s / 2 % 2 * 4, 4);
    uvec4 codes;
    UNROLLED for (uint k = 0; k < 4; k++)
        codes[k] = four_codes(b, SLICE * s | 16 * second + 4 * k);
    return codes;
}

// Those of Q4_K and Q5_K, from one read and without a branch.
vec2 six_bit_factors(address b, uint s) {
    uvec4 head = read_quad(b);
    uvec3 bytes = head.yzw >> 8 * (s % 4);
    uvec2 late = uvec2(bytes.z, bytes.z >> 4) & 15 | bytes.xy >> 2 & 48;
    return unpackHalf2x16(head.x) * vec2(s < 4 ? bytes.xy & 63 : late) * vec2(1, -1);
}

weight_slice unpack_slice(address row, uint slice) {
    address b = block_of(row, SLICE * slice);
    uint s = SLICE * slice % BLOCK_WEIGHTS / SLICE;
    weight_slice w;
    UNROLLED for (uint second = 0; second < 2; second++)
        w.codes[second] = CENTRED(sixteen_codes(b, s, second));
    UNROLLED for (uint g = 0; g < HALVES; g++)
        w.factors[g] = FORMAT == FORMAT_Q4_K || FORMAT == FORMAT_Q5_K ? six_bit_factors(b, s)
                                                                      : group_factors(row, b, HALVES * s + g);
    return w;
}
