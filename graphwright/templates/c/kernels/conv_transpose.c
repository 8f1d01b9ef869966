/* Channels-last transposed convolution: one ordinary convolution for each phase of the stride. */
#ifndef GW_CONV_TRANSPOSE_C
#define GW_CONV_TRANSPOSE_C
#include "filter.c"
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

/* Input i and tap t meet at output i * stride + t * dilation - pad. So the outputs of one phase,
 * whose position + pad leaves the same remainder by the stride, use the same few taps, and to the
 * next of those taps the input steps back evenly. */
typedef struct {
    int64_t remainder, first_tap, tap_step, taps;
} gw_phase;

static int64_t gw_gcd(int64_t a, int64_t b) { return b ? gw_gcd(b, a % b) : a; }

/* Phases are numbered in row-major order of their remainders. */
static gw_phase gw_phase_of(const gw_window *window, int64_t index, int axis) {
    for (int later = GW_AXES - 1; later > axis; later--) index /= window->stride[later];
    int64_t stride = window->stride[axis], dilation = window->dilation[axis];
    gw_phase phase = {.remainder = index % stride, .tap_step = stride / gw_gcd(stride, dilation)};
    while (phase.first_tap < window->size[axis] &&
           phase.first_tap * dilation % stride != phase.remainder)
        phase.first_tap++;
    phase.taps = gw_ceil_div(window->size[axis] - phase.first_tap, phase.tap_step);
    return phase;
}

GW_API bool gw_conv_transpose_pack(gw_conv_transpose_weights *packed, const gw_filter *filter,
                                   const float *weights) {
    const gw_window *window = &filter->window;
    int64_t channels = filter->in_channels / filter->groups, tap_count = gw_volume(window->size);
    int64_t n = filter->out_channels / filter->groups;
    float *to = gw_alloc_floats(filter->groups * gw_packed_floats(tap_count * channels, n));
    *packed = (gw_conv_transpose_weights){*filter, to};
    if (!to) return false;
    for (int64_t index = 0; index < gw_volume(window->stride); index++) {
        gw_grid taps = gw_line(1, 0);
        int64_t first = 0, stride = 1;
        for (int axis = GW_AXES - 1; axis >= 0; stride *= window->size[axis--]) {
            gw_phase phase = gw_phase_of(window, index, axis);
            taps.size[axis + 1] = phase.taps;
            taps.stride[axis + 1] = phase.tap_step * stride;
            first += phase.first_tap * stride;
        }
        int64_t floats = gw_packed_floats(gw_grid_points(&taps) * channels, n);
        for (int64_t group = 0; group < filter->groups && floats; group++, to += floats)
            gw_pack_filter(to, weights + group * channels * n * tap_count + first, &taps, channels,
                           n * tap_count, n, tap_count, gw_is_narrow(channels, n));
    }
    return true;
}

GW_API void gw_conv_transpose_free(gw_conv_transpose_weights *packed) {
    gw_free(packed->weights);
    packed->weights = NULL;
}

GW_API void gw_conv_transpose(gw_pool *pool, const gw_conv_transpose_weights *packed,
                              const gw_extent *extent, const float *x, float *y,
                              gw_epilogue epilogue) {
    const gw_filter *filter = &packed->filter;
    const gw_window *window = &filter->window;
    if (extent->batch * gw_volume(extent->output) * filter->out_channels == 0) return;
    int64_t low[GW_AXES], high[GW_AXES];
    for (int axis = 0; axis < GW_AXES; axis++) {
        int64_t reach = (window->size[axis] - 1) * window->dilation[axis];
        low[axis] = (extent->pad[axis] - reach) / window->stride[axis];
        high[axis] = (extent->pad[axis] + extent->output[axis] - 1) / window->stride[axis] + 1;
    }
    gw_image image = gw_padded_image(pool, x, extent, filter->in_channels, low, high);
    if (!image.origin) return;

    gw_gemm_job p = {.a_rows = {{extent->batch}, {image.batch_stride}},
                    .taps = gw_line(1, 0),
                    .depth = filter->in_channels / filter->groups,
                    .b = packed->weights,
                    .n = filter->out_channels / filter->groups,
                    .groups = filter->groups,
                    .y_rows = {{extent->batch}, {gw_volume(extent->output)}},
                    .y_stride = filter->out_channels,
                    .epilogue = epilogue};
    p.narrow = gw_is_narrow(p.depth, p.n);
    /* A phase's pixels are not adjacent, so few channels would leave the vectors almost empty. */
    bool activates_last = gw_epilogue_remains(&epilogue) && filter->out_channels < GW_LANES / 2;
    if (activates_last) {
        p.epilogue.affine = false;
        if (epilogue.activation > GW_CLIP) p.epilogue.activation = GW_IDENTITY;
    }
    for (int64_t index = 0; index < gw_volume(window->stride); index++) {
        int64_t first_input = 0, first_row = 0, rows = 1;
        for (int axis = GW_AXES - 1; axis >= 0; rows *= extent->output[axis--]) {
            gw_phase phase = gw_phase_of(window, index, axis);
            int64_t stride = window->stride[axis], dilation = window->dilation[axis];
            int64_t first = ((phase.remainder - extent->pad[axis]) % stride + stride) % stride;
            p.a_rows.size[axis + 1] = gw_ceil_div(extent->output[axis] - first, stride);
            p.a_rows.stride[axis + 1] = image.stride[axis];
            p.y_rows.size[axis + 1] = p.a_rows.size[axis + 1];
            p.y_rows.stride[axis + 1] = stride * rows;
            p.taps.size[axis + 1] = phase.taps;
            p.taps.stride[axis + 1] = -phase.tap_step * dilation / stride * image.stride[axis];
            first_row += first * rows;
            first_input += (first + extent->pad[axis] - phase.first_tap * dilation) / stride *
                           image.stride[axis];
        }
        int64_t k = gw_grid_points(&p.taps) * p.depth;
        if (k == 0) memset(p.a_rows.stride + 1, 0, GW_AXES * sizeof(int64_t));
        if (gw_grid_points(&p.a_rows) > 0) {
            p.a = image.origin + (k ? first_input : 0);
            p.y = y + first_row * p.y_stride;
            if (epilogue.residual) p.epilogue.residual = epilogue.residual + (p.y - y);
            gw_run_product(pool, &p);
        }
        p.b += p.groups * gw_packed_floats(k, p.n);
    }
    if (activates_last)
        gw_activate(&epilogue, y, extent->batch * gw_volume(extent->output) * filter->out_channels);
}

#endif
