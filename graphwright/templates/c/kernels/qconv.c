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

/* How many taps of a window see adjacent bytes. */
GW_INLINE int64_t gw_qrun_taps(const gw_filter *filter) {
    return filter->groups == 1 && filter->window.dilation[2] == 1 ? filter->window.size[2] : 1;
}

GW_API bool gw_qconv_pack(gw_qconv_weights *packed, const gw_filter *filter, gw_qmatrix weights) {
    *packed = (gw_qconv_weights){.filter = *filter};
    int64_t groups = filter->groups, taps = gw_volume(filter->window.size);
    if (groups > 1 && groups == filter->in_channels && groups == filter->out_channels)
        return gw_qdepthwise_pack(&packed->depthwise, filter, weights);
    int64_t k = filter->in_channels / groups * taps;
    weights.row_stride = taps;
    weights.column_stride = k;
    return gw_qpack_groups(&packed->matrix, weights, groups, k, filter->out_channels / groups, taps,
                           taps / gw_qrun_taps(filter));
}

GW_API void gw_qconv_free(gw_qconv_weights *packed) {
    gw_qpacked_free(&packed->matrix);
    gw_free(packed->depthwise.data);
    packed->depthwise.data = NULL;
}

/* The input as the tiles read it. A row of the product is all that one window sees of it. */
typedef struct {
    const gw_filter *filter;
    const gw_extent *extent;
    gw_qmatrix x;
    int64_t size[GW_AXES], before[GW_AXES]; /* with the padding, and of the padding */
    gw_qleft *copy;                         /* unless `x` serves as it is */
    const gw_qleft *origin;                 /* tap 0 of the first output */
    int64_t stride[GW_AXES], batch_stride;
} gw_qconv_input;

GW_INLINE void gw_qfill(gw_qleft *to, int64_t count, gw_qleft item) {
    const gw_uvec items = (gw_uvec){0} + (uint8_t)item * (GW_QSTEP == 4 ? 0x01010101u : 0x00010001u);
    int64_t i = 0;
    for (; i + GW_QITEMS <= count; i += GW_QITEMS) memcpy(to + i, &items, sizeof items);
    for (; i < count; i++) to[i] = item;
}

/* An item is a line of the padded copy. */
static void gw_qpadding_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_qconv_input in = *(const gw_qconv_input *)context;
    const int64_t *size = in.extent->input, length = in.stride[1];
    int64_t left = in.before[2] * in.stride[2], count = size[2] * in.stride[2];
    uint8_t shift = (uint8_t)gw_qshift(in.x.is_signed);
    gw_qleft zero = (gw_qleft)((uint8_t)gw_qzero(&in.x, 0) ^ shift), *to = in.copy + begin * length;
    (void)thread;
    gw_qfill(to, (end - begin) * length, zero);
    for (int64_t line = begin; count && line < end;) {
        int64_t plane = line / in.size[1], y = line % in.size[1] - in.before[1];
        int64_t z = plane % in.size[0] - in.before[0], image = plane / in.size[0];
        for (; line < gw_min(end, (plane + 1) * in.size[1]); line++, y++, to += length) {
            if (z < 0 || z >= size[0] || y < 0 || y >= size[1]) continue;
            int64_t at = ((image * size[0] + z) * size[1] + y) * count;
            gw_qcopy(to + left, (const uint8_t *)in.x.data + at, count, shift);
        }
    }
}

static void gw_locate_windows(const gw_qgemm_job *job, int64_t group, int64_t row, int64_t rows,
                              const gw_qleft **starts, gw_qleft *room) {
    const gw_qconv_input *in = job->context;
    const int64_t *size = in->extent->output, *by = in->filter->window.stride;
    const gw_qleft *origin = in->origin + group * (in->filter->in_channels / in->filter->groups);
    int64_t step = by[2] * in->stride[2], line = row / size[2], x = row % size[2];
    (void)room;
    for (int64_t plane = line / size[1], y = line % size[1]; rows; plane++, y = 0) {
        int64_t corner = plane / size[0] * in->batch_stride + plane % size[0] * by[0] * in->stride[0];
        for (; rows && y < size[1]; y++, x = 0) {
            int64_t at = corner + y * by[1] * in->stride[1] + x * step;
            int64_t count = gw_min(size[2] - x, rows);
            for (rows -= count; count--; at += step) *starts++ = origin + at;
        }
    }
}

/* How far each run of adjacent taps is from tap 0. */
static void gw_list_qruns(const gw_qconv_input *in, int64_t *offsets) {
    const gw_window *window = &in->filter->window;
    const int64_t *by = window->dilation, *stride = in->stride;
    for (int64_t d = 0; d < window->size[0]; d++)
        for (int64_t h = 0; h < window->size[1]; h++)
            for (int64_t w = 0; w < window->size[2]; w += gw_qrun_taps(in->filter))
                *offsets++ = d * by[0] * stride[0] + h * by[1] * stride[1] + w * by[2] * stride[2];
}

static void gw_windowed_qconv(gw_pool *pool, const gw_qconv_weights *packed,
                              const gw_extent *extent, gw_qmatrix x, gw_qoutput out) {
    const gw_window *window = &packed->filter.window;
    const gw_qpacked *b = &packed->matrix;
    gw_qconv_input in = {.filter = &packed->filter, .extent = extent, .x = x,
                         .batch_stride = packed->filter.in_channels};
    int64_t origin = 0;
    for (int axis = GW_AXES - 1; axis >= 0; axis--) {
        int64_t end = (extent->output[axis] - 1) * window->stride[axis] - extent->pad[axis] +
                      (window->size[axis] - 1) * window->dilation[axis] + 1;
        in.before[axis] = gw_max(extent->pad[axis], 0);
        in.size[axis] = in.before[axis] + gw_max(end, extent->input[axis]);
        in.stride[axis] = in.batch_stride;
        in.batch_stride *= in.size[axis];
        origin += (in.before[axis] - extent->pad[axis]) * in.stride[axis];
    }
    bool copies = !gw_is_qleft(&x, b) || memcmp(in.size, extent->input, sizeof in.size);
    /* The last step of a run may reach past the image, where it meets weights of zero. */
    int64_t items = copies ? extent->batch * in.batch_stride + GW_QSTEP : 0;
    int64_t list_bytes = gw_round_up(b->runs * (int64_t)sizeof(int64_t), GW_CACHE_LINE);
    int64_t *offsets = gw_shared_scratch(pool, list_bytes + items * (int64_t)sizeof(gw_qleft));
    if (!offsets) return;
    gw_list_qruns(&in, offsets);
    if (copies) {
        in.copy = (gw_qleft *)((char *)offsets + list_bytes);
        gw_parallel(pool, extent->batch * in.size[0] * in.size[1], 10 + in.stride[1] / 16.0,
                    gw_qpadding_task, &in);
    }
    in.origin = (copies ? in.copy : (const gw_qleft *)x.data) + origin;
    gw_qgemm_job job = {.a = x, .m = extent->batch * gw_volume(extent->output), .b = b, .out = out,
                        .offsets = offsets, .locate = gw_locate_windows, .context = &in};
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
