#include "window.c"
#include "weighted.c"
/* Adds to a row of y what one row of x gives it. `tap` is the first of that row's taps. */
static void gw_conv_row(const gw_window *p, const float *x, const gw_matrix *w, int tap, float *y) {
    const gw_axis *axis = &p->axes[2];
    const int depth = p->in_channels / p->groups, columns = p->out_channels / p->groups;
    for (int place = 0, run; place < axis->out; place += run) {
        const gw_span span = gw_span_at(axis, place);
        run = gw_run_at(axis, place, span);
        /* Neighbouring taps are one long dot product where nothing lies between them. */
        const int taps = p->groups == 1 && axis->dilation == 1 ? span.end - span.first : 1;
        for (int k = span.first; k < span.end; k += taps) {
            const float *pixel = x + (span.origin + k * axis->dilation) * p->in_channels;
            for (int group = 0; group < p->groups; group++)
                gw_add_weighted(y + place * p->out_channels + group * columns, p->out_channels,
                                pixel + group * depth, axis->stride * p->in_channels, run, w,
                                group * columns, columns, (tap + k) * depth, taps * depth);
        }
    }
}

/* y += the convolution of x with w, which is (output channel, tap, input channel of the group). */
GW_KERNEL void gw_conv(const gw_window *p, const float *x, const gw_matrix *w, float *y) {
    const gw_axis *axes = p->axes;
    for (int image = 0; image < p->batch && p->in_channels; image++)
        for (int d = 0; d < axes[0].out; d++)
            for (int h = 0; h < axes[1].out; h++, y += axes[2].out * p->out_channels) {
                const gw_span deep = gw_span_at(&axes[0], d), high = gw_span_at(&axes[1], h);
                for (int i = deep.first; i < deep.end; i++)
                    for (int j = high.first; j < high.end; j++) {
                        const int row = gw_row_at(p, image, deep, i, high, j);
                        gw_conv_row(p, x + row * axes[2].in * p->in_channels, w,
                                    (i * axes[1].taps + j) * axes[2].taps, y);
                    }
            }
}
