/* Float products of one row or a few, whose speed is that of reading the weights. */
#ifndef GW_GEMV_C
#define GW_GEMV_C
#include "gemm.c"
#include "prefetch.c"

/* As gw_gemm, to which it leaves many rows and small matrices. */
GW_API void gw_linear(gw_pool *pool, const float *a, int64_t a_stride, int64_t m,
                      const gw_packed *b, float *y, int64_t y_stride, gw_epilogue epilogue);

enum {
    GW_GEMV_ROWS = 4,
    GW_GEMV_WEIGHTS = 65536, /* fewer than this are likely to be in cache already */
    GW_GEMV_DEPTH = 1024     /* longer runs of additions lose accuracy */
};

typedef struct {
    const float *a;
    int64_t a_stride, m;
    const gw_packed *b;
    float *y;
    int64_t y_stride;
    gw_epilogue epilogue;
} gw_gemv_job;

#define GW_ACROSS_PANEL GW_UNROLL for (int j = 0; j < GW_PANEL_VECTORS; j++)
#define GW_EACH_GEMV_SUM GW_REPEAT(i, rows, GW_GEMV_ROWS) GW_ACROSS_PANEL

/* A constant number of rows times a whole panel, which is read once and in order. */
GW_INLINE void gw_gemv_panel(const gw_gemv_job *job, int64_t column, int rows) {
    const int64_t depth = job->b->k, a_stride = job->a_stride;
    const float *a = job->a, *b = job->b->data + column * depth;
    gw_vec total[GW_GEMV_ROWS][GW_PANEL_VECTORS], sum[GW_GEMV_ROWS][GW_PANEL_VECTORS];
    GW_EACH_GEMV_SUM total[i][j] = gw_splat(0);
    for (int64_t k = 0; k < depth;) {
        GW_EACH_GEMV_SUM sum[i][j] = gw_splat(0);
        for (int64_t end = gw_min(depth, k + GW_GEMV_DEPTH); k < end; k++, b += GW_PANEL)
            GW_ACROSS_PANEL {
                if (j * sizeof(gw_vec) % GW_CACHE_LINE == 0) gw_prefetch_ahead(b + j * GW_LANES);
                gw_vec weights = gw_load(b + j * GW_LANES);
                GW_REPEAT(i, rows, GW_GEMV_ROWS)
                    sum[i][j] = gw_multiply_add(sum[i][j], gw_splat(a[i * a_stride + k]), weights);
            }
        GW_EACH_GEMV_SUM total[i][j] += sum[i][j];
    }
    const gw_epilogue *e = &job->epilogue;
    GW_EACH_GEMV_SUM {
        int64_t first = column + j * GW_LANES;
        if (e->bias) total[i][j] += gw_load(e->bias + first);
        gw_epilogue_store(total[i][j], e->residual, gw_epilogue_clamp(e), job->y,
                          i * job->y_stride + first, GW_LANES);
    }
}

static void gw_gemv_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_gemv_job *job = context;
    (void)thread;
    for (int64_t column = begin * GW_PANEL; column < end * GW_PANEL; column += GW_PANEL) {
        switch (job->m) {
        case 1: gw_gemv_panel(job, column, 1); break;
        case 2: gw_gemv_panel(job, column, 2); break;
        case 3: gw_gemv_panel(job, column, 3); break;
        default: gw_gemv_panel(job, column, 4); break;
        }
    }
    if (gw_epilogue_remains(&job->epilogue))
        gw_epilogue_finish(&job->epilogue, job->y + begin * GW_PANEL, job->y_stride, job->m,
                           (end - begin) * GW_PANEL);
}

GW_API void gw_linear(gw_pool *pool, const float *a, int64_t a_stride, int64_t m,
                      const gw_packed *b, float *y, int64_t y_stride, gw_epilogue epilogue) {
    gw_packed rest = *b;
    if (m > 0 && m <= GW_GEMV_ROWS && b->k * b->n >= GW_GEMV_WEIGHTS) {
        gw_gemv_job job = {a, a_stride, m, b, y, y_stride, epilogue};
        int64_t panels = b->n / GW_PANEL, done = panels * GW_PANEL;
        gw_parallel(pool, panels, gw_product_cycles(m, b->k, GW_PANEL), gw_gemv_task, &job);
        if (done == b->n) return;
        /* A last panel that is narrower is a packed matrix in its own right. */
        rest.data += done * b->k;
        rest.n -= done;
        y += done;
        if (epilogue.bias) epilogue.bias += done;
        if (epilogue.residual) epilogue.residual += done;
    }
    gw_gemm(pool, a, a_stride, m, &rest, y, y_stride, epilogue);
}

#endif
