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
    gw_image image; /* from tap 0 of the first output on */
} gw_qconv_input;

/* At most GW_QITEMS adjacent bytes under a window: where they go in a row of the product, and how
 * far they are from tap 0. */
typedef struct {
    int64_t at, offset, count;
} gw_qpiece;

/* List the pieces of a window in order, and return their number. */
static int64_t gw_list_qpieces(const gw_qconv_input *in, gw_qpiece *pieces) {
    const gw_window *window = &in->filter->window;
    int64_t taps = in->filter->groups == 1 && window->dilation[2] == 1 ? window->size[2] : 1;
    int64_t run = taps * (in->filter->in_channels / in->filter->groups), count = 0, at = 0;
    int64_t step[GW_AXES];
    for (int axis = 0; axis < GW_AXES; axis++)
        step[axis] = window->dilation[axis] * in->image.stride[axis];
    for (int64_t d = 0; d < window->size[0]; d++)
        for (int64_t h = 0; h < window->size[1]; h++)
            for (int64_t w = 0; w < window->size[2]; w += taps, at += run)
                for (int64_t i = 0; i < run; i += GW_QITEMS)
                    pieces[count++] = (gw_qpiece){at + i, d * step[0] + h * step[1] + w * step[2] + i,
                                                  gw_min(GW_QITEMS, run - i)};
    return count;
}

/* A row is all that the window of one output pixel sees. It is written from its start to its end in
 * whole vectors, so each mends what the one before wrote too many. */
static void gw_gather_windows(const gw_qgemm_job *job, int64_t group, int64_t row, int64_t rows,
                              gw_qleft *to, void *spare) {
    const gw_qconv_input *in = job->context;
    const gw_image image = in->image;
    const int64_t *size = in->extent->output, *by = in->filter->window.stride;
    const gw_qpiece *first = spare, *stop = first + gw_list_qpieces(in, spare);
    if (first == stop) return;
    int64_t stride = job->stride, step = by[2] * image.stride[2];
    int64_t start = group * (in->filter->in_channels / in->filter->groups);
    int64_t last_whole = image.end - image.origin_bytes - stop[-1].offset - GW_QITEMS;
    uint8_t shift = (uint8_t)gw_qshift(job->a.is_signed);
    for (int64_t line = row / size[2], x = row % size[2]; rows; line++, x = 0) {
        int64_t plane = line / size[1], count = gw_min(size[2] - x, rows);
        int64_t at = plane / size[0] * image.batch_stride + plane % size[0] * by[0] * image.stride[0] +
                     line % size[1] * by[1] * image.stride[1] + x * step + start;
        for (rows -= count; count--; at += step, to += stride) {
            const uint8_t *from = image.origin_bytes + at;
            if (__builtin_expect(at <= last_whole, 1))
                for (const gw_qpiece *p = first; p < stop; p++)
                    gw_qcopy_vector(to + p->at, from + p->offset, shift);
            else
                for (const gw_qpiece *p = first; p < stop; p++)
                    gw_qcopy(to + p->at, from + p->offset, p->count, image.end, shift);
        }
    }
}

static void gw_windowed_qconv(gw_pool *pool, const gw_qconv_weights *packed,
                              const gw_extent *extent, gw_qmatrix x, gw_qoutput out) {
    const gw_filter *filter = &packed->filter;
    const gw_window *window = &filter->window;
    int64_t low[GW_AXES], high[GW_AXES];
    for (int axis = 0; axis < GW_AXES; axis++) {
        low[axis] = -extent->pad[axis];
        high[axis] = low[axis] + (extent->output[axis] - 1) * window->stride[axis] +
                     (window->size[axis] - 1) * window->dilation[axis] + 1;
    }
    gw_qconv_input in = {filter, extent,
                         gw_padded_items(pool, x.data, 1, (uint8_t)gw_qzero(&x, 0), extent,
                                         filter->in_channels, low, high)};
    if (!in.image.origin_bytes) return;
    for (int axis = 0; axis < GW_AXES; axis++)
        in.image.origin_bytes += low[axis] * in.image.stride[axis];
    gw_qgemm_job job = {.a = x, .m = extent->batch * gw_volume(extent->output), .b = &packed->matrix,
                        .out = out, .gather = gw_gather_windows, .context = &in};
    int64_t pieces = gw_volume(window->size) + packed->matrix.k / GW_QITEMS;
    job.spare_bytes = pieces * (int64_t)sizeof(gw_qpiece);
    gw_run_qproduct(pool, &job);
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
    if (packed->depthwise.data) gw_qdepthwise(pool, filter, &packed->depthwise, extent, x, out);
    else if (gw_is_pointwise(&filter->window, extent))
        gw_qgemm(pool, x, pixels, &packed->matrix, out);
    else gw_windowed_qconv(pool, packed, extent, x, out);
}

#endif
