/* Template: unpacking a block straight from its format's header, for a level with nothing faster.
 * templates/traits.h describes the functions. They stay out of line, as each is long and has many callers. */

/* With each chunk's number known, the compiler makes vector code of the K formats' fields. It cannot do so
 * for look-ups, whose loop stays rolled to save it the time. */
#define PLAIN_UNPACK(name, NAME, id, block, bytes, header, group, ...)                                      \
    KERNEL_FN void name##_unpack_chunk(const uint8_t *restrict b, int chunk, uint8_t *restrict codes) {     \
        UNROLL                                                                                              \
        for (int i = 0; i < CHUNK; i++)                                                                     \
            codes[chunk * CHUNK + i] = (uint8_t)name##_code(b, chunk * CHUNK + i);                          \
    }                                                                                                       \
    __attribute__((noinline)) static void name##_unpack(const uint8_t *restrict b, const uint16_t *entries, \
                                                        chunk_bytes *restrict codes) {                      \
        (void)entries;                                                                                      \
        if ((id) <= FORMAT_Q6_K) {                                                                          \
            UNROLL                                                                                          \
            for (int chunk = 0; chunk < (block) / CHUNK; chunk++)                                           \
                name##_unpack_chunk(b, chunk, (uint8_t *)codes);                                            \
        } else {                                                                                            \
            NO_UNROLL                                                                                       \
            for (unsigned chunk = 0; chunk < (block) / CHUNK; chunk++)                                      \
                name##_unpack_chunk(b, (int)chunk, (uint8_t *)codes);                                       \
        }                                                                                                   \
    }                                                                                                       \
    __attribute__((noinline)) static chunk_bytes name##_factors(const uint8_t *b) {                         \
        union {                                                                                             \
            chunk_bytes all;                                                                                \
            float floats[CHUNK / 4];                                                                        \
        } out = {0};                                                                                        \
        for (int g = 0; (block) < STRETCH && g < (block) / (group); g++)                                    \
            out.floats[g] = name##_scale(b) * (float)name##_subscale(b, g);                                 \
        UNROLL                                                                                              \
        for (int g = 0; g < ((block) == STRETCH) * (block) / (group); g++) {                                \
            out.all[g] = (uint8_t)name##_subscale(b, g);                                                    \
            out.all[(block) / (group) + g] = (uint8_t)name##_suboffset(b, g);                               \
        }                                                                                                   \
        return out.all;                                                                                     \
    }
BLOCK_FORMATS(PLAIN_UNPACK)

#define UNPACKERS(name) .unpack_block = name##_unpack, .factors = name##_factors
