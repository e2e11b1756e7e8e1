// Rounding floats to signed bytes. A cluster of threads takes a slice, four values each.

// Gives the four codes, and the slice's scale.
ivec4 round_to_bytes(vec4 x, out float scale) {
    vec4 sizes = abs(x);
    float largest = subgroupClusteredMax(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), CLUSTER);
    scale = largest / 127;
    return ivec4(roundEven(x * (largest > 1e-30 ? 127 / largest : 0)));
}

uint pack_bytes(ivec4 codes) {
    uvec4 bytes = (uvec4(codes) & 255) << uvec4(0, 8, 16, 24);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

// The sums of the codes of each half of the slice, in one word.
uint sum_halves(ivec4 codes) {
    uint sum = uint(codes.x + codes.y + codes.z + codes.w);
    return subgroupClusteredAdd(sum << THREAD % CLUSTER / 4 * 16, CLUSTER);
}

ivec2 unpack_sums(uint sums) {
    int first = int(sums) << 16 >> 16;
    return ivec2(first, int(sums) - first >> 16);
}
