#include "int8/dot.c"
/* A layer's sums as they are, for a result in floats. The zero point may come from the data. */
GW_KERNEL void gw_sums_of_codes(const gw_layer *layer, int32_t zero_point, const void *input,
                                int32_t *y) {
    const gw_source source = {layer->source.flip, layer->source.zero + zero_point};
    for (int32_t pixel = 0; pixel < gw_result_pixels(&layer->image); pixel++) {
        gw_patch patch = gw_patch_at(&layer->image, input, pixel);
        for (int32_t filter = 0; filter < layer->groups * layer->filters; filter++)
            *y++ = (int32_t)gw_filter_sum(layer, &source, &patch, filter);
    }
}
