/* Matrix products with a packed right side: cache blocking and threading around the tile. */
#ifndef GW_GEMM_C
#define GW_GEMM_C
#include "epilogue.c"
#include "pack.c"
#include "pool.c"
#include "tile.c"

/* y[m, n] = epilogue(a[m, k] b), where rows of a and y are a_stride and y_stride apart. */
GW_API void gw_gemm(gw_pool *pool, const float *a, int64_t a_stride, int64_t m, const gw_packed *b,
                    float *y, int64_t y_stride, gw_epilogue epilogue);

#endif
