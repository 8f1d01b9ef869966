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
    /* The weights once more, for a method that may be faster. */
    float *winograd, *widened;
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

/* A filter with few output channels leaves most lanes empty. Then a wider one, which has a shifted
 * copy of it for each of several neighbouring pixels, computes those as its channels. */
static gw_filter gw_widen(const gw_filter *filter) {
    gw_filter wide = *filter;
    int64_t size = filter->window.size[2], stride = filter->window.stride[2];
    if (filter->out_channels == 0 || gw_adjacent_taps(filter) == 1) return wide;
    int64_t pixels = GW_LANES / filter->out_channels;
    if (size >= 8 * pixels * stride) pixels *= 2; /* A tile of two vectors loads less. */
    if (pixels < 2 || gw_conv_product(filter).narrow) return wide;
    if (4 * (size + (pixels - 1) * stride) > 3 * size * pixels) return wide;
    wide.out_channels *= pixels;
    wide.window.size[2] += (pixels - 1) * stride;
    wide.window.stride[2] *= pixels;
    return wide;
}

static float *gw_widened_pack(const gw_filter *filter, const gw_filter *wide,
                              const float *weights) {
    int64_t n = filter->out_channels, size = filter->window.size[2], width = wide->window.size[2];
    int64_t lines = filter->window.size[0] * filter->window.size[1], channels = filter->in_channels;
    int64_t columns = gw_round_up(wide->out_channels, GW_LANES);
    float *packed = gw_alloc_floats(lines * width * channels * columns); /* one panel */
    if (!packed) return NULL;
    memset(packed, 0, (size_t)(lines * width * channels * columns) * sizeof(float));
    for (int64_t j = 0; j < wide->out_channels; j++)
        for (int64_t c = 0; c < channels; c++)
            for (int64_t tap = 0; tap < lines * size; tap++) {
                int64_t to = tap / size * width + tap % size + j / n * filter->window.stride[2];
                packed[(to * channels + c) * columns + j] =
                    weights[(j % n * channels + c) * lines * size + tap];
            }
    return packed;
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
    if (!reused) return true;
    gw_filter wide = gw_widen(filter);
    if (wide.out_channels > filter->out_channels) {
        packed->widened = gw_widened_pack(filter, &wide, weights);
        return packed->widened != NULL;
    }
    if (!gw_winograd_suits(filter) || !gw_is_tame(packed->weights, floats)) return true;
    packed->winograd = gw_winograd_pack(packed->weights, channels, p.n);
    return packed->winograd != NULL;
}

GW_API void gw_conv_free(gw_conv_weights *packed) {
    gw_free(packed->weights);
    gw_free(packed->winograd);
    gw_free(packed->widened);
    packed->weights = packed->winograd = packed->widened = NULL;
}

/* Compute the whole groups of pixels of each line with the widened filter, and leave the rest in
 * `p`. Its zeros would spread a NaN or an infinity, so the image must have none. */
static void gw_widened_conv(gw_pool *pool, const gw_conv_weights *packed, gw_gemm_job *p) {
    gw_filter wide = gw_widen(&packed->filter);
    int64_t pixels = wide.out_channels / p->n, groups = p->a_rows.size[GW_AXES] / pixels;
    float bias[2 * GW_LANES];
    gw_gemm_job q = *p;
    q.b = packed->widened;
    q.n = wide.out_channels;
    q.depth = wide.in_channels * wide.window.size[2];
    q.a_rows.size[GW_AXES] = q.y_rows.size[GW_AXES] = groups;
    q.a_rows.stride[GW_AXES] *= pixels;
    q.y_rows.stride[GW_AXES] *= pixels;
    if (p->epilogue.bias) {
        for (int64_t j = 0; j < q.n; j++) bias[j] = p->epilogue.bias[j % p->n];
        q.epilogue.bias = bias;
    }
    gw_run_product(pool, &q);

    int64_t done = groups * pixels;
    p->a_rows.size[GW_AXES] = p->y_rows.size[GW_AXES] -= done;
    if (p->a_rows.size[GW_AXES] == 0) return;
    p->a += done * p->a_rows.stride[GW_AXES];
    p->y += done * p->n;
    if (p->epilogue.residual) p->epilogue.residual += done * p->n;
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
    if (packed->widened &&
        gw_is_tame(x, extent->batch * gw_volume(extent->input) * filter->in_channels)) {
        int64_t width = extent->output[2], plane = extent->output[1] * width;
        p.y_rows = p.a_rows;
        memcpy(p.y_rows.stride, (int64_t[]){extent->output[0] * plane, plane, width, 1},
               sizeof p.y_rows.stride);
        gw_widened_conv(pool, packed, &p);
    }
    gw_run_product(pool, &p);
}

enum { GW_BAND_FLOATS = 1 << 17 }; /* of the input, for each thread */

/* A large image goes band by band along its first axis, so that the padded copy stays in cache. A
 * band that reaches no edge is read in place. */
static void gw_banded_conv(gw_pool *pool, const gw_conv_weights *packed, const gw_extent *extent,
                           const float *x, float *y, gw_epilogue epilogue) {
    const gw_filter *filter = &packed->filter;
    int axis = 0;
    while (axis < GW_AXES - 1 && extent->input[axis] == 1 && extent->output[axis] == 1) axis++;
    int64_t inputs = extent->input[axis], outputs = extent->output[axis];
    int64_t x_image = gw_volume(extent->input) * filter->in_channels;
    int64_t y_image = gw_volume(extent->output) * filter->out_channels;
    int64_t stride = filter->window.stride[axis];
    int64_t reach = (filter->window.size[axis] - 1) * filter->window.dilation[axis] + 1;
    int64_t bands = gw_min(x_image / (GW_BAND_FLOATS * pool->threads), inputs / (8 * reach));
    if (bands < 2 || !(extent->pad[0] | extent->pad[1] | extent->pad[2])) {
        gw_direct_conv(pool, packed, extent, x, y, epilogue);
        return;
    }
    gw_extent band = *extent;
    band.batch = 1;
    for (int64_t image = 0; image < extent->batch; image++)
        for (int64_t i = 0; i < bands; i++) {
            int64_t first = outputs * i / bands, end = outputs * (i + 1) / bands;
            int64_t start = first * stride - extent->pad[axis];
            int64_t low = gw_min(gw_max(start, 0), inputs);
            int64_t high = gw_min(gw_max(start + (end - first - 1) * stride + reach, low), inputs);
            band.input[axis] = high - low;
            band.output[axis] = end - first;
            band.pad[axis] = gw_max(-start, 0);
            int64_t at = image * y_image + first * (y_image / outputs);
            gw_epilogue part = epilogue;
            if (part.residual) part.residual += at;
            if (end > first)
                gw_direct_conv(pool, packed, &band, x + image * x_image + low * (x_image / inputs),
                               y + at, part);
        }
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
        gw_banded_conv(pool, packed, extent, x, y, epilogue);
}

#endif
