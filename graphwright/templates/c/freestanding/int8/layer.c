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
    const gw_channel *channels;
} gw_layer;

static inline uint8_t gw_finish(uint32_t sum, const gw_channel *channel, gw_target target) {
    return gw_code(gw_rescale((int32_t)(sum + (uint32_t)channel->bias), channel->scale), target);
}
