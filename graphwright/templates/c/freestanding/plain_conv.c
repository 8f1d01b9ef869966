#include "window.c"
/* A convolution in double, which is also what exact integer sums decompose to. w is (output
 * channel, input channel of the group, tap). */
GW_KERNEL void gw_plain_conv(const gw_window *p, const double *x, const double *w,
                             const double *bias, double *y) {
    const gw_axis *axes = p->axes;
    const int depth = p->in_channels / p->groups, columns = p->out_channels / p->groups;
    const int taps = axes[0].taps * axes[1].taps * axes[2].taps;
    for (int at = 0; at < p->batch * axes[0].out * axes[1].out * axes[2].out; at++) {
        const int line = at / axes[2].out, plane = line / axes[1].out, image = plane / axes[0].out;
        const gw_span deep = gw_span_at(&axes[0], plane % axes[0].out);
        const gw_span high = gw_span_at(&axes[1], line % axes[1].out);
        const gw_span wide = gw_span_at(&axes[2], at % axes[2].out);
        for (int column = 0; column < p->out_channels; column++) {
            double sum = bias ? bias[column] : 0;
            for (int i = deep.first; i < deep.end; i++)
                for (int j = high.first; j < high.end; j++)
                    for (int k = wide.first; k < wide.end; k++) {
                        const int pixel = gw_row_at(p, image, deep, i, high, j) * axes[2].in +
                                          wide.origin + k * axes[2].dilation;
                        const double *a = x + pixel * p->in_channels + column / columns * depth;
                        const double *b =
                            w + column * depth * taps + (i * axes[1].taps + j) * axes[2].taps + k;
                        for (int c = 0; c < depth; c++) sum += a[c] * b[c * taps];
                    }
            *y++ = sum;
        }
    }
}
