#include "window.c"
#include "weighted.c"
/* Adds to a row of y what one row of x gives it. `tap` is the first of that row's taps. */
static void gw_spread_row(const gw_window *p, const float *x, const gw_matrix *w, int tap,
                          float *y) {
    const gw_axis *axis = &p->axes[2];
    const int depth = p->in_channels / p->groups, columns = p->out_channels / p->groups;
    for (int k = 0; k < axis->taps; k++) {
        const int shift = k * axis->dilation - axis->pad;
        int first = 0, end = axis->in;
        while (first < end && first * axis->stride + shift < 0) first++;
        while (first < end && (end - 1) * axis->stride + shift >= axis->out) end--;
        for (int group = 0; group < p->groups && first < end; group++)
            gw_add_weighted(y + (first * axis->stride + shift) * p->out_channels + group * columns,
                            axis->stride * p->out_channels,
                            x + first * p->in_channels + group * depth, p->in_channels, end - first,
                            w, 0, columns, (tap + k) * p->in_channels + group * depth, depth);
    }
}

/* y += the transposed convolution. w is (output channel of the group, tap, input channel). */
GW_KERNEL void gw_conv_transpose(const gw_window *p, const float *x, const gw_matrix *w, float *y) {
    const gw_axis *axes = p->axes;
    for (int image = 0; image < p->batch && p->in_channels; image++)
        for (int d = 0; d < axes[0].in; d++)
            for (int h = 0; h < axes[1].in; h++, x += axes[2].in * p->in_channels)
                for (int i = 0; i < axes[0].taps; i++)
                    for (int j = 0; j < axes[1].taps; j++) {
                        const int deep = d * axes[0].stride + i * axes[0].dilation - axes[0].pad;
                        const int high = h * axes[1].stride + j * axes[1].dilation - axes[1].pad;
                        if (deep < 0 || deep >= axes[0].out || high < 0 || high >= axes[1].out)
                            continue;
                        const int row = (image * axes[0].out + deep) * axes[1].out + high;
                        gw_spread_row(p, x, w, (i * axes[1].taps + j) * axes[2].taps,
                                      y + row * axes[2].out * p->out_channels);
                    }
}
