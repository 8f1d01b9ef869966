/* Convolution weights as the right side of a product: rows are (tap, input channel) pairs. */
#ifndef GW_FILTER_C
#define GW_FILTER_C
#include "gemm.c"

/* Pack the n columns of one group, in panels or narrow. The weight of a tap, channel and column is
 * at the tap's offset + channel * channel_stride + column * column_stride. */
GW_API void gw_pack_filter(float *to, const float *weights, const gw_grid *taps, int64_t channels,
                           int64_t channel_stride, int64_t n, int64_t column_stride, bool narrow) {
    int64_t tap_count = gw_grid_points(taps), offset;
    if (channels == 0) return;
    for (int64_t j = 0; j < n; j += narrow ? 1 : GW_PANEL)
        for (int64_t tap = 0; tap < tap_count; tap++) {
            gw_grid_offsets(taps, tap, 1, &offset);
            const float *from = weights + offset + j * column_stride;
            if (narrow) {
                for (int64_t c = 0; c < channels; c++) *to++ = from[c * channel_stride];
            } else {
                gw_pack_panel(to, from, channels, gw_min(GW_PANEL, n - j), channel_stride,
                              column_stride);
                to += channels * gw_panel_width(j, n);
            }
        }
}

#endif
