/* Convolution with one filter for each channel. Vectors run across channels. */
#ifndef GW_DEPTHWISE_C
#define GW_DEPTHWISE_C
#include "epilogue.c"
#include "window.c"

GW_INLINE bool gw_is_depthwise(const gw_filter *filter) {
    return filter->groups > 1 && filter->groups == filter->in_channels &&
           filter->groups == filter->out_channels;
}

/* [channels, taps] to [taps, channels], with each row padded to whole vectors. */
GW_API float *gw_depthwise_pack(const gw_filter *filter, const float *weights) {
    int64_t taps = gw_volume(filter->window.size), width = gw_round_up(filter->groups, GW_LANES);
    float *packed = gw_alloc_floats(taps * width);
    if (!packed) return NULL;
    for (int64_t tap = 0; tap < taps; tap++)
        for (int64_t c = 0; c < width; c++)
            packed[tap * width + c] = c < filter->groups ? weights[c * taps + tap] : 0;
    return packed;
}

typedef struct {
    gw_pool *pool;
    const gw_filter *filter;
    const gw_extent *extent;
    const float *x, *weights;
    float *y;
    gw_epilogue epilogue;
} gw_depthwise_job;

/* Neighbouring outputs of one line, for which the same taps fall inside the image. */
typedef struct {
    const gw_tap *taps;
    int64_t tap_count, pixel_step, pixel;
    int64_t x; /* what the taps' offsets are relative to */
} gw_depthwise_run;

/* A constant number of pixels by a constant number of vectors, of `count` channels each. */
GW_INLINE void gw_depthwise_tile(const gw_depthwise_job *job, const gw_depthwise_run *run,
                                 int64_t channel, int pixels, int vectors, int64_t count) {
    const gw_epilogue *e = &job->epilogue;
    int64_t channels = job->filter->groups, width = gw_round_up(channels, GW_LANES);
    gw_vec sum[4][4];
    GW_REPEAT(j, vectors, 4) GW_REPEAT(i, pixels, 4)
        sum[i][j] = e->bias ? gw_load_part(e->bias + channel + j * GW_LANES, count) : gw_splat(0);
    for (const gw_tap *tap = run->taps; tap < run->taps + run->tap_count; tap++) {
        const float *x = job->x + (run->x + channel + tap->offset);
        const float *weights = job->weights + channel + tap->index * width;
        GW_REPEAT(j, vectors, 4) {
            gw_vec weight = gw_pin(gw_load(weights + j * GW_LANES));
            GW_REPEAT(i, pixels, 4)
                sum[i][j] = gw_multiply_add(
                    sum[i][j], gw_load_part(x + i * run->pixel_step + j * GW_LANES, count), weight);
        }
    }
    gw_clamp clamp = gw_epilogue_clamp(e);
    const float *residual = e->residual;
    float *y = job->y;
    int64_t at = run->pixel * channels + channel;
    GW_REPEAT(i, pixels, 4) GW_REPEAT(j, vectors, 4)
        gw_epilogue_store(sum[i][j], residual, clamp, y, at + i * channels + j * GW_LANES, count);
}

GW_INLINE void gw_depthwise_pixels(const gw_depthwise_job *job, gw_depthwise_run *run, int pixels,
                                   int vectors) {
    int64_t c = 0, channels = job->filter->groups;
    for (; c + vectors * GW_LANES <= channels; c += vectors * GW_LANES)
        gw_depthwise_tile(job, run, c, pixels, vectors, GW_LANES);
    for (; c + GW_LANES <= channels; c += GW_LANES)
        gw_depthwise_tile(job, run, c, pixels, 1, GW_LANES);
    if (c < channels) gw_depthwise_tile(job, run, c, pixels, 1, channels - c);
    run->x += pixels * run->pixel_step;
    run->pixel += pixels;
}

static void gw_depthwise_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_depthwise_job *job = context;
    const gw_window *window = &job->filter->window;
    int64_t channels = job->filter->groups;
    int64_t cached = gw_round_up(gw_ceil_div(4096, channels), 4);
    gw_tap *taps = gw_tap_scratch(job->pool, thread, window);
    if (!taps) return;
    for (int64_t pixel = begin; pixel < end;) {
        gw_reach reach = gw_reach_at(window, job->extent, pixel);
        gw_depthwise_run run = {taps, gw_list_taps(window, job->extent, channels, &reach, taps),
                                window->stride[2] * channels, pixel, reach.pixel * channels};
        for (int64_t last = gw_min(end, pixel + reach.run); pixel < last; pixel = run.pixel) {
            int64_t stop = gw_min(last, pixel + cached);
            while (stop - run.pixel >= 4) gw_depthwise_pixels(job, &run, 4, 2);
            while (stop - run.pixel >= 1) gw_depthwise_pixels(job, &run, 1, 4);
            gw_activate(&job->epilogue, job->y + pixel * channels, (stop - pixel) * channels);
        }
    }
}

GW_API void gw_depthwise(gw_pool *pool, const gw_filter *filter, const float *weights,
                         const gw_extent *extent, const float *x, float *y, gw_epilogue epilogue) {
    gw_depthwise_job job = {pool, filter, extent, x, weights, y, epilogue};
    double cycles = gw_ceil_div(filter->groups, GW_LANES) * (gw_volume(filter->window.size) + 4);
    gw_parallel(pool, extent->batch * gw_volume(extent->output), cycles, gw_depthwise_task, &job);
}

#endif
