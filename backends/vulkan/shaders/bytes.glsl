// Reading at addresses that are known to be multiples of ALIGNMENT and no more. Nothing is read outside the
// aligned words that hold the bytes asked for.
#ifndef BYTES_GLSL
#define BYTES_GLSL

uint read_byte(address a) {
    return uint(FixedBytes(a).at[0]);
}

uint read_half(address a) {
    return ALIGNMENT >= 2 ? uint(FixedHalves(a).at[0]) : read_byte(a) | read_byte(a + 1) << 8;
}

address word_around(address a) {
    return a & ~uint64_t(3);
}
uint funnel(uint low, uint high, address a) {
    return uint(packUint2x32(uvec2(low, high)) >> (uint(a) & 3) * 8);
}

uint read_word(address a) {
    if (ALIGNMENT >= 4)
        return FixedWords(a).at[0];
    return funnel(FixedWords(word_around(a)).at[0], FixedWords(word_around(a + 3)).at[0], a);
}

uvec4 read_quad(address a) {
    if (ALIGNMENT >= 16)
        return FixedQuads(a).at[0];
    FixedWords w = FixedWords(word_around(a));
    uvec4 q = uvec4(w.at[0], w.at[1], w.at[2], w.at[3]);
    if (ALIGNMENT >= 4)
        return q;
    uint last = FixedWords(word_around(a + 15)).at[0];
    return uvec4(funnel(q.x, q.y, a), funnel(q.y, q.z, a), funnel(q.z, q.w, a), funnel(q.w, last, a));
}

float half_value(uint bits) {
    return unpackHalf2x16(bits).x;
}

ivec4 signed_bytes(uint word) {
    return ivec4(word) << ivec4(24, 16, 8, 0) >> 24;
}

#endif
