/* Transposition of matrices of floats, or of any other 4-byte elements. */
#ifndef GW_TRANSPOSE_C
#define GW_TRANSPOSE_C
#include "pool.c"
#include "vector.c"

/* Dense [batch, rows, columns] to [batch, columns, rows]. */
GW_API void gw_transpose(gw_pool *pool, const float *x, float *y, int64_t batch, int64_t rows,
                         int64_t columns);

#endif
