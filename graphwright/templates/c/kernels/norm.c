/* Layer and RMS normalisation over the last axis. */
#ifndef GW_NORM_C
#define GW_NORM_C
#include "pool.c"
#include "vector.c"

/* x and y are dense [rows, columns], and may be the same memory. Scale and bias hold one value
 * per column, and either may be NULL. */
GW_API void gw_layer_norm(gw_pool *pool, const float *x, const float *scale, const float *bias,
                          float *y, int64_t rows, int64_t columns, float epsilon);
GW_API void gw_rms_norm(gw_pool *pool, const float *x, const float *scale, float *y, int64_t rows,
                        int64_t columns, float epsilon);

typedef struct {
    const float *x, *scale, *bias;
    float *y;
    int64_t columns;
    float epsilon;
    bool centred;
} gw_norm_job;

/* The mean of x - centre, or of its square. Long rows are summed in batches, to stay accurate. */
GW_INLINE float gw_row_moment(const float *x, int64_t count, float centre, bool squared) {
    enum { SUMS = 4, STEP = SUMS * GW_LANES, BATCH = 64 * STEP };
    gw_vec total = gw_splat(0);
    int64_t i = 0;
    while (i + STEP <= count) {
        gw_vec sum[SUMS] = {{0}};
        for (int64_t end = gw_min(i + BATCH, count); i + STEP <= end; i += STEP)
            GW_UNROLL for (int j = 0; j < SUMS; j++) {
                gw_vec d = gw_load(x + i + j * GW_LANES) - centre;
                sum[j] += squared ? d * d : d;
            }
        total += (sum[0] + sum[1]) + (sum[2] + sum[3]);
    }
    for (; i < count; i += GW_LANES) {
        gw_vec d = gw_load_part(x + i, count - i) - centre;
        total += gw_select(gw_first_lanes(count - i), squared ? d * d : d, gw_splat(0));
    }
    return gw_lane_sum(total) / (float)count;
}

static void gw_norm_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_norm_job job = *(const gw_norm_job *)context;
    (void)thread;
    for (int64_t row = begin; row < end; row++) {
        const float *x = job.x + row * job.columns;
        float *y = job.y + row * job.columns;
        float mean = job.centred ? gw_row_moment(x, job.columns, 0, false) : 0;
        float factor = 1 / sqrtf(gw_row_moment(x, job.columns, mean, true) + job.epsilon);
        for (int64_t i = 0; i < job.columns; i += GW_LANES) {
            int64_t count = job.columns - i;
            gw_vec value = (gw_load_part(x + i, count) - mean) * factor;
            if (job.scale) value *= gw_load_part(job.scale + i, count);
            if (job.bias) value += gw_load_part(job.bias + i, count);
            gw_store_part(y + i, value, count);
        }
    }
}

static void gw_run_norm(gw_pool *pool, gw_norm_job job, int64_t rows) {
    if (job.columns) gw_parallel(pool, rows, 60 + 4.0 * job.columns / GW_LANES, gw_norm_task, &job);
}

GW_API void gw_layer_norm(gw_pool *pool, const float *x, const float *scale, const float *bias,
                          float *y, int64_t rows, int64_t columns, float epsilon) {
    gw_run_norm(pool, (gw_norm_job){x, scale, bias, y, columns, epsilon, true}, rows);
}

GW_API void gw_rms_norm(gw_pool *pool, const float *x, const float *scale, float *y, int64_t rows,
                        int64_t columns, float epsilon) {
    gw_run_norm(pool, (gw_norm_job){x, scale, NULL, y, columns, epsilon, false}, rows);
}

#endif
