#include "int8/layer.c"
#include "int8/requantize.c"
/* What takes a filter's sum of products to steps of the result. */
typedef struct {
    int32_t bias;
    gw_scale scale;
} gw_channel;

static inline gw_channel gw_channel_of(const gw_layer *layer, int32_t filter) {
    return (gw_channel){layer->channels[2 * filter], layer->channels[2 * filter + 1]};
}

static inline uint8_t gw_finish(uint32_t sum, gw_channel channel, gw_target target) {
    return gw_code(gw_rescale((int32_t)(sum + (uint32_t)channel.bias), channel.scale), target);
}
