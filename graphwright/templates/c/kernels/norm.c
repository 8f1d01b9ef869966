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

#endif
