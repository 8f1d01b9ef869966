/* Products of 8-bit matrices with zero points, exact in 32 bits: nothing saturates. */
#ifndef GW_QGEMM_C
#define GW_QGEMM_C
#include "pool.c"
#include "vector.c"

/* A matrix of int8_t or uint8_t, with its zero points in the same type. */
typedef struct {
    const void *data;
    bool is_signed;
    int64_t row_stride, column_stride;
    const void *zero_point;    /* optional; by row on the left side, by column on the right */
    int64_t zero_point_stride; /* zero when one serves the whole matrix */
} gw_qmatrix;

typedef struct {
    int16_t *data;
    int64_t k, n;
} gw_qpacked;

GW_API bool gw_qpack(gw_qpacked *packed, gw_qmatrix b, int64_t k, int64_t n);
GW_API void gw_qpacked_free(gw_qpacked *packed);

/* Dense y[m, n] = (a[m, k] - its zero point) (b - its zero point) */
GW_API void gw_qgemm(gw_pool *pool, gw_qmatrix a, int64_t m, const gw_qpacked *b, int32_t *y);

/* Both sides are widened to 16 bits with their zero points taken off. A lane holds two neighbours
 * along k, and one instruction multiplies such pairs and adds the two products. */
#if GW_LANES == 16 && defined(__AVX512VNNI__)
#include <immintrin.h>
GW_INLINE gw_uvec gw_add_pairs(gw_uvec sum, gw_uvec a, gw_uvec b) {
    return (gw_uvec)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}
#elif GW_LANES == 16 && defined(__AVX512BW__)
#include <immintrin.h>
GW_INLINE gw_uvec gw_add_pairs(gw_uvec sum, gw_uvec a, gw_uvec b) {
    return sum + (gw_uvec)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}
#else
typedef int16_t gw_pairs __attribute__((vector_size(4 * GW_LANES)));
GW_INLINE gw_uvec gw_add_pairs(gw_uvec sum, gw_uvec a, gw_uvec b) {
#if GW_LANES == 8 && defined(__AVX2__)
    return sum + (gw_uvec)__builtin_ia32_pmaddwd256((gw_pairs)a, (gw_pairs)b);
#elif GW_LANES == 4 && defined(__SSE2__)
    return sum + (gw_uvec)__builtin_ia32_pmaddwd128((gw_pairs)a, (gw_pairs)b);
#else
    return sum + (gw_uvec)(((gw_ivec)a >> 16) * ((gw_ivec)b >> 16) +
                           ((gw_ivec)(a << 16) >> 16) * ((gw_ivec)(b << 16) >> 16));
#endif
}
#endif

enum { GW_QROWS = 4, GW_QVECTORS = 2, GW_QPANEL = GW_QVECTORS * GW_LANES, GW_QBLOCK_ROWS = 128 };

GW_INLINE int gw_qvalue(const void *data, bool is_signed, int64_t at) {
    return is_signed ? ((const int8_t *)data)[at] : ((const uint8_t *)data)[at];
}

GW_INLINE int gw_qzero(const gw_qmatrix *matrix, int64_t at) {
    if (!matrix->zero_point) return 0;
    return gw_qvalue(matrix->zero_point, matrix->is_signed, at * matrix->zero_point_stride);
}

/* The layout is [panel, k / 2, GW_QPANEL, 2], padded with zeros. */
GW_API bool gw_qpack(gw_qpacked *packed, gw_qmatrix b, int64_t k, int64_t n) {
    int64_t depth = gw_round_up(k, 2);
    int64_t bytes = depth * gw_round_up(n, GW_QPANEL) * (int64_t)sizeof(int16_t);
    *packed = (gw_qpacked){gw_alloc(bytes), k, n};
    if (!packed->data) return false;
    memset(packed->data, 0, (size_t)bytes);
    for (int64_t j = 0; j < n; j++) {
        int16_t *to = packed->data + (j - j % GW_QPANEL) * depth + j % GW_QPANEL * 2;
        int zero = gw_qzero(&b, j);
        for (int64_t i = 0; i < k; i++) {
            int value = gw_qvalue(b.data, b.is_signed, i * b.row_stride + j * b.column_stride);
            to[(i & ~1) * GW_QPANEL + (i & 1)] = (int16_t)(value - zero);
        }
    }
    return true;
}

