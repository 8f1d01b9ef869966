/* Dynamic quantisation: floats to bytes, on a scale that comes from their own range. */
#ifndef GW_QUANTIZE_C
#define GW_QUANTIZE_C
#include "pool.c"
#include "vector.c"

/* ONNX's DynamicQuantizeLinear. A NaN in x makes the scale NaN, and every code zero. */
GW_API void gw_dynamic_quantize(gw_pool *pool, const float *x, int64_t count, uint8_t *codes,
                                float *scale, uint8_t *zero_point);

/* An item of both loops is a run of this many floats. */
enum { GW_QUANTIZE_RUN = 1024 };

typedef struct {
    const float *x;
    int64_t count;
    float *lows, *highs; /* one for each run */
    float scale, zero_point;
    uint8_t *codes;
} gw_quantize_job;

/* The range of `count` floats and zero. Its ends are NaN if any float is. */
static void gw_range(const float *x, int64_t count, float *low, float *high) {
    gw_vec lows = {0}, highs = {0};
    gw_ivec nans = {0};
    for (int64_t i = 0; i < count; i += GW_LANES) {
        gw_vec v = gw_load_part(x + i, count - i);
        lows = gw_at_most(lows, v);
        highs = gw_at_least(highs, v);
        nans |= v != v;
    }
    *low = -gw_lane_max((gw_vec)((gw_ivec)-lows | nans));
    *high = gw_lane_max((gw_vec)((gw_ivec)highs | nans));
}

static void gw_range_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_quantize_job *job = context;
    (void)thread;
    for (int64_t run = begin; run < end; run++) {
        int64_t at = run * GW_QUANTIZE_RUN;
        gw_range(job->x + at, gw_min(GW_QUANTIZE_RUN, job->count - at), job->lows + run,
                 job->highs + run);
    }
}

/* round(steps) + zero_point within [0, 255]. NaN gives 0. */
GW_INLINE gw_ivec gw_nearest_code(gw_vec steps, float zero_point) {
    /* Adding this rounds a small float to even, and leaves that integer in the low bits. */
    const float rounder = 0x1.8p23f;
    gw_vec inside = gw_vclip(steps, -zero_point, 255 - zero_point);
    return ((gw_ivec)(inside + rounder) + (int32_t)zero_point) & 255 & (steps == steps);
}

typedef uint8_t gw_lane_bytes __attribute__((vector_size(GW_LANES)));

GW_INLINE gw_lane_bytes gw_narrow_codes(gw_ivec codes) {
#if GW_LANES == 8 && defined(__AVX2__) && !defined(__clang__)
    /* gcc would convert lane by lane. */
    __auto_type halves = __builtin_ia32_packssdw128(__builtin_ia32_vextractf128_si256(codes, 0),
                                                    __builtin_ia32_vextractf128_si256(codes, 1));
    __auto_type bytes = __builtin_ia32_packuswb128(halves, halves);
    gw_lane_bytes first;
    memcpy(&first, &bytes, sizeof first);
    return first;
#else
    return __builtin_convertvector(codes, gw_lane_bytes);
#endif
}

static void gw_codes_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_quantize_job job = *(const gw_quantize_job *)context;
    (void)thread;
    int64_t stop = gw_min(end * GW_QUANTIZE_RUN, job.count);
    for (int64_t i = begin * GW_QUANTIZE_RUN; i < stop; i += GW_LANES) {
        gw_vec steps = gw_load_part(job.x + i, stop - i) / job.scale;
        gw_lane_bytes codes = gw_narrow_codes(gw_nearest_code(steps, job.zero_point));
        if (stop - i >= GW_LANES) memcpy(job.codes + i, &codes, GW_LANES);
        else for (int j = 0; j < stop - i; j++) job.codes[i + j] = codes[j];
    }
}

GW_API void gw_dynamic_quantize(gw_pool *pool, const float *x, int64_t count, uint8_t *codes,
                                float *scale, uint8_t *zero_point) {
    int64_t runs = gw_ceil_div(count, GW_QUANTIZE_RUN);
    float *ends = gw_shared_scratch(pool, 2 * runs * (int64_t)sizeof(float)), low, high;
    if (!ends) return;
    gw_quantize_job job = {.x = x, .count = count, .lows = ends, .highs = ends + runs};
    gw_parallel(pool, runs, GW_QUANTIZE_RUN / 3.0, gw_range_task, &job);
    gw_range(ends, 2 * runs, &low, &high);
    *scale = high == low ? 1 : (high - low) / 255;
    *zero_point = (uint8_t)gw_nearest_code(gw_splat(-low / *scale), 0)[0];
    job.scale = *scale;
    job.zero_point = *zero_point;
    job.codes = codes;
    gw_parallel(pool, runs, GW_QUANTIZE_RUN / 1.5, gw_codes_task, &job);
}

#endif
