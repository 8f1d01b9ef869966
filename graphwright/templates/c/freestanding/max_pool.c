#include "window.c"
GW_KERNEL void gw_max_pool_$name(const gw_window *p, const $item *x, $item *y) {
    const gw_axis *axes = p->axes;
    const int channels = p->in_channels;
    for (int line = 0; line < p->batch * axes[0].out * axes[1].out; line++) {
        const int plane = line / axes[1].out, image = plane / axes[0].out;
        const gw_span deep = gw_span_at(&axes[0], plane % axes[0].out);
        const gw_span high = gw_span_at(&axes[1], line % axes[1].out);
        for (int place = 0; place < axes[2].out; place++, y += channels) {
            const gw_span wide = gw_span_at(&axes[2], place);
            for (int c = 0; c < channels; c++) y[c] = $lowest;
            for (int i = deep.first; i < deep.end; i++)
                for (int j = high.first; j < high.end; j++) {
                    const int at = gw_row_at(p, image, deep, i, high, j) * axes[2].in + wide.origin;
                    for (int k = wide.first; k < wide.end; k++) {
                        const $item *pixel = x + (at + k * axes[2].dilation) * channels;
                        for (int c = 0; c < channels; c++) y[c] = GW_LARGER(y[c], pixel[c]);
                    }
                }
        }
    }
}
