/* Channels-last convolution, as a matrix product whose left side is read from the image in place. */
#ifndef GW_CONV_C
#define GW_CONV_C
#include "depthwise.c"
#include "gemm.c"
#include "window.c"
#include "winograd.c"

typedef struct {
    gw_filter filter;
    float *weights;
    float *winograd; /* the weights once more, where that method may pay */
} gw_conv_weights;

/* `weights` is [out_channels, in_channels / groups, window...]. Set `reused` when they serve many
 * runs, so that slower packing for a faster method is worthwhile. */
GW_API bool gw_conv_pack(gw_conv_weights *packed, const gw_filter *filter, const float *weights,
                         bool reused);
GW_API void gw_conv_free(gw_conv_weights *packed);

GW_API void gw_conv(gw_pool *pool, const gw_conv_weights *packed, const gw_extent *extent,
                    const float *x, float *y, gw_epilogue epilogue);

#endif
