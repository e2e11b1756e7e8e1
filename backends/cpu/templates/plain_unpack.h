/* Template: unpacking a block straight from its format's header, for a level with nothing faster. */

#define PLAIN_UNPACK(name, NAME, id, block, bytes, group, bits, centre, offsets) \
    KERNEL_FN chunk_bytes name##_unpack(const uint8_t *b, int chunk) {           \
        uint8_t codes[CHUNK];                                                    \
        chunk_bytes out;                                                         \
        UNROLL                                                                   \
        for (int i = 0; i < CHUNK; i++)                                          \
            codes[i] = (uint8_t)name##_code(b, chunk * CHUNK + i);               \
        memcpy(&out, codes, sizeof out);                                         \
        return out;                                                              \
    }                                                                            \
    KERNEL_FN chunk_bytes name##_factors(const uint8_t *b) {                     \
        chunk_bytes out = {0};                                                   \
        UNROLL                                                                   \
        for (int g = 0; g < (block) / (group); g++) {                            \
            out[g] = (uint8_t)name##_subscale(b, g);                             \
            out[(block) / (group) + g] = (uint8_t)name##_suboffset(b, g);        \
        }                                                                        \
        return out;                                                              \
    }
