#include "int8/dot.c"
#include "int8/finish.c"
/* A convolution or a dense layer, one result at a time. */
GW_KERNEL void gw_direct_codes(const gw_layer *layer, const void *input, void *output) {
    uint8_t *y = output;
    for (int32_t pixel = 0; pixel < gw_result_pixels(&layer->image); pixel++) {
        gw_patch patch = gw_patch_at(&layer->image, input, pixel);
        for (int32_t filter = 0; filter < layer->groups * layer->filters; filter++) {
            uint32_t sum = gw_filter_sum(layer, &layer->source, &patch, filter);
            *y++ = gw_finish(sum, gw_channel_of(layer, filter), layer->target);
        }
    }
}
