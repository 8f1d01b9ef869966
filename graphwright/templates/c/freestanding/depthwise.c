#include "window.c"
/* Adds to a row of y what one row of x gives it. Four channels' sums stay in registers. */
static void gw_depthwise_row(const gw_window *p, const float *x, const float *w, float *y) {
    const gw_axis *axis = &p->axes[2];
    const int channels = p->in_channels, step = axis->dilation * channels;
    for (int place = 0; place < axis->out; place++, y += channels) {
        const gw_span span = gw_span_at(axis, place);
        const int taps = span.end - span.first;
        if (taps <= 0) continue;
        const float *pixel = x + (span.origin * channels + span.first * step);
        const float *weights = w + span.first * channels;
        int i = 0;
        for (; i + 4 <= channels; i += 4) {
            const float *u = pixel + i, *v = weights + i;
            float a = y[i], b = y[i + 1], c = y[i + 2], d = y[i + 3];
            for (int k = taps;; u += step, v += channels) {
                a += u[0] * v[0], b += u[1] * v[1], c += u[2] * v[2], d += u[3] * v[3];
                if (!--k) break;
            }
            y[i] = a, y[i + 1] = b, y[i + 2] = c, y[i + 3] = d;
        }
        for (; i < channels; i++) {
            float sum = y[i];
            for (int k = 0; k < taps; k++) sum += pixel[k * step + i] * weights[k * channels + i];
            y[i] = sum;
        }
    }
}

/* y += the convolution of each channel of x with its own taps. w is (tap, channel). */
GW_KERNEL void gw_depthwise(const gw_window *p, const float *x, const float *w, float *y) {
    const gw_axis *axes = p->axes;
    const int channels = p->in_channels;
    for (int image = 0; image < p->batch; image++)
        for (int d = 0; d < axes[0].out; d++)
            for (int h = 0; h < axes[1].out; h++, y += axes[2].out * channels) {
                const gw_span deep = gw_span_at(&axes[0], d), high = gw_span_at(&axes[1], h);
                for (int i = deep.first; i < deep.end; i++)
                    for (int j = high.first; j < high.end; j++) {
                        const int row = gw_row_at(p, image, deep, i, high, j);
                        gw_depthwise_row(p, x + row * axes[2].in * channels,
                                         w + (i * axes[1].taps + j) * axes[2].taps * channels, y);
                    }
            }
}
