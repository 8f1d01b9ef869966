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

typedef struct {
    gw_pool *pool;
    const gw_pooling_args *args;
    bool average;
} gw_pooling_job;

/* One output pixel, from the window whose tap 0 is at x[at]. */
GW_INLINE void gw_pool_pixel(const float *x, int64_t at, const gw_tap *taps, int64_t tap_count,
                             float *y, int64_t channels, bool average, float divisor) {
    for (int64_t c = 0; c < channels; c += GW_LANES) {
        gw_vec result = gw_splat(average ? 0 : -INFINITY);
        for (int64_t i = 0; i < tap_count; i++) {
            gw_vec value = gw_load_part(x + (at + c + taps[i].offset), channels - c);
            result = average ? result + value : gw_vmax(value, result);
        }
        gw_store_part(y + c, average ? result / divisor : result, channels - c);
    }
}

/* How many taps fall inside the input or its padding. */
static int64_t gw_padded_taps(const gw_pooling_args *p, const gw_reach *reach) {
    int64_t count = 1;
    for (int axis = 0; axis < GW_AXES; axis++) {
        int64_t end = p->extent.input[axis] + p->pad_end[axis];
        count *= gw_clip_taps(&p->window, axis, reach->span[axis].start, end).end;
    }
    return count;
}

static void gw_pooling_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_pooling_job *job = context;
    const gw_pooling_args *p = job->args;
    int64_t channels = p->channels;
    gw_tap *taps = gw_tap_scratch(job->pool, thread, &p->window);
    if (!taps) return;
    for (int64_t pixel = begin; pixel < end;) {
        gw_reach reach = gw_reach_at(&p->window, &p->extent, pixel);
        int64_t count = gw_list_taps(&p->window, &p->extent, channels, &reach, taps);
        float divisor = (float)(p->count_include_pad ? gw_padded_taps(p, &reach) : count);
        int64_t at = reach.pixel * channels, last = gw_min(end, pixel + reach.run);
        for (; pixel < last; pixel++, at += p->window.stride[2] * channels) {
            float *y = p->y + pixel * channels;
            if (job->average) gw_pool_pixel(p->x, at, taps, count, y, channels, true, divisor);
            else gw_pool_pixel(p->x, at, taps, count, y, channels, false, 1);
        }
    }
}

static void gw_run_pooling(gw_pool *pool, const gw_pooling_args *args, bool average) {
    gw_pooling_job job = {pool, args, average};
    double cycles = 10 + 2 * gw_ceil_div(args->channels, GW_LANES) * gw_volume(args->window.size);
    gw_parallel(pool, args->extent.batch * gw_volume(args->extent.output), cycles, gw_pooling_task,
                &job);
}

GW_API void gw_max_pool(gw_pool *pool, const gw_pooling_args *args) {
    gw_run_pooling(pool, args, false);
}

GW_API void gw_average_pool(gw_pool *pool, const gw_pooling_args *args) {
    gw_run_pooling(pool, args, true);
}

/* Pixels are summed in batches, which keeps the rounding error of a large image small. */
enum { GW_MEAN_VECTORS = 16, GW_MEAN_CHANNELS = GW_MEAN_VECTORS * GW_LANES, GW_MEAN_PIXELS = 64 };

typedef struct {
    const float *x;
    float *y;
    int64_t pixels, channels, width; /* an item is `width` channels of an image */
} gw_mean_job;

static void gw_mean_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_mean_job *job = context;
    int64_t channels = job->channels, blocks = gw_ceil_div(channels, job->width);
    (void)thread;
    for (int64_t item = begin; item < end; item++) {
        int64_t image = item / blocks, first = item % blocks * job->width;
        int64_t count = gw_min(job->width, channels - first);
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
    if (batch == 0 || channels == 0) return;
    /* Every thread gets channels even of a single image, in whole cache lines. */
    int64_t share = gw_ceil_div(channels, gw_ceil_div(pool->threads, batch));
    int64_t width = gw_min(GW_MEAN_CHANNELS, gw_round_up(share, GW_CACHE_LINE / sizeof(float)));
    gw_mean_job job = {x, y, pixels, channels, width};
    double cycles = pixels * gw_ceil_div(gw_min(channels, width), GW_LANES);
    gw_parallel(pool, batch * gw_ceil_div(channels, width), cycles, gw_mean_task, &job);
}

#endif
