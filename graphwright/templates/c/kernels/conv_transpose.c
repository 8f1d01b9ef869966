/* Channels-last transposed convolution: one ordinary convolution for each phase of the stride. */
#ifndef GW_CONV_TRANSPOSE_C
#define GW_CONV_TRANSPOSE_C
#include "gemm.c"
#include "window.c"

typedef struct {
    gw_filter filter;
    float *weights;
} gw_conv_transpose_weights;

/* `weights` is [in_channels, out_channels / groups, window...]. */
GW_API bool gw_conv_transpose_pack(gw_conv_transpose_weights *packed, const gw_filter *filter,
                                   const float *weights);
GW_API void gw_conv_transpose_free(gw_conv_transpose_weights *packed);

/* extent->pad is cut from the start of the output, and may be negative. */
GW_API void gw_conv_transpose(gw_pool *pool, const gw_conv_transpose_weights *packed,
                              const gw_extent *extent, const float *x, float *y,
                              gw_epilogue epilogue);

#endif
