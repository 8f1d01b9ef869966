/* The batched product of two activations, with broadcasting and any strides. */
#ifndef GW_MATMUL_C
#define GW_MATMUL_C
#include "gemm.c"

enum { GW_BATCH_AXES = 6 };

/* y[..., m, n] = epilogue(a[..., m, k] b[..., k, n]). A batch stride of zero broadcasts.
 * The hook's row counts through the batch: it is batch index * m + row. */
typedef struct {
    int64_t m, k, n;
    const float *a, *b;
    float *y;
    int64_t a_m_stride, a_k_stride, b_k_stride, b_n_stride, y_m_stride;
    int batch_axes;
    int64_t batch[GW_BATCH_AXES];
    int64_t a_batch_stride[GW_BATCH_AXES], b_batch_stride[GW_BATCH_AXES];
    int64_t y_batch_stride[GW_BATCH_AXES];
    gw_epilogue epilogue;
} gw_matmul_args;

GW_API void gw_matmul(gw_pool *pool, const gw_matmul_args *args);

#endif
