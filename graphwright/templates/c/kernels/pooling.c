/* Channels-last pooling. */
#ifndef GW_POOLING_C
#define GW_POOLING_C
#include "vector.c"
#include "window.c"

typedef struct {
    const float *x;
    float *y;
    int64_t channels;
    gw_window window;
    gw_extent extent;
    /* For averages: whether padding counts in the divisor, and the padding at the end of each
     * axis. What a window overhangs beyond that, in ceil mode, never counts. */
    bool count_include_pad;
    int64_t pad_end[GW_AXES];
} gw_pooling_args;

GW_API void gw_max_pool(gw_pool *pool, const gw_pooling_args *args);
GW_API void gw_average_pool(gw_pool *pool, const gw_pooling_args *args);

/* [batch, pixels, channels] to [batch, channels]. */
GW_API void gw_global_average_pool(gw_pool *pool, const float *x, float *y, int64_t batch,
                                   int64_t pixels, int64_t channels);

/* One output pixel, at `at`, of the image that starts at x. */
GW_INLINE void gw_pool_pixel(const gw_pooling_args *p, const float *x, const int64_t at[GW_AXES],
                             float *y, bool average) {
    const gw_window *window = &p->window;
    const gw_extent *extent = &p->extent;
    int64_t taps[GW_AXES], step[GW_AXES], first = 0, stride = p->channels, divisor = 1;
    GW_UNROLL for (int axis = GW_AXES - 1; axis >= 0; axis--) {
        gw_span span = gw_span_at(window, extent, axis, at[axis]);
        taps[axis] = span.end - span.first;
        step[axis] = window->dilation[axis] * stride;
        first += span.start * stride + span.first * step[axis];
        stride *= extent->input[axis];
        int64_t padded_end = extent->input[axis] + p->pad_end[axis];
        divisor *= p->count_include_pad ? gw_clip_taps(window, axis, span.start, padded_end).end
                                        : taps[axis];
    }
    for (int64_t c = 0, channels = p->channels; c < channels; c += GW_LANES) {
        gw_vec result = gw_splat(average ? 0 : -INFINITY);
        for (int64_t d = 0; d < taps[0]; d++)
            for (int64_t h = 0; h < taps[1]; h++)
                for (int64_t w = 0; w < taps[2]; w++) {
                    int64_t from = first + d * step[0] + h * step[1] + w * step[2] + c;
                    gw_vec value = gw_load_part(x + from, channels - c);
                    result = average ? result + value : gw_vmax(result, value);
                }
        gw_store_part(y + c, average ? result / (float)divisor : result, channels - c);
    }
}

GW_INLINE void gw_pool_pixels(const gw_pooling_args *p, int64_t begin, int64_t end, bool average) {
    const int64_t *output = p->extent.output;
    for (int64_t pixel = begin; pixel < end;) {
        int64_t line = pixel / output[2], plane = line / output[1];
        int64_t at[GW_AXES] = {plane % output[0], line % output[1], pixel % output[2]};
        const float *x = p->x + plane / output[0] * gw_volume(p->extent.input) * p->channels;
        for (; at[2] < output[2] && pixel < end; at[2]++, pixel++)
            gw_pool_pixel(p, x, at, p->y + pixel * p->channels, average);
    }
}

static void gw_max_pool_task(const void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    gw_pool_pixels(context, begin, end, false);
}

static void gw_average_pool_task(const void *context, int64_t begin, int64_t end, int thread) {
    (void)thread;
    gw_pool_pixels(context, begin, end, true);
}

static void gw_run_pooling(gw_pool *pool, const gw_pooling_args *args, gw_task *task) {
    double cycles = 20 + 2 * gw_ceil_div(args->channels, GW_LANES) * gw_volume(args->window.size);
    gw_parallel(pool, args->extent.batch * gw_volume(args->extent.output), cycles, task, args);
}

GW_API void gw_max_pool(gw_pool *pool, const gw_pooling_args *args) {
    gw_run_pooling(pool, args, gw_max_pool_task);
}

GW_API void gw_average_pool(gw_pool *pool, const gw_pooling_args *args) {
    gw_run_pooling(pool, args, gw_average_pool_task);
}

/* Pixels are summed in batches, which keeps the rounding error of a large image small. */
enum { GW_MEAN_VECTORS = 16, GW_MEAN_CHANNELS = GW_MEAN_VECTORS * GW_LANES, GW_MEAN_PIXELS = 64 };

typedef struct {
    const float *x;
    float *y;
    int64_t pixels, channels;
} gw_mean_job;

static void gw_mean_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_mean_job *job = context;
    int64_t channels = job->channels, blocks = gw_ceil_div(channels, GW_MEAN_CHANNELS);
    (void)thread;
    for (int64_t item = begin; item < end; item++) {
        int64_t image = item / blocks, first = item % blocks * GW_MEAN_CHANNELS;
        int64_t count = gw_min(GW_MEAN_CHANNELS, channels - first);
        gw_vec total[GW_MEAN_VECTORS] = {{0}};
        for (int64_t pixel = 0; pixel < job->pixels; pixel += GW_MEAN_PIXELS) {
            const float *x = job->x + (image * job->pixels + pixel) * channels + first;
            int64_t pixels = gw_min(GW_MEAN_PIXELS, job->pixels - pixel);
            for (int64_t c = 0; c < count; c += GW_LANES) {
                gw_vec sum = gw_splat(0);
                for (int64_t i = 0; i < pixels; i++)
                    sum += gw_load_part(x + i * channels + c, count - c);
                total[c / GW_LANES] += sum;
            }
        }
        for (int64_t c = 0; c < count; c += GW_LANES)
            gw_store_part(job->y + image * channels + first + c,
                          total[c / GW_LANES] / (float)job->pixels, count - c);
    }
}

GW_API void gw_global_average_pool(gw_pool *pool, const float *x, float *y, int64_t batch,
                                   int64_t pixels, int64_t channels) {
    gw_mean_job job = {x, y, pixels, channels};
    double cycles = pixels * gw_ceil_div(gw_min(channels, GW_MEAN_CHANNELS), GW_LANES);
    gw_parallel(pool, batch * gw_ceil_div(channels, GW_MEAN_CHANNELS), cycles, gw_mean_task, &job);
}

#endif
