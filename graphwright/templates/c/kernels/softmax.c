/* Softmax over the last axis. */
#ifndef GW_SOFTMAX_C
#define GW_SOFTMAX_C
#include "pool.c"
#include "vector_math.c"

/* x and y are dense [rows, columns], and may be the same memory. */
GW_API void gw_softmax(gw_pool *pool, const float *x, float *y, int64_t rows, int64_t columns);

#endif
