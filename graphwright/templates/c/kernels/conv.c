/* Channels-last convolution: a matrix product whose left side is read from the image in place. */
#ifndef GW_CONV_C
#define GW_CONV_C
#include "depthwise.c"
#include "filter.c"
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

/* The taps along the last axis that lie side by side in the image, and so are read as one. */
static int64_t gw_adjacent_taps(const gw_filter *filter) {
    return filter->groups == 1 && filter->window.dilation[2] == 1 ? filter->window.size[2] : 1;
}

/* The part of the product that the filter alone decides. */
static gw_gemm_job gw_conv_product(const gw_filter *filter) {
    gw_gemm_job p = {.depth = filter->in_channels / filter->groups * gw_adjacent_taps(filter),
                    .n = filter->out_channels / filter->groups,
                    .groups = filter->groups,
                    .y_stride = filter->out_channels};
    p.narrow = gw_is_narrow(p.depth, p.n);
    return p;
}

GW_API bool gw_conv_pack(gw_conv_weights *packed, const gw_filter *filter, const float *weights,
                         bool reused) {
    *packed = (gw_conv_weights){.filter = *filter};
    if (gw_is_depthwise(filter)) {
        packed->weights = gw_depthwise_pack(filter, weights);
        return packed->weights != NULL;
    }
    gw_gemm_job p = gw_conv_product(filter);
    int64_t channels = filter->in_channels / p.groups, tap_count = gw_volume(filter->window.size);
    int64_t k = tap_count * channels, floats = gw_packed_floats(k, p.n);
    packed->weights = gw_alloc_floats(p.groups * floats);
    if (!packed->weights) return false;
    gw_grid taps = gw_line(tap_count, 1);
    for (int64_t group = 0; group < p.groups && floats; group++)
        gw_pack_filter(packed->weights + group * floats, weights + group * p.n * k, &taps, channels,
                       tap_count, p.n, k, p.narrow);
    if (!reused || !gw_winograd_suits(filter) || !gw_is_tame(packed->weights, floats)) return true;
    packed->winograd = gw_winograd_pack(packed->weights, channels, p.n);
    return packed->winograd != NULL;
}

GW_API void gw_conv_free(gw_conv_weights *packed) {
    free(packed->weights);
    free(packed->winograd);
    packed->weights = packed->winograd = NULL;
}

static void gw_direct_conv(gw_pool *pool, const gw_conv_weights *packed, const gw_extent *extent,
                           const float *x, float *y, gw_epilogue epilogue) {
    const gw_filter *filter = &packed->filter;
    const gw_window *window = &filter->window;
    int64_t low[GW_AXES], high[GW_AXES];
    for (int axis = 0; axis < GW_AXES; axis++) {
        low[axis] = -extent->pad[axis];
        high[axis] = low[axis] + (extent->output[axis] - 1) * window->stride[axis] +
                     (window->size[axis] - 1) * window->dilation[axis] + 1;
    }
    gw_image image = gw_padded_image(pool, x, extent, filter->in_channels, low, high);
    if (!image.origin) return;

    gw_gemm_job p = gw_conv_product(filter);
    p.a = image.origin;
    p.a_rows = (gw_grid){{extent->batch}, {image.batch_stride}};
    p.taps = gw_line(1, 0);
    for (int axis = 0; axis < GW_AXES; axis++) {
        p.a += low[axis] * image.stride[axis];
        p.a_rows.size[axis + 1] = extent->output[axis];
        p.a_rows.stride[axis + 1] = window->stride[axis] * image.stride[axis];
        p.taps.size[axis + 1] = window->size[axis];
        p.taps.stride[axis + 1] = window->dilation[axis] * image.stride[axis];
    }
    p.taps.size[GW_AXES] /= gw_adjacent_taps(filter);
    p.b = packed->weights;
    p.y = y;
    p.y_rows = gw_line(gw_grid_points(&p.a_rows), 1);
    p.epilogue = epilogue;
    gw_run_product(pool, &p);
}

GW_API void gw_conv(gw_pool *pool, const gw_conv_weights *packed, const gw_extent *extent,
                    const float *x, float *y, gw_epilogue epilogue) {
    const gw_filter *filter = &packed->filter;
    if (extent->batch * gw_volume(extent->output) == 0) return;
    if (gw_is_depthwise(filter))
        gw_depthwise(pool, filter, packed->weights, extent, x, y, epilogue);
    else if (packed->winograd && gw_winograd_pays(extent) &&
             gw_is_tame(x, extent->batch * gw_volume(extent->input) * filter->in_channels))
        gw_winograd(pool, filter, packed->winograd, extent, x, y, epilogue);
    else
        gw_direct_conv(pool, packed, extent, x, y, epilogue);
}

#endif
