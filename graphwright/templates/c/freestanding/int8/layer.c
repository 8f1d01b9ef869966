#include "int8/codes.c"
#include "int8/requantize.c"
#include "int8/window.c"
/* What takes a filter's sum of products to steps of the result. */
typedef struct {
    int32_t bias;
    gw_scale scale;
} gw_channel;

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

static inline gw_channel gw_channel_of(const gw_layer *layer, int32_t filter) {
    return (gw_channel){layer->channels[2 * filter], layer->channels[2 * filter + 1]};
}

static inline uint8_t gw_finish(uint32_t sum, gw_channel channel, gw_target target) {
    return gw_code(gw_rescale((int32_t)(sum + (uint32_t)channel.bias), channel.scale), target);
}
