/* Template: one multiply_panel for each shape. Tiles are most of a level's code, so each format uses those of
 * the first in the list that has its shape. The choice is made while compiling, and the others are dropped.
 */

typedef void panel_kernel(const panel_job *job, const product *p);

#define PANEL_KERNEL(name, ...)                                                                           \
    __attribute__((noinline)) static void multiply_panel_##name(const panel_job *job, const product *p) { \
        multiply_panel(name##_traits.shape, job, p);                                                      \
    }
BLOCK_FORMATS(PANEL_KERNEL)

#define IF_SAME_SHAPE(name, ...)             \
    if (shape_number == name##_shape_number) \
        return multiply_panel_##name;

KERNEL_FN panel_kernel *panel_kernel_for(int shape_number) {
    BLOCK_FORMATS(IF_SAME_SHAPE)
    return NULL;
}
