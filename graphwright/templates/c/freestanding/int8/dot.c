#include "int8/dsp.c"
#include "int8/layer.c"
/* The sum of the products of two runs of codes, each less its zero point. */
GW_KERNEL uint32_t gw_dot_codes(const uint8_t *x, const int8_t *w, int32_t count,
                                const gw_source *source, int32_t weight_zero) {
    const uint8_t *end = x + count;
    uint32_t sum = 0;
#ifdef GW_DSP
    uint32_t flip = (uint32_t)source->flip * 0x01010101u;
    uint32_t x_zero = gw_pair(-source->zero, -source->zero);
    uint32_t w_zero = gw_pair(-weight_zero, -weight_zero);
    int32_t total = 0;
    for (const uint8_t *stop = x + (count & ~3); x != stop; x += 4, w += 4) {
        uint32_t a = gw_four(x) ^ flip, b = gw_four(w);
        total = gw_mac_both(total, gw_add_even(x_zero, a), gw_add_even(w_zero, b));
        total = gw_mac_both(total, gw_add_odd(x_zero, a), gw_add_odd(w_zero, b));
    }
    sum = (uint32_t)total;
#endif
    while (x != end) sum += (uint32_t)(gw_centred(*x++, *source) * (*w++ - weight_zero));
    return sum;
}

/* One filter's sum over one window, with no scratch. Weights are [filter][tap][channel]. */
static uint32_t gw_filter_sum(const gw_layer *layer, const gw_source *source, const gw_patch *patch,
                              int32_t filter) {
    const gw_image *image = &layer->image;
    int32_t channels = image->channels / layer->groups, width = image->across.taps * channels;
    int32_t runs = patch->columns.end - patch->columns.first, run = channels;
    int32_t zero = layer->weight_zeros ? layer->weight_zeros[filter] : 0;
    uint32_t sum = 0;
    if (patch->column_step == channels) run *= runs, runs = 1;
    for (int32_t row = patch->rows.first; row < patch->rows.end; row++) {
        const uint8_t *x = patch->x + (row - patch->rows.first) * patch->row_step;
        const int8_t *w = layer->weights;
        x += filter / layer->filters * channels;
        w += (filter * image->down.taps + row) * width + patch->columns.first * channels;
        for (int32_t i = 0; i < runs; i++)
            sum += gw_dot_codes(x + i * patch->column_step, w + i * run, run, source, zero);
    }
    return sum;
}
