#include "int8/dsp.c"
#include "int8/finish.c"
/* A convolution with one channel in each group. Weights are [tap][filter]. */

/* The taps of a window that lie in the image, as offsets from the first of them. */
typedef struct {
    int32_t rows, columns, x_row, x_column, w_row, w_column;
    gw_source source;
} gw_walk;

static uint32_t gw_one_channel(const gw_walk *walk, const uint8_t *x, const int8_t *w,
                               int32_t zero) {
    uint32_t sum = 0;
    for (int32_t row = 0; row < walk->rows; row++) {
        int32_t i = row * walk->x_row, j = row * walk->w_row;
        for (int32_t left = walk->columns; left; left--, i += walk->x_column, j += walk->w_column)
            sum += (uint32_t)(gw_centred(x[i], walk->source) * (w[j] - zero));
    }
    return sum;
}

#ifdef GW_DSP
GW_INSTRUCTION void gw_four_channels(const gw_walk *walk, const uint8_t *x, const int8_t *w,
                                     const int8_t *zeros, uint32_t flip, uint32_t sums[4]) {
    uint32_t zero = gw_pair(-walk->source.zero, -walk->source.zero);
    uint32_t even = zeros ? gw_pair(-zeros[0], -zeros[2]) : 0;
    uint32_t odd = zeros ? gw_pair(-zeros[1], -zeros[3]) : 0;
    int32_t s0 = 0, s1 = 0, s2 = 0, s3 = 0;
    for (int32_t row = 0; row < walk->rows; row++) {
        int32_t i = row * walk->x_row, j = row * walk->w_row;
        for (int32_t left = walk->columns; left; left--, i += walk->x_column, j += walk->w_column) {
            uint32_t codes = gw_four(x + i) ^ flip, weights = gw_four(w + j);
            uint32_t a = gw_add_even(zero, codes);
            uint32_t b = zeros ? gw_add_even(even, weights) : gw_even(weights);
            s0 = gw_mac_low(s0, a, b), s2 = gw_mac_high(s2, a, b);
            a = gw_add_odd(zero, codes);
            b = zeros ? gw_add_odd(odd, weights) : gw_odd(weights);
            s1 = gw_mac_low(s1, a, b), s3 = gw_mac_high(s3, a, b);
        }
    }
    sums[0] = (uint32_t)s0, sums[1] = (uint32_t)s1, sums[2] = (uint32_t)s2, sums[3] = (uint32_t)s3;
}

/* The usual case, of int8 codes and symmetric weights, needs fewer registers. */
GW_KERNEL void gw_four_symmetric(const gw_walk *walk, const uint8_t *x, const int8_t *w,
                                 uint32_t sums[4]) {
    gw_four_channels(walk, x, w, NULL, 0, sums);
}

GW_KERNEL void gw_four_shifted(const gw_walk *walk, const uint8_t *x, const int8_t *w,
                               const int8_t *zeros, uint32_t sums[4]) {
    gw_four_channels(walk, x, w, zeros, (uint32_t)walk->source.flip * 0x01010101u, sums);
}
#endif

GW_KERNEL void gw_depthwise_codes(const gw_layer *layer, const void *input, void *output) {
    const gw_image *image = &layer->image;
    const int8_t *zeros = layer->weight_zeros;
    const gw_target target = layer->target;
    int32_t filters = layer->groups * layer->filters;
    uint8_t *y = output;
    for (int32_t pixel = 0; pixel < gw_result_pixels(image); pixel++, y += filters) {
        gw_patch patch = gw_patch_at(image, input, pixel);
        gw_walk walk = {patch.rows.end - patch.rows.first, patch.columns.end - patch.columns.first,
                        patch.row_step, patch.column_step, image->across.taps * filters, filters,
                        layer->source};
        const int8_t *w = layer->weights;
        if (walk.rows && walk.columns)
            w += patch.rows.first * walk.w_row + patch.columns.first * filters;
        int32_t c = 0;
#ifdef GW_DSP
        for (int32_t end = layer->filters == 1 ? filters & ~3 : 0; c < end; c += 4) {
            uint32_t sums[4];
            if (zeros || walk.source.flip)
                gw_four_shifted(&walk, patch.x + c, w + c, zeros ? zeros + c : NULL, sums);
            else
                gw_four_symmetric(&walk, patch.x + c, w + c, sums);
            for (int32_t i = 0; i < 4; i++)
                y[c + i] = gw_finish(sums[i], gw_channel_of(layer, c + i), target);
        }
#endif
        for (; c < filters; c++) {
            const uint8_t *x = patch.x + (layer->filters == 1 ? c : c / layer->filters);
            uint32_t sum = gw_one_channel(&walk, x, w + c, zeros ? zeros[c] : 0);
            y[c] = gw_finish(sum, gw_channel_of(layer, c), target);
        }
    }
}
