/* The batched product of two activations, with broadcasting and any strides. */
#ifndef GW_MATMUL_C
#define GW_MATMUL_C
#include "gemm.c"

enum { GW_BATCH_AXES = 6 };

/* y[..., m, n] = epilogue(a[..., m, k] b[..., k, n]). A batch stride of zero broadcasts. */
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

typedef struct {
    gw_pool *pool;
    const gw_matmul_args *args;
} gw_matmul_job;

/* The product of one batch index, with its right side packed in a thread's scratch. A left side
 * whose rows are not contiguous is copied there too. False when memory runs out. */
static bool gw_prepare_matmul(const gw_matmul_job *job, int64_t index, int thread, gw_gemm_job *p) {
    const gw_matmul_args *args = job->args;
    int64_t m = args->m, k = args->k, a = 0, b = 0, y = 0, rest = index;
    for (int axis = args->batch_axes - 1; axis >= 0; rest /= args->batch[axis--]) {
        int64_t at = rest % args->batch[axis];
        a += at * args->a_batch_stride[axis];
        b += at * args->b_batch_stride[axis];
        y += at * args->y_batch_stride[axis];
    }
    bool copied = args->a_k_stride != 1 && k != 1;
    int64_t b_floats = gw_packed_floats(k, args->n), floats = b_floats + (copied ? m * k : 0);
    float *scratch = gw_thread_scratch(job->pool, thread, floats * (int64_t)sizeof(float));
    if (!scratch) return false;
    gw_pack_into(scratch, args->b + b, k, args->n, args->b_k_stride, args->b_n_stride);

    const float *left = args->a + a;
    float *copy = scratch + b_floats;
    if (copied && args->a_m_stride == 1) {
        gw_transpose_block(left, args->a_k_stride, copy, k, k, m);
    } else if (copied) {
        for (int64_t i = 0; i < m; i++)
            for (int64_t j = 0; j < k; j++)
                copy[i * k + j] = left[i * args->a_m_stride + j * args->a_k_stride];
    }
    *p = gw_matrix_product(copied ? copy : left, copied ? k : args->a_m_stride, m,
                           (gw_packed){scratch, k, args->n}, args->y + y, args->y_m_stride);
    p->epilogue = args->epilogue;
    if (p->epilogue.residual) p->epilogue.residual += y;
    return true;
}

static void gw_matmul_task(const void *context, int64_t begin, int64_t end, int thread) {
    gw_gemm_job product;
    for (int64_t i = begin; i < end && gw_prepare_matmul(context, i, thread, &product); i++)
        gw_run_product_here(&product);
}

GW_API void gw_matmul(gw_pool *pool, const gw_matmul_args *args) {
    gw_matmul_job job = {pool, args};
    int64_t count = 1;
    for (int axis = 0; axis < args->batch_axes; axis++) count *= args->batch[axis];
    if (args->m == 0 || args->n == 0) return;
    /* Threads take whole matrices while there are enough to go round, and share the rest. */
    int64_t whole = count - count % pool->threads;
    gw_parallel(pool, whole, 200 + gw_product_cycles(args->m, args->k, args->n), gw_matmul_task,
                &job);
    gw_gemm_job product;
    for (int64_t i = whole; i < count && gw_prepare_matmul(&job, i, 0, &product); i++)
        gw_run_product(pool, &product);
}

#endif
