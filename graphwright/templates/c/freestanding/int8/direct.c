#include "int8/dot.c"
#include "int8/layer.c"
/* A convolution or a dense layer that needs no scratch. Weights are [filter][tap][channel]. */
GW_KERNEL void gw_direct_codes(const gw_layer *layer, const void *input, void *output) {
    const gw_image *image = &layer->image;
    int32_t channels = image->channels / layer->groups, width = image->across.taps * channels;
    uint8_t *y = output;
    for (int32_t pixel = 0; pixel < gw_result_pixels(image); pixel++) {
        gw_patch patch = gw_patch_at(image, input, pixel);
        int32_t runs = patch.columns.end - patch.columns.first, run = channels;
        if (patch.column_step == channels) run *= runs, runs = 1;
        for (int32_t filter = 0; filter < layer->groups * layer->filters; filter++) {
            const uint8_t *x = patch.x + filter / layer->filters * channels;
            int32_t zero = layer->weight_zeros ? layer->weight_zeros[filter] : 0;
            uint32_t sum = 0;
            for (int32_t row = patch.rows.first; row < patch.rows.end; row++) {
                const uint8_t *line = x + (row - patch.rows.first) * patch.row_step;
                const int8_t *w = layer->weights;
                w += (filter * image->down.taps + row) * width + patch.columns.first * channels;
                for (int32_t i = 0; i < runs; i++)
                    sum += gw_dot_codes(line + i * patch.column_step, w + i * run, run,
                                        &layer->source, zero);
            }
            *y++ = gw_finish(sum, gw_channel_of(layer, filter), layer->target);
        }
    }
}
