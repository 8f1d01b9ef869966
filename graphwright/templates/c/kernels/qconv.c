/* Channels-last convolution of bytes with zero points, exact in 32 bits. */
#ifndef GW_QCONV_C
#define GW_QCONV_C
#include "qdepthwise.c"
#include "qgemm.c"

typedef struct {
    gw_filter filter;
    gw_qpacked matrix;
    gw_qdepthwise_weights depthwise; /* in place of the matrix, if it has data */
} gw_qconv_weights;

/* `weights` is a dense [out_channels, in_channels / groups, window...], whose zero points go by
 * output channel. Here and in `x`, the strides of the rows and columns are not read. */
GW_API bool gw_qconv_pack(gw_qconv_weights *packed, const gw_filter *filter, gw_qmatrix weights);
GW_API void gw_qconv_free(gw_qconv_weights *packed);

/* `x` has one zero point, which is also what its padding holds. */
GW_API void gw_qconv(gw_pool *pool, const gw_qconv_weights *packed, const gw_extent *extent,
                     gw_qmatrix x, gw_qoutput out);

GW_API bool gw_qconv_pack(gw_qconv_weights *packed, const gw_filter *filter, gw_qmatrix weights) {
    *packed = (gw_qconv_weights){.filter = *filter};
    int64_t groups = filter->groups, taps = gw_volume(filter->window.size);
    if (groups > 1 && groups == filter->in_channels && groups == filter->out_channels)
        return gw_qdepthwise_pack(&packed->depthwise, filter, weights);
    int64_t k = filter->in_channels / groups * taps;
    weights.row_stride = taps;
    weights.column_stride = k;
    return gw_qpack_groups(&packed->matrix, weights, groups, k, filter->out_channels / groups, taps);
}

GW_API void gw_qconv_free(gw_qconv_weights *packed) {
    gw_qpacked_free(&packed->matrix);
    free(packed->depthwise.data);
    packed->depthwise.data = NULL;
}

typedef struct {
    const gw_filter *filter;
    const gw_extent *extent;
} gw_qconv_geometry;

/* Adjacent bytes of the image under a window: where they go in a row of the product, and how far
 * they are from tap 0. */
typedef struct {
    int64_t at, offset, count;
} gw_qrun;

/* List the runs that fall inside the input, and return their number. */
static int64_t gw_list_qruns(const gw_qconv_geometry *g, const gw_reach *reach, gw_qrun *runs) {
    const gw_window *window = &g->filter->window;
    const gw_span *span = reach->span;
    int64_t pixel = g->filter->in_channels, channels = pixel / g->filter->groups, count = 0;
    bool adjacent = channels == pixel && window->dilation[2] == 1;
    int64_t taps = adjacent ? span[2].end - span[2].first : 1;
    for (int64_t d = span[0].first; d < span[0].end; d++)
        for (int64_t h = span[1].first; h < span[1].end; h++) {
            int64_t index = (d * window->size[1] + h) * window->size[2];
            int64_t line = d * window->dilation[0] * g->extent->input[1] + h * window->dilation[1];
            for (int64_t w = span[2].first; w < span[2].end; w += taps)
                runs[count++] = (gw_qrun){
                    (index + w) * channels,
                    (line * g->extent->input[2] + w * window->dilation[2]) * pixel, taps * channels};
        }
    return count;
}

/* Like gw_qcopy, this may write up to GW_QITEMS too many. */
GW_INLINE void gw_qfill(gw_qleft *to, int64_t count, gw_uvec items) {
    for (int64_t i = 0; i < count; i += GW_QITEMS) memcpy(to + i, &items, sizeof items);
}

/* A row is all that the window of one output pixel sees. It is written from its start to its end,
 * so each copy mends what the one before wrote too many. */
static void gw_gather_windows(const gw_qgemm_job *job, int64_t group, int64_t row, int64_t rows,
                              gw_qleft *to, void *spare) {
    const gw_qconv_geometry *g = job->context;
    int64_t pixel = g->filter->in_channels, k = job->b->k, stride = job->stride;
    int64_t bytes = g->extent->batch * gw_volume(g->extent->input) * pixel;
    int64_t step = g->filter->window.stride[2] * pixel;
    const uint8_t *x = job->a.data, *end = bytes ? x + bytes : x;
    uint8_t shift = (uint8_t)gw_qshift(job->a.is_signed), zeros[GW_QITEMS];
    memset(zeros, gw_qzero(&job->a, 0), sizeof zeros);
    gw_uvec padding = gw_qload_left(zeros, shift);
    gw_qrun *runs = spare;
    for (int64_t last = row + rows; row < last && k;) {
        gw_reach reach = gw_reach_at(&g->filter->window, g->extent, row);
        const gw_qrun *stop = runs + gw_list_qruns(g, &reach, runs);
        int64_t at = reach.pixel * pixel + group * (pixel / g->filter->groups);
        for (int64_t n = gw_min(reach.run, last - row); n--; row++, at += step, to += stride) {
            int64_t done = 0;
            for (const gw_qrun *next = runs; next < stop; next++) {
                gw_qrun run = *next;
                gw_qfill(to + done, run.at - done, padding);
                gw_qcopy(to + run.at, x + (at + run.offset), run.count, end, shift);
                done = run.at + run.count;
            }
            gw_qfill(to + done, k - done, padding);
        }
    }
}

/* Whether each output pixel sees just the input pixel in its own place. */
static bool gw_is_pointwise(const gw_window *window, const gw_extent *extent) {
    for (int axis = 0; axis < GW_AXES; axis++)
        if (window->size[axis] != 1 || window->stride[axis] != 1 || extent->pad[axis] ||
            extent->input[axis] != extent->output[axis])
            return false;
    return true;
}

GW_API void gw_qconv(gw_pool *pool, const gw_qconv_weights *packed, const gw_extent *extent,
                     gw_qmatrix x, gw_qoutput out) {
    const gw_filter *filter = &packed->filter;
    int64_t pixels = extent->batch * gw_volume(extent->output);
    if (!pixels) return;
    x.row_stride = filter->in_channels;
    x.column_stride = 1;
    if (packed->depthwise.data) {
        gw_qdepthwise(pool, filter, &packed->depthwise, extent, x, out);
    } else if (gw_is_pointwise(&filter->window, extent)) {
        gw_qgemm(pool, x, pixels, &packed->matrix, out);
    } else {
        gw_qconv_geometry geometry = {filter, extent};
        gw_qgemm_job job = {.a = x, .m = pixels, .b = &packed->matrix, .out = out,
                            .gather = gw_gather_windows, .context = &geometry};
        job.spare_bytes = gw_volume(filter->window.size) * (int64_t)sizeof(gw_qrun);
        gw_run_qproduct(pool, &job);
    }
}

#endif
