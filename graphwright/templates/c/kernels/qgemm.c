/* Products of 8-bit matrices with zero points, exact in 32 bits: nothing saturates. */
#ifndef GW_QGEMM_C
#define GW_QGEMM_C
#include "epilogue.c"
#include "pool.c"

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

/* Dense y[m, n] = epilogue(that product * scale), with a scale for each column. */
GW_API void gw_qgemm_scaled(gw_pool *pool, gw_qmatrix a, int64_t m, const gw_qpacked *b,
                            const float *scale, float *y, gw_epilogue epilogue);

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

enum {
    GW_QROWS = 6, /* with the next, the size of the register tile */
    GW_QVECTORS = 2,
    GW_QPANEL = GW_QVECTORS * GW_LANES,
    GW_QSTORED_ROWS = 2 * GW_QROWS, /* whose sums go through the epilogue together */
    GW_QBLOCK_ITEMS = 110000        /* of the left side, widened at a time */
};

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

typedef struct {
    gw_pool *pool;
    gw_qmatrix a;
    int64_t m;
    const gw_qpacked *b;
    const float *scale; /* without it, y receives the bits of the integer sums */
    float *y;
    gw_epilogue epilogue;
    int64_t block_rows;
    int64_t *widened; /* for each thread, the first of the rows that its scratch holds */
} gw_qgemm_job;

/* A constant number of widened rows times one panel. */
GW_INLINE void gw_qtile(const int16_t *a, int rows, int64_t depth, const int16_t *b,
                        gw_uvec (*sums)[GW_QVECTORS]) {
#define GW_EACH_QVECTOR GW_UNROLL for (int j = 0; j < GW_QVECTORS; j++)
    gw_uvec sum[GW_QROWS][GW_QVECTORS], right[GW_QVECTORS];
    GW_REPEAT(i, rows, GW_QROWS) GW_EACH_QVECTOR sum[i][j] = (gw_uvec){0};
    uintptr_t ahead = (uintptr_t)depth * GW_QPANEL * sizeof *b; /* to the next panel */
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth; k += 2, b += 2 * GW_QPANEL) {
        __builtin_prefetch((const void *)((uintptr_t)b + ahead), 0, 2);
        GW_EACH_QVECTOR right[j] = (gw_uvec)gw_pin(gw_load((const float *)b + j * GW_LANES));
        GW_REPEAT(i, rows, GW_QROWS) {
            uint32_t pair;
            memcpy(&pair, a + i * depth + k, sizeof pair);
            GW_EACH_QVECTOR {
                sum[i][j] = gw_add_pairs(sum[i][j], (gw_uvec){0} + pair, right[j]);
                GW_PIN(sum[i][j]);
            }
        }
    }
    GW_REPEAT(i, rows, GW_QROWS) GW_EACH_QVECTOR sums[i][j] = sum[i][j];
}

/* Out of line, so that the tile has every register to itself. */
static __attribute__((noinline)) void gw_qpanel(const int16_t *a, int64_t rows, int64_t depth,
                                                const int16_t *b, gw_uvec (*sums)[GW_QVECTORS]) {
    int64_t i = 0;
    for (; i + GW_QROWS <= rows; i += GW_QROWS)
        gw_qtile(a + i * depth, GW_QROWS, depth, b, sums + i);
    for (; i + 2 <= rows; i += 2) gw_qtile(a + i * depth, 2, depth, b, sums + i);
    if (i < rows) gw_qtile(a + i * depth, 1, depth, b, sums + i);
}

