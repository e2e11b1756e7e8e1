/* Template: a block format as a constant, which the compiler folds into each kernel that it makes for it.
 *
 * For each format a level defines UNPACKERS(name) as initialisers of `factors` and of one way to unpack, or
 * takes the plain ones of plain_unpack.h. */

/* All that a tile needs to know of a format. */
typedef struct {
    int span;  /* weights under one scale of the activations */
    int group; /* weights under one subscale; a format with short runs repeats its own */
    int run;   /* weights whose products go into one `bytes` sum */
    bool wide; /* codes and activations are multiplied as 16-bit numbers: see wide.h */
    bool centred, offsets;
    bool float_subscales; /* they include the scale */
} tile_shape;

typedef struct {
    int id, block, bytes, header, group, top, centre;
    bool offsets;
    /* What a tile takes from each code, by starting its sums from input_block's `starts`. */
    int tile_centre;
    tile_shape shape;
    float (*scale)(const uint8_t *block);
    float (*offset)(const uint8_t *block);
    /* The codes of weights 32 * chunk onwards; or of the whole block, if its chunks have work in common. */
    chunk_bytes (*unpack_chunk)(const uint8_t *block, int chunk);
    void (*unpack_block)(const uint8_t *block, const uint16_t *entries, chunk_bytes *codes);
    /* Optional: the numbers of a block's codebook entries, for unpack_block. Kernels list those of several
     * blocks first, because a processor stalls on reading numbers that it has only just worked out. */
    void (*list_entries)(const uint8_t *block, uint16_t *entries);
    /* For a block of 256, its subscales and then its suboffsets, as signed bytes. For a smaller one of
     * several groups, each group's scale times its subscale, as floats. */
    chunk_bytes (*factors)(const uint8_t *block);
    /* Optional, for the block at `at` in each row, with a row in each lane. Moving the bytes to the lanes
     * before unpacking them is less work. Any of the results of lane_factors that the format lacks is unset.
     */
    void (*lane_codes)(const uint8_t *const rows[LANES], size_t at, int chunk, vi steps[CHUNK / 4]);
    void (*lane_factors)(const uint8_t *const rows[LANES], size_t at, block_factors *out);
} traits;

enum { INPUT_LIMIT = 127, SHORT_RUN = 8, BLOCK_ENTRIES = STRETCH / 4 };

/* How many weights can go into a `bytes` sum if no code is further than `reach` from the tile's centre. Each
 * int16 of a paired sum takes half of the products. */
#define LONGEST_RUN(reach) (PAIRED_SUMS ? INT16_MAX / (INPUT_LIMIT * (reach)) * 2 : STRETCH)

/* Paired sums may wrap on the way and need only end within range, so centring the codes doubles a run. But
 * the four products of one step saturate, and come before any centring: codes too large for that are
 * widened. NAME_shape_number is the same for formats of the same shape. */
#define DEFINE_TRAITS(name, NAME, id, block, bytes, header, group, top, centre, offsets)                   \
    enum {                                                                                                 \
        name##_wide = LONGEST_RUN(top) < 4,                                                                \
        name##_tile_centre = name##_wide                               ? 0                                 \
                             : (offsets) && LONGEST_RUN(top) < (group) ? ((top) + 1) / 2                   \
                                                                       : (centre),                         \
        name##_reach = name##_wide ? 1 : MAX(name##_tile_centre, (top)-name##_tile_centre),                \
        name##_run = LONGEST_RUN(name##_reach) >= (group) ? (group)                                        \
                     : LONGEST_RUN(name##_reach) >= 16    ? 16                                             \
                                                          : SHORT_RUN,                                        \
        name##_shape_number =                                                                              \
            (block) << 12 | name##_run << 4 | name##_wide << 2 | (name##_tile_centre > 0) << 1 | (offsets) \
    };                                                                                                     \
    _Static_assert(!(offsets) || (!(centre) && name##_run == (group)),                                     \
                   "offsets need whole groups, uncentred");                                                \
    _Static_assert(name##_wide ? (centre) == 128 && (group) == CHUNK                                       \
                               : name##_run <= LONGEST_RUN(name##_reach),                                  \
                   "sums fit");                                                                            \
    static const traits name##_traits = {id,                                                               \
                                         block,                                                            \
                                         bytes,                                                            \
                                         header,                                                           \
                                         group,                                                            \
                                         top,                                                              \
                                         centre,                                                           \
                                         offsets,                                                          \
                                         name##_tile_centre,                                               \
                                         {(block) == STRETCH ? STRETCH : CHUNK, MAX(name##_run, 16),       \
                                          name##_run, name##_wide, name##_tile_centre > 0, offsets,        \
                                          (block) < STRETCH && (group) < (block)},                         \
                                         name##_scale,                                                     \
                                         name##_offset,                                                    \
                                         UNPACKERS(name)};
BLOCK_FORMATS(DEFINE_TRAITS)
