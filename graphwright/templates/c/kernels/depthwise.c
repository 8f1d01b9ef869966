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
    const gw_filter *filter;
    const gw_extent *extent;
    const float *x, *weights;
    float *y;
    gw_epilogue epilogue;
} gw_depthwise_job;

/* Neighbouring outputs of one line, for which the same taps fall inside the image. */
typedef struct {
    const float *x, *weights; /* at the first such tap of the first output */
    int64_t taps[GW_AXES], x_step[GW_AXES], weight_step[GW_AXES];
    int64_t pixel_step, y_at;
} gw_depthwise_run;

/* A constant number of pixels by a constant number of vectors, of `count` channels each. */
GW_INLINE void gw_depthwise_tile(const gw_depthwise_job *job, const gw_depthwise_run *run,
                                 int64_t channel, int pixels, int vectors, int64_t count) {
    const gw_epilogue *e = &job->epilogue;
    gw_vec sum[8];
#define GW_EACH_OUTPUT \
    GW_UNROLL for (int j = 0; j < vectors; j++) GW_UNROLL for (int i = 0; i < pixels; i++)
    GW_EACH_OUTPUT sum[j * pixels + i] =
        e->bias ? gw_load_part(e->bias + channel + j * GW_LANES, count) : gw_splat(0);
    for (int64_t d = 0; d < run->taps[0]; d++)
        for (int64_t h = 0; h < run->taps[1]; h++) {
            int64_t x = channel + d * run->x_step[0] + h * run->x_step[1];
            int64_t weight = channel + d * run->weight_step[0] + h * run->weight_step[1];
            for (int64_t w = 0; w < run->taps[2]; w++) {
                GW_EACH_OUTPUT sum[j * pixels + i] +=
                    gw_load_part(run->x + x + i * run->pixel_step + j * GW_LANES, count) *
                    gw_load(run->weights + weight + j * GW_LANES);
                x += run->x_step[2];
                weight += run->weight_step[2];
            }
        }
    gw_clamp clamp = gw_epilogue_clamp(e);
    const float *residual = e->residual;
    float *y = job->y;
    int64_t at = run->y_at + channel, channels = job->filter->groups;
    GW_EACH_OUTPUT gw_epilogue_store(sum[j * pixels + i], residual, clamp, y,
                                     at + i * channels + j * GW_LANES, count);
}

GW_INLINE void gw_depthwise_pixels(const gw_depthwise_job *job, gw_depthwise_run *run, int pixels,
                                   int vectors) {
    int64_t c = 0, channels = job->filter->groups;
    for (; c + vectors * GW_LANES <= channels; c += vectors * GW_LANES)
        gw_depthwise_tile(job, run, c, pixels, vectors, GW_LANES);
    for (; c < channels; c += GW_LANES) gw_depthwise_tile(job, run, c, pixels, 1, channels - c);
    run->x += pixels * run->pixel_step;
    run->y_at += pixels * channels;
}

/* Outputs [begin, end) of one line. */
static void gw_depthwise_line(const gw_depthwise_job *job, int64_t line, int64_t begin,
                              int64_t end) {
    const gw_window *window = &job->filter->window;
    const gw_extent *extent = job->extent;
    int64_t channels = job->filter->groups, plane = line / extent->output[1];
    gw_span span[GW_AXES] = {gw_span_at(window, extent, 0, plane % extent->output[0]),
                             gw_span_at(window, extent, 1, line % extent->output[1])};
    int64_t image = plane / extent->output[0] * gw_volume(extent->input) * channels;
    int64_t reach = (window->size[2] - 1) * window->dilation[2];
    int64_t inner_end = gw_ceil_div(extent->input[2] + extent->pad[2] - reach, window->stride[2]);
    for (int64_t at = begin, count; at < end; at += count) {
        span[2] = gw_span_at(window, extent, 2, at);
        count = span[2].end - span[2].first == window->size[2] ? gw_min(end, inner_end) - at : 1;

        gw_depthwise_run run = {.x = job->x, .weights = job->weights,
                                .y_at = (line * extent->output[2] + at) * channels};
        int64_t x = image, weight = 0;
        int64_t x_stride = channels, weight_stride = gw_round_up(channels, GW_LANES);
        GW_UNROLL for (int axis = GW_AXES - 1; axis >= 0; axis--) {
            run.taps[axis] = span[axis].end - span[axis].first;
            run.x_step[axis] = window->dilation[axis] * x_stride;
            run.weight_step[axis] = weight_stride;
            x += span[axis].start * x_stride + span[axis].first * run.x_step[axis];
            weight += span[axis].first * weight_stride;
            x_stride *= extent->input[axis];
            weight_stride *= window->size[axis];
        }
        if (gw_volume(run.taps) > 0) {
            run.x += x;
            run.weights += weight;
            run.pixel_step = window->stride[2] * channels;
        }
        int64_t left = count;
        for (; left >= 4; left -= 4) gw_depthwise_pixels(job, &run, 4, 2);
        for (; left >= 1; left -= 1) gw_depthwise_pixels(job, &run, 1, 4);
    }
}

static void gw_depthwise_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_depthwise_job *job = context;
    int64_t width = job->extent->output[2], channels = job->filter->groups;
    int64_t cached = gw_round_up(gw_ceil_div(16384, channels), 4);
    (void)thread;
    for (int64_t at = begin, count; at < end; at += count) {
        count = gw_min(gw_min(end - at, width - at % width), cached);
        gw_depthwise_line(job, at / width, at % width, at % width + count);
        gw_epilogue_finish(&job->epilogue, job->y + at * channels, channels, at, count, 0, channels);
    }
}

GW_API void gw_depthwise(gw_pool *pool, const gw_filter *filter, const float *weights,
                         const gw_extent *extent, const float *x, float *y, gw_epilogue epilogue) {
    gw_depthwise_job job = {filter, extent, x, weights, y, epilogue};
    double cycles = gw_ceil_div(filter->groups, GW_LANES) * (gw_volume(filter->window.size) + 4);
    gw_parallel(pool, extent->batch * gw_volume(extent->output), cycles, gw_depthwise_task, &job);
}

#endif
