/* Softmax over the last axis. */
#ifndef GW_SOFTMAX_C
#define GW_SOFTMAX_C
#include "pool.c"
#include "vector_math.c"

/* x and y are dense [rows, columns], and may be the same memory. */
GW_API void gw_softmax(gw_pool *pool, const float *x, float *y, int64_t rows, int64_t columns);

/* The largest of a row, ignoring NaN: that reaches the sum of the exponentials anyway. */
GW_INLINE float gw_row_max(const float *x, int64_t count) {
    gw_vec even = gw_splat(-INFINITY), odd = even;
    int64_t i = 0;
    for (; i + 2 * GW_LANES <= count; i += 2 * GW_LANES) {
        even = gw_at_least(even, gw_load(x + i));
        odd = gw_at_least(odd, gw_load(x + i + GW_LANES));
    }
    for (; i < count; i += GW_LANES)
        even = gw_at_least(
            even, gw_select(gw_first_lanes(count - i), gw_load_part(x + i, count - i), even));
    return gw_lane_max(gw_at_least(even, odd));
}

/* exp(x) for x <= 0. Its relative error grows with -x, but only as that of x itself does. */
GW_INLINE gw_vec gw_softmax_exp(gw_vec x) {
    return gw_vexp2_negative(gw_at_least(x * 1.44269502f, gw_splat(-127)));
}

/* y = exp(x - largest). Returns the sum of y. */
GW_INLINE float gw_row_exp(const float *x, float *y, int64_t count, float largest) {
    gw_vec sum = gw_splat(0);
    int64_t i = 0;
    for (; i + GW_LANES <= count; i += GW_LANES) {
        gw_vec e = gw_softmax_exp(gw_load(x + i) - largest);
        gw_store(y + i, e);
        sum += e;
    }
    if (i < count) {
        gw_vec e = gw_softmax_exp(gw_load_part(x + i, count - i) - largest);
        gw_store_part(y + i, e, count - i);
        sum += gw_select(gw_first_lanes(count - i), e, gw_splat(0));
    }
    return gw_lane_sum(sum);
}

GW_INLINE void gw_row_scale(const float *x, float *y, int64_t count, float factor) {
    for (int64_t i = 0; i < count; i += GW_LANES)
        gw_store_part(y + i, gw_load_part(x + i, count - i) * factor, count - i);
}

typedef struct {
    const float *x;
    float *y;
    int64_t columns;
} gw_softmax_job;

static void gw_softmax_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_softmax_job *job = context;
    int64_t columns = job->columns;
    (void)thread;
    for (int64_t row = begin; row < end; row++) {
        const float *x = job->x + row * columns;
        float *y = job->y + row * columns;
        gw_row_scale(y, y, columns, 1 / gw_row_exp(x, y, columns, gw_row_max(x, columns)));
    }
}

GW_API void gw_softmax(gw_pool *pool, const float *x, float *y, int64_t rows, int64_t columns) {
    gw_softmax_job job = {x, y, columns};
    if (columns) gw_parallel(pool, rows, 50 + 12.0 * columns / GW_LANES, gw_softmax_task, &job);
}

#endif
