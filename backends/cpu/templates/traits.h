/* Template: a block format as a constant, which the compiler folds into each kernel that it makes for it.
 *
 * Each level supplies two functions for each format, or takes the plain ones from the format's header:
 *   chunk_bytes NAME_unpack(block, chunk)    the codes of weights 32 * chunk onwards
 *   chunk_bytes NAME_factors(block)          its signed subscales, then its suboffsets; 256-weight blocks
 * only */

typedef struct {
    int block, bytes, group, bits, centre;
    bool offsets;
    chunk_bytes (*unpack)(const uint8_t *block, int chunk);
    chunk_bytes (*factors)(const uint8_t *block);
    float (*scale)(const uint8_t *block);
    float (*offset)(const uint8_t *block);
} traits;

#define DEFINE_TRAITS(name, NAME, id, block, bytes, group, bits, centre, offsets) \
    static const traits name##_traits = {                                         \
        block,   bytes,         group,          bits,         centre,             \
        offsets, name##_unpack, name##_factors, name##_scale, name##_offset};
BLOCK_FORMATS(DEFINE_TRAITS)

/* Paired sums cannot hold products of 8-bit codes, so those are multiplied as two planes of 4 bits. */
KERNEL_FN int planes_of(traits f) {
    return PAIRED_SUMS && f.bits == 8 ? 2 : 1;
}

/* What a tile takes from each code of the top plane, by starting its sums from input_block's `starts`. Paired
 * sums may wrap on the way, and end within range only if codes of over 4 bits are centred. */
KERNEL_FN int tile_centre(traits f) {
    if (planes_of(f) == 2)
        return f.centre / 16;
    return PAIRED_SUMS && f.bits > 4 && !f.centre ? 1 << (f.bits - 1) : f.centre;
}
