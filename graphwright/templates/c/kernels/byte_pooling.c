/* Channels-last pooling of 8-bit codes. Sums are exact, and come out as scaled floats. */
#ifndef GW_BYTE_POOLING_C
#define GW_BYTE_POOLING_C
#include "byte_lanes.c"
#include "window.c"

/* An item stands for (code - zero_point) * scale. */
typedef struct {
    const void *codes;
    bool is_signed;
    int32_t zero_point;
    float scale;
} gw_byte_tensor;

/* As gw_pooling_args. y has codes for a maximum, and floats for an average. */
typedef struct {
    gw_byte_tensor x;
    void *y;
    int64_t channels;
    gw_window window;
    gw_extent extent;
    bool average, count_include_pad;
    int64_t pad_end[GW_AXES];
} gw_byte_pooling_args;

/* The window of an average has fewer than 2^23 taps. */
GW_API void gw_pool_bytes(gw_pool *pool, const gw_byte_pooling_args *args);

/* [batch, pixels, channels] to [batch, channels]: the sums, each over `divisor`. */
GW_API void gw_sum_bytes(gw_pool *pool, gw_byte_tensor x, float *y, int64_t batch, int64_t pixels,
                         int64_t channels, int64_t divisor);

typedef struct {
    gw_pool *pool;
    const gw_byte_pooling_args *args;
} gw_byte_pooling_job;

/* One output pixel, from the window whose tap 0 is at code `at`. */
GW_INLINE void gw_pool_byte_pixel(const gw_byte_pooling_args *p, int64_t at, const gw_tap *taps,
                                  int64_t tap_count, int64_t pixel, float divisor, bool average,
                                  bool is_signed) {
    const uint8_t *x = p->x.codes;
    const int64_t channels = p->channels;
    const int32_t start = average ? -p->x.zero_point * (int32_t)tap_count : is_signed ? -128 : 0;
    for (int64_t c = 0; c < channels; c += GW_LANES) {
        gw_ivec result = gw_splat_lanes(start);
        for (int64_t i = 0; i < tap_count; i++) {
            gw_ivec codes =
                gw_load_byte_lanes(x + (at + c + taps[i].offset), channels - c, is_signed);
            result = average ? result + codes : gw_larger_lanes(result, codes);
        }
        gw_vec mean = __builtin_convertvector(result, gw_vec) / divisor * p->x.scale;
        if (average) gw_store_part((float *)p->y + pixel * channels + c, mean, channels - c);
        else gw_store_byte_lanes((uint8_t *)p->y + pixel * channels + c, result, channels - c);
    }
}

static void gw_byte_pooling_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_byte_pooling_job *job = context;
    const gw_byte_pooling_args p = *job->args;
    gw_tap *taps = gw_tap_scratch(job->pool, thread, &p.window);
    if (!taps) return;
    for (int64_t pixel = begin; pixel < end;) {
        gw_reach reach = gw_reach_at(&p.window, &p.extent, pixel);
        int64_t count = gw_list_taps(&p.window, &p.extent, p.channels, &reach, taps);
        float n = p.count_include_pad ? 1 : (float)count;
        for (int axis = 0; axis < GW_AXES && p.count_include_pad; axis++) {
            int64_t padded = p.extent.input[axis] + p.pad_end[axis];
            n *= (float)gw_clip_taps(&p.window, axis, reach.span[axis].start, padded).end;
        }
        int64_t at = reach.pixel * p.channels, last = gw_min(end, pixel + reach.run);
        for (; pixel < last; pixel++, at += p.window.stride[2] * p.channels) {
            if (p.average) gw_pool_byte_pixel(&p, at, taps, count, pixel, n, true, p.x.is_signed);
            else if (p.x.is_signed) gw_pool_byte_pixel(&p, at, taps, count, pixel, 1, false, true);
            else gw_pool_byte_pixel(&p, at, taps, count, pixel, 1, false, false);
        }
    }
}

GW_API void gw_pool_bytes(gw_pool *pool, const gw_byte_pooling_args *args) {
    gw_byte_pooling_job job = {pool, args};
    double cycles = 10 + 2 * gw_ceil_div(args->channels, GW_LANES) * gw_volume(args->window.size);
    gw_parallel(pool, args->extent.batch * gw_volume(args->extent.output), cycles,
                gw_byte_pooling_task, &job);
}

/* An item of the loop is a cache line of channels. A float holds the sum of this many codes. */
enum { GW_BYTE_SUM_CHANNELS = GW_CACHE_LINE, GW_BYTE_SUM_PIXELS = 1 << 16 };

typedef struct {
    gw_byte_tensor x;
    float *y;
    int64_t pixels, channels, divisor;
} gw_byte_sum_job;

GW_INLINE gw_ivec gw_sum_byte_lanes(const uint8_t *x, int64_t pixels, int64_t stride, int64_t count,
                                    bool is_signed) {
    gw_ivec sum = {0};
    if (count >= GW_LANES)
        for (int64_t i = 0; i < pixels; i++)
            sum += gw_load_byte_lanes(x + i * stride, GW_LANES, is_signed);
    else /* Lanes past the last channel may hold the next pixel's, as far as there is one. */
        for (int64_t i = 0; i < pixels; i++)
            sum += gw_load_byte_lanes(x + i * stride, count + (pixels - 1 - i) * stride, is_signed);
    return sum;
}

static void gw_byte_sum_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_byte_sum_job job = *(const gw_byte_sum_job *)context;
    const int64_t channels = job.channels, blocks = gw_ceil_div(channels, GW_BYTE_SUM_CHANNELS);
    (void)thread;
    for (int64_t item = begin; item < end; item++) {
        int64_t image = item / blocks, first = item % blocks * GW_BYTE_SUM_CHANNELS;
        for (int64_t c = first; c < gw_min(channels, first + GW_BYTE_SUM_CHANNELS); c += GW_LANES) {
            gw_vec total = {0};
            for (int64_t pixel = 0; pixel < job.pixels; pixel += GW_BYTE_SUM_PIXELS) {
                const uint8_t *x = job.x.codes;
                x += (image * job.pixels + pixel) * channels + c;
                int64_t n = gw_min(GW_BYTE_SUM_PIXELS, job.pixels - pixel), left = channels - c;
                gw_ivec sum = job.x.is_signed ? gw_sum_byte_lanes(x, n, channels, left, true)
                                              : gw_sum_byte_lanes(x, n, channels, left, false);
                total += __builtin_convertvector(sum - job.x.zero_point * (int32_t)n, gw_vec);
            }
            gw_store_part(job.y + image * channels + c, total / (float)job.divisor * job.x.scale,
                          channels - c);
        }
    }
}

GW_API void gw_sum_bytes(gw_pool *pool, gw_byte_tensor x, float *y, int64_t batch, int64_t pixels,
                         int64_t channels, int64_t divisor) {
    gw_byte_sum_job job = {x, y, pixels, channels, divisor};
    double cycles = pixels * gw_ceil_div(gw_min(channels, GW_BYTE_SUM_CHANNELS), GW_LANES);
    gw_parallel(pool, batch * gw_ceil_div(channels, GW_BYTE_SUM_CHANNELS), cycles, gw_byte_sum_task,
                &job);
}

#endif
