#include "window.c"
/* The taps that a mean is taken over: those in the image, or also those in its padding. */
static int gw_counted_taps(const gw_axis *axis, gw_span span, int counts_pads) {
    if (!counts_pads) return span.end > span.first ? span.end - span.first : 0;
    const int taps = (axis->in + axis->pad_end - span.origin + axis->dilation - 1) / axis->dilation;
    return taps < axis->taps ? taps : axis->taps;
}

GW_KERNEL void gw_average_pool(const gw_window *p, int counts_pads, const float *x, float *y) {
    const gw_axis *axes = p->axes;
    const int channels = p->in_channels;
    for (int line = 0; line < p->batch * axes[0].out * axes[1].out; line++) {
        const int plane = line / axes[1].out, image = plane / axes[0].out;
        const gw_span deep = gw_span_at(&axes[0], plane % axes[0].out);
        const gw_span high = gw_span_at(&axes[1], line % axes[1].out);
        const int rows = gw_counted_taps(&axes[0], deep, counts_pads) *
                         gw_counted_taps(&axes[1], high, counts_pads);
        for (int place = 0; place < axes[2].out; place++, y += channels) {
            const gw_span wide = gw_span_at(&axes[2], place);
            for (int c = 0; c < channels; c++) y[c] = 0;
            for (int i = deep.first; i < deep.end; i++)
                for (int j = high.first; j < high.end; j++) {
                    const int at = gw_row_at(p, image, deep, i, high, j) * axes[2].in + wide.origin;
                    for (int k = wide.first; k < wide.end; k++) {
                        const float *pixel = x + (at + k * axes[2].dilation) * channels;
                        for (int c = 0; c < channels; c++) y[c] += pixel[c];
                    }
                }
            const float taps = (float)(rows * gw_counted_taps(&axes[2], wide, counts_pads));
            for (int c = 0; c < channels; c++) y[c] /= taps;
        }
    }
}