/* Turn the sums of one panel, whose corner is at (row, column), into the bits of floats. */
static void gw_qscale(const gw_qgemm_job *job, gw_uvec (*sums)[GW_QVECTORS], int64_t row,
                      int64_t rows, int64_t column) {
    const gw_epilogue e = job->epilogue;
    gw_clamp clamp = gw_epilogue_clamp(&e);
    int64_t n = job->b->n;
    for (int64_t j = 0; j < GW_QVECTORS && column < n; j++, column += GW_LANES) {
        gw_vec scale = gw_load_part(job->scale + column, n - column);
        gw_vec bias = e.bias ? gw_load_part(e.bias + column, n - column) : gw_splat(-0.0f);
        for (int64_t i = 0; i < rows; i++) {
            gw_vec sum = __builtin_convertvector((gw_ivec)sums[i][j], gw_vec) * scale + bias;
            if (e.residual) sum += gw_load_part(e.residual + (row + i) * n + column, n - column);
            sums[i][j] = (gw_uvec)(clamp.active ? gw_vclip(sum, clamp.low, clamp.high) : sum);
        }
    }
    gw_activate(&e, (float *)sums, rows * GW_QPANEL);
}

/* A few widened rows times one panel, through the epilogue and into y at (row, column). */
static void gw_qblock(const gw_qgemm_job *job, const int16_t *a, int64_t row, int64_t rows,
                      int64_t column) {
    int64_t n = job->b->n, depth = gw_round_up(job->b->k, 2);
    int64_t columns = gw_min(GW_QPANEL, n - column);
    float *y = job->y + row * n + column;
    for (int64_t i = 0; i < rows; i++) __builtin_prefetch(y + i * n, 1, 2);
    gw_uvec sums[GW_QSTORED_ROWS][GW_QVECTORS];
    gw_qpanel(a, rows, depth, job->b->data + column * depth, sums);
    if (job->scale) gw_qscale(job, sums, row, rows, column);
    for (int64_t i = 0; i < rows; i++) {
        GW_EACH_QVECTOR if (j * GW_LANES < columns)
            gw_store_part(y + i * n + j * GW_LANES, (gw_vec)sums[i][j], columns - j * GW_LANES);
    }
}

/* An item is one panel of a block of rows. */
static void gw_qgemm_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_qgemm_job *job = context;
    int64_t depth = gw_round_up(job->b->k, 2), panels = gw_ceil_div(job->b->n, GW_QPANEL);
    int16_t *a = gw_thread_scratch(job->pool, thread, job->block_rows * depth * (int64_t)sizeof *a);
    if (!a) return;
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / panels * job->block_rows, column = item % panels * GW_QPANEL;
        int64_t rows = gw_min(job->block_rows, job->m - row);
        if (job->widened[thread] != row) {
            for (int64_t i = 0; i < rows; i++)
                gw_widen_row(&job->a, row + i, job->b->k, a + i * depth);
            job->widened[thread] = row;
        }
        for (int64_t i = 0; i < rows; i += GW_QSTORED_ROWS)
            gw_qblock(job, a + i * depth, row + i, gw_min(GW_QSTORED_ROWS, rows - i), column);
    }
}

GW_API void gw_qgemm_scaled(gw_pool *pool, gw_qmatrix a, int64_t m, const gw_qpacked *b,
                            const float *scale, float *y, gw_epilogue epilogue) {
    int64_t *widened = gw_shared_scratch(pool, pool->threads * (int64_t)sizeof *widened);
    if (!widened || !m) return;
    for (int i = 0; i < pool->threads; i++) widened[i] = -1;
    /* Blocks are of even size, and small enough to stay in the second-level cache. */
    int64_t blocks = gw_ceil_div(m, gw_max(GW_QBLOCK_ITEMS / (b->k + 8), 4 * GW_QROWS));
    int64_t rows = gw_min(m, gw_round_up(gw_ceil_div(m, blocks), GW_QROWS));
    gw_qgemm_job job = {pool, a, m, b, scale, y, epilogue, rows, widened};
    int64_t items = gw_ceil_div(m, rows) * gw_ceil_div(b->n, GW_QPANEL);
    gw_parallel(pool, items, (rows + 2) * (b->k + 8) / 2.0, gw_qgemm_task, &job);
}

GW_API void gw_qgemm(gw_pool *pool, gw_qmatrix a, int64_t m, const gw_qpacked *b, int32_t *y) {
    gw_qgemm_scaled(pool, a, m, b, NULL, (float *)y, (gw_epilogue){0});
}

#endif
