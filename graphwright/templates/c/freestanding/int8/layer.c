#include "int8/codes.c"
#include "int8/window.c"
/* A convolution or a dense layer. `filters` counts those of one group. Weights are int8, in the
 * order that the kernel asks for, and `weight_zeros` is null if they are all 0. Sums are unsigned
 * on the way, so that they may wrap. */
typedef struct {
    gw_image image;
    int32_t groups, filters;
    gw_source source;
    gw_target target;
    const void *weights;
    const int8_t *weight_zeros;
    const int32_t *channels; /* The bias and the scale of each filter. */
} gw_layer;
