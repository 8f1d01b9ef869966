/* The geometry of a window that slides over channels-last images. */
#ifndef GW_WINDOW_C
#define GW_WINDOW_C
#include "pool.c"

/* Always three spatial axes. Images with fewer fill the leading ones with 1, and their pad with 0:
 * a 2-D kernel is {1, height, width}. */
enum { GW_AXES = 3 };

typedef struct {
    int64_t size[GW_AXES], stride[GW_AXES], dilation[GW_AXES];
} gw_window;

/* The sizes of one call. The padding at the end of an axis is whatever `output` needs. */
typedef struct {
    int64_t batch, input[GW_AXES], output[GW_AXES];
    int64_t pad[GW_AXES]; /* at the start of each axis */
} gw_extent;

/* The shape of a convolution's weights. Both channel counts cover all groups. */
typedef struct {
    int64_t in_channels, out_channels, groups;
    gw_window window;
} gw_filter;

GW_INLINE int64_t gw_volume(const int64_t size[GW_AXES]) { return size[0] * size[1] * size[2]; }

/* The taps [first, end) of a window that fall inside [0, size), when tap 0 is at `start`. */
typedef struct {
    int64_t start, first, end;
} gw_span;

GW_INLINE gw_span gw_clip_taps(const gw_window *window, int axis, int64_t start, int64_t size) {
    int64_t step = window->dilation[axis], taps = window->size[axis];
    gw_span span = {start, 0, taps};
    if (start < 0) span.first = gw_ceil_div(-start, step);
    if (start + (taps - 1) * step >= size) span.end = gw_ceil_div(gw_max(size - start, 0), step);
    span.first = gw_min(span.first, span.end);
    return span;
}

/* What the window of one output pixel covers of the input. */
typedef struct {
    gw_span span[GW_AXES];
    int64_t pixel; /* where tap 0 is, in pixels from the start of the batch; it may be outside */
    int64_t run;   /* this many outputs of the line, from this one on, have the same taps inside */
} gw_reach;

GW_API gw_reach gw_reach_at(const gw_window *window, const gw_extent *extent, int64_t pixel) {
    gw_reach reach = {.run = 1};
    int64_t stride = 1, rest_of_line = extent->output[2] - pixel % extent->output[2];
    GW_UNROLL for (int axis = GW_AXES - 1; axis >= 0; axis--) {
        int64_t start = pixel % extent->output[axis] * window->stride[axis] - extent->pad[axis];
        reach.span[axis] = gw_clip_taps(window, axis, start, extent->input[axis]);
        reach.pixel += start * stride;
        stride *= extent->input[axis];
        pixel /= extent->output[axis];
    }
    reach.pixel += pixel * stride;
    int64_t start = reach.span[2].start;
    int64_t room = extent->input[2] - start - (window->size[2] - 1) * window->dilation[2];
    if (start >= 0 && room > 0)
        reach.run = gw_min(rest_of_line, gw_ceil_div(room, window->stride[2]));
    return reach;
}

/* A tap's row-major index in the window, and its distance from tap 0 in the image, in floats. */
typedef struct {
    int64_t index, offset;
} gw_tap;

GW_API gw_tap *gw_tap_scratch(gw_pool *pool, int thread, const gw_window *window) {
    return gw_thread_scratch(pool, thread, gw_volume(window->size) * (int64_t)sizeof(gw_tap));
}

/* List the taps that fall inside the input, and return their number. */
GW_API int64_t gw_list_taps(const gw_window *window, const gw_extent *extent, int64_t channels,
                            const gw_reach *reach, gw_tap *restrict taps) {
    const gw_span *span = reach->span;
    int64_t count = 0;
    for (int64_t d = span[0].first; d < span[0].end; d++)
        for (int64_t h = span[1].first; h < span[1].end; h++) {
            int64_t index = (d * window->size[1] + h) * window->size[2];
            int64_t line = d * window->dilation[0] * extent->input[1] + h * window->dilation[1];
            for (int64_t w = span[2].first; w < span[2].end; w++)
                taps[count++] = (gw_tap){
                    index + w, (line * extent->input[2] + w * window->dilation[2]) * channels};
        }
    return count;
}

/* Images with zeros around them. The pixel at `before` is the original's first. */
typedef struct {
    const float *x;
    int64_t channels, input[GW_AXES], before[GW_AXES], size[GW_AXES];
    float *padded;
} gw_padding;

static void gw_padding_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_padding *p = context;
    size_t pixel = (size_t)p->channels * sizeof(float);
    (void)thread;
    for (int64_t at = begin, count; at < end; at += count) {
        int64_t line = at / p->size[2], x = at % p->size[2] - p->before[2];
        int64_t y = line % p->size[1] - p->before[1];
        int64_t z = line / p->size[1] % p->size[0] - p->before[0];
        int64_t image = line / p->size[1] / p->size[0];
        bool inside = z >= 0 && z < p->input[0] && y >= 0 && y < p->input[1] && x < p->input[2];
        count = gw_min(end, (line + 1) * p->size[2]) - at;
        if (inside) count = gw_min(count, x < 0 ? -x : p->input[2] - x);
        float *to = p->padded + at * p->channels;
        int64_t from = ((image * p->input[0] + z) * p->input[1] + y) * p->input[2] + x;
        if (inside && x >= 0) memcpy(to, p->x + from * p->channels, (size_t)count * pixel);
        else memset(to, 0, (size_t)count * pixel);
    }
}

/* An image that can be read at every position in [low, high) of each axis. */
typedef struct {
    const float *origin; /* position zero; NULL when memory ran out */
    int64_t batch_stride, stride[GW_AXES];
} gw_image;

/* x itself if it is large enough, else a padded copy in the shared scratch. */
GW_API gw_image gw_padded_image(gw_pool *pool, const float *x, const gw_extent *extent,
                                int64_t channels, const int64_t low[GW_AXES],
                                const int64_t high[GW_AXES]) {
    gw_padding p = {.x = x, .channels = channels};
    gw_image image = {.origin = x, .batch_stride = channels};
    int64_t origin = 0;
    for (int axis = GW_AXES - 1; axis >= 0; axis--) {
        p.input[axis] = extent->input[axis];
        p.before[axis] = gw_max(-low[axis], 0);
        p.size[axis] = p.before[axis] + gw_max(high[axis], p.input[axis]);
        image.stride[axis] = image.batch_stride;
        image.batch_stride *= p.size[axis];
        origin += p.before[axis] * image.stride[axis];
    }
    if (x && !memcmp(p.size, p.input, sizeof p.size)) return image;
    p.padded = gw_shared_scratch(pool, extent->batch * image.batch_stride * (int64_t)sizeof(float));
    image.origin = p.padded ? p.padded + origin : NULL;
    if (p.padded && channels)
        gw_parallel(pool, extent->batch * gw_volume(p.size), channels / 4.0, gw_padding_task, &p);
    return image;
}

#endif