GW_API void gw_qpacked_free(gw_qpacked *packed) {
    free(packed->data);
    packed->data = NULL;
}

static void gw_widen_row(const gw_qmatrix *a, int64_t row, int64_t k, int16_t *restrict to) {
    /* Flipping the top bit adds 128 to a signed byte. Runs of a fixed length get vectorised. */
    enum { RUN = 32 };
    const uint8_t *restrict from = (const uint8_t *)a->data + row * a->row_stride;
    uint8_t flip = a->is_signed ? 128 : 0;
    int16_t zero = (int16_t)(gw_qzero(a, row) + flip);
    int64_t i = 0;
    for (; a->column_stride == 1 && i + RUN <= k; i += RUN) {
        uint8_t run[RUN];
        memcpy(run, from + i, RUN);
        for (int j = 0; j < RUN; j++) to[i + j] = (int16_t)((run[j] ^ flip) - zero);
    }
    for (; i < k; i++) to[i] = (int16_t)((from[i * a->column_stride] ^ flip) - zero);
    if (k % 2) to[k] = 0;
}

/* A constant number of widened rows times one panel. */
GW_INLINE void gw_qtile(const int16_t *a, int rows, int64_t depth, const int16_t *b, int32_t *y,
                        int64_t y_stride, int64_t columns) {
#define GW_EACH_QSUM \
    GW_REPEAT(i, rows, GW_QROWS) GW_UNROLL for (int j = 0; j < GW_QVECTORS; j++)
    gw_uvec sum[GW_QROWS][GW_QVECTORS];
    GW_EACH_QSUM sum[i][j] = (gw_uvec){0};
    uintptr_t ahead = (uintptr_t)depth * GW_QPANEL * sizeof *b; /* to the next panel */
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth; k += 2, b += 2 * GW_QPANEL) {
        __builtin_prefetch((const void *)((uintptr_t)b + ahead), 0, 2);
        GW_EACH_QSUM {
            uint32_t pair;
            memcpy(&pair, a + i * depth + k, sizeof pair);
            sum[i][j] = gw_add_pairs(sum[i][j], (gw_uvec){0} + pair,
                                     (gw_uvec)gw_load((const float *)b + j * GW_LANES));
        }
    }
    GW_EACH_QSUM if (j * GW_LANES < columns)
        gw_store_part((float *)y + i * y_stride + j * GW_LANES, (gw_vec)sum[i][j],
                      columns - j * GW_LANES);
}

typedef struct {
    gw_pool *pool;
    gw_qmatrix a;
    int64_t m;
    const gw_qpacked *b;
    int32_t *y;
} gw_qgemm_job;

/* An item is one panel of a block of rows. */
static void gw_qgemm_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_qgemm_job *job = context;
    int64_t n = job->b->n, depth = gw_round_up(job->b->k, 2), panels = gw_ceil_div(n, GW_QPANEL);
    int16_t *a = gw_thread_scratch(job->pool, thread, GW_QBLOCK_ROWS * depth * (int64_t)sizeof *a);
    if (!a) return;
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / panels * GW_QBLOCK_ROWS, column = item % panels * GW_QPANEL;
        int64_t rows = gw_min(GW_QBLOCK_ROWS, job->m - row), i = 0;
        if (item == begin || column == 0)
            for (int64_t r = 0; r < rows; r++)
                gw_widen_row(&job->a, row + r, job->b->k, a + r * depth);
        const int16_t *b = job->b->data + column * depth;
        int32_t *y = job->y + row * n + column;
        for (; i + GW_QROWS <= rows; i += GW_QROWS)
            gw_qtile(a + i * depth, GW_QROWS, depth, b, y + i * n, n, n - column);
        for (; i < rows; i++) gw_qtile(a + i * depth, 1, depth, b, y + i * n, n, n - column);
    }
}

GW_API void gw_qgemm(gw_pool *pool, gw_qmatrix a, int64_t m, const gw_qpacked *b, int32_t *y) {
    gw_qgemm_job job = {pool, a, m, b, y};
    int64_t items = gw_ceil_div(m, GW_QBLOCK_ROWS) * gw_ceil_div(b->n, GW_QPANEL);
    double cycles = (gw_min(m, GW_QBLOCK_ROWS) + 2) * (b->k + 8) / 2.0;
    gw_parallel(pool, items, cycles, gw_qgemm_task, &job);
}

#endif
