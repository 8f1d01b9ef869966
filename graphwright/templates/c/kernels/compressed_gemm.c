/* Products of floats with a compressed matrix. */
#ifndef GW_COMPRESSED_GEMM_C
#define GW_COMPRESSED_GEMM_C
#include "digits.c"
#include "gemm.c"

/* Dense y[m, n] = epilogue(a[m, k] b), where rows of a are a_stride apart. */
GW_API void gw_compressed_gemm(gw_pool *pool, const float *a, int64_t a_stride, int64_t m,
                               const gw_compressed *b, float *y, gw_epilogue epilogue);

enum {
    /* Up to this many rows, codes become floats in registers, for a few rows at a time. */
    GW_DIRECT_ROWS = GW_LANES == 16 ? 12 : 4,
    GW_CODE_TILE_ROWS = GW_LANES == 16 ? 4 : GW_LANES == 8 ? 2 : 1,
    /* With more, about this many weights at a time are expanded into the second-level cache. */
    GW_EXPANDED_WEIGHTS = 98304,
    GW_EXPANDED_UNIT = GW_PANEL > (int)GW_STRIP ? GW_PANEL : (int)GW_STRIP
};

typedef struct {
    gw_pool *pool;
    const float *a;
    int64_t a_stride, m;
    const gw_compressed *b;
    float *y;
    gw_epilogue epilogue;
    int64_t row_blocks, column_blocks; /* of the output, where weights are expanded */
    const gw_digits *digits;           /* of the left side, where they are used */
} gw_compressed_job;

/* Call function(..., bits, has_zero_points) with those two as constants. */
#define GW_BY_FORMAT(b, function, ...)                                       \
    do {                                                                     \
        if ((b)->bits == 8 && (b)->has_zero_points) function(__VA_ARGS__, 8, true); \
        else if ((b)->bits == 8) function(__VA_ARGS__, 8, false);            \
        else if ((b)->has_zero_points) function(__VA_ARGS__, 4, true);       \
        else function(__VA_ARGS__, 4, false);                                \
    } while (0)

#define GW_EACH_CODE_SUM GW_REPEAT(i, rows, GW_CODE_TILE_ROWS) GW_ACROSS_STRIP
typedef gw_vec gw_code_sums[GW_CODE_TILE_ROWS][GW_STRIP_VECTORS];

/* One row of codes times a column of the left side. `zero_points` may be a constant NULL. */
GW_INLINE void gw_code_step(gw_code_sums sum, const float *a, int64_t a_stride, const uint8_t *group,
                            int row, const gw_vec *zero_points, int rows, int bits) {
    GW_ACROSS_STRIP {
        gw_vec steps = gw_codes(group, row, j, bits);
        if (zero_points) steps -= zero_points[j];
        GW_REPEAT(i, rows, GW_CODE_TILE_ROWS)
            sum[i][j] = gw_pin(sum[i][j] + gw_splat(a[i * a_stride]) * steps);
    }
}

GW_INLINE void gw_store_strip(const gw_compressed_job *job, int64_t row, int64_t column,
                              const gw_vec total[GW_STRIP_VECTORS]) {
    const gw_epilogue *e = &job->epilogue;
    GW_ACROSS_STRIP {
        int64_t first = column + j * GW_LANES, count = job->b->n - first;
        if (count <= 0) continue;
        gw_vec y = e->bias ? total[j] + gw_load_part(e->bias + first, count) : total[j];
        gw_epilogue_store(y, e->residual, gw_epilogue_clamp(e), job->y, row * job->b->n + first, count);
    }
}

/* A constant number of rows times one strip. Each block is summed first, and then scaled. */
GW_INLINE void gw_code_tile(const gw_compressed_job *job, int64_t row, int64_t column, int rows,
                            int bits, bool has_zero_points) {
    const gw_compressed *b = job->b;
    const uint8_t *at = b->data + column / GW_STRIP * gw_strip_bytes(b);
    const int64_t a_stride = job->a_stride, step = gw_group_bytes(bits);
    /* A small tile keeps two sums of each output, or it would wait for the latency of FMA. */
    const int sets = rows * GW_STRIP_VECTORS <= 4 ? 2 : 1;
    gw_code_sums total, sum[2];
    GW_EACH_CODE_SUM total[i][j] = gw_splat(0);
    for (const float *a = job->a + row * a_stride, *last = a + b->k; a < last;) {
        const uint8_t *block = at;
        const float *end = a + gw_min(b->block, last - a);
        gw_vec loaded[GW_STRIP_VECTORS], *zero_points = has_zero_points ? loaded : NULL;
        if (has_zero_points) GW_ACROSS_STRIP loaded[j] = gw_block_zero_points(block, j);
        GW_REPEAT(set, sets, 2) GW_EACH_CODE_SUM sum[set][i][j] = gw_splat(0);
        GW_REPEAT(line, 2 + has_zero_points, 3) gw_prefetch_ahead(at + line * GW_CACHE_LINE);
        at += gw_block_head(has_zero_points);
        for (; end - a >= GW_GROUP; a += GW_GROUP, at += step) {
            GW_REPEAT(line, bits / 4, 2) gw_prefetch_ahead(at + line * GW_CACHE_LINE);
            GW_UNROLL for (int u = 0; u < GW_GROUP; u++)
                gw_code_step(sum[u % sets], a + u, a_stride, at, u, zero_points, rows, bits);
        }
        if (a < end) {
            GW_REPEAT(u, end - a, GW_GROUP - 1)
                gw_code_step(sum[0], a + u, a_stride, at, u, zero_points, rows, bits);
            a = end, at += step;
        }
        if (sets == 2) GW_EACH_CODE_SUM sum[0][i][j] += sum[1][i][j];
        GW_EACH_CODE_SUM total[i][j] += sum[0][i][j] * gw_block_scales(block, j);
    }
    GW_REPEAT(i, rows, GW_CODE_TILE_ROWS) gw_store_strip(job, row + i, column, total[i]);
}

/* As gw_code_tile, for one row and on its digits. False if those are too coarse for this strip. */
static bool gw_digit_tile(const gw_compressed_job *job, int64_t row, int64_t column) {
    const gw_compressed *b = job->b;
    const uint8_t *strip = b->data + column / GW_STRIP * gw_strip_bytes(b);
    gw_vec total[GW_STRIP_VECTORS];
    if (!gw_digits_times_strip(job->digits + row * (b->k / GW_RUN), b, strip, total)) return false;
    gw_store_strip(job, row, column, total);
    return true;
}

/* An item is a strip, which stays in cache while every row meets it. */
static void gw_direct_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_compressed_job *job = context;
    int64_t n = job->b->n, first = begin * GW_STRIP, last = gw_min(n, end * GW_STRIP);
    (void)thread;
    for (int64_t column = first; column < last; column += GW_STRIP) {
        int64_t i = 0;
        while (job->digits && i < job->m && gw_digit_tile(job, i, column)) i++;
        for (; GW_CODE_TILE_ROWS > 1 && job->m - i >= GW_CODE_TILE_ROWS; i += GW_CODE_TILE_ROWS)
            GW_BY_FORMAT(job->b, gw_code_tile, job, i, column, GW_CODE_TILE_ROWS);
        for (; GW_CODE_TILE_ROWS > 2 && job->m - i >= 2; i += 2)
            GW_BY_FORMAT(job->b, gw_code_tile, job, i, column, 2);
        for (; i < job->m; i++) GW_BY_FORMAT(job->b, gw_code_tile, job, i, column, 1);
    }
    if (gw_epilogue_remains(&job->epilogue))
        gw_epilogue_finish(&job->epilogue, job->y + first, n, job->m, last - first);
}

/* Write the strip at `at` into the panels of `to`, from `column` on. */
GW_INLINE void gw_expand_strip(gw_packed to, int64_t column, const uint8_t *at, int64_t block,
                               int bits, bool has_zero_points) {
    float *place[GW_STRIP_VECTORS];
    int64_t width[GW_STRIP_VECTORS];
    gw_vec unused;
    GW_ACROSS_STRIP {
        int64_t first = column + j * GW_LANES, panel = first - first % GW_PANEL;
        place[j] = first < to.n ? to.data + panel * to.k + first % GW_PANEL : (float *)&unused;
        width[j] = first < to.n ? gw_panel_width(panel, to.n) : 0;
    }
    for (int64_t i = 0; i < to.k;) {
        gw_vec scales[GW_STRIP_VECTORS], zero_points[GW_STRIP_VECTORS];
        GW_ACROSS_STRIP {
            scales[j] = gw_block_scales(at, j);
            zero_points[j] = has_zero_points ? gw_block_zero_points(at, j) : gw_splat(0);
        }
        GW_REPEAT(line, 2 + has_zero_points, 3) gw_prefetch_ahead(at + line * GW_CACHE_LINE);
        at += gw_block_head(has_zero_points);
        for (int64_t last = gw_min(i + block, to.k); i < last; at += gw_group_bytes(bits)) {
            int64_t rows = gw_min(GW_GROUP, last - i);
            GW_REPEAT(line, bits / 4, 2) gw_prefetch_ahead(at + line * GW_CACHE_LINE);
            GW_REPEAT(row, rows, GW_GROUP) GW_ACROSS_STRIP {
                gw_store(place[j], (gw_codes(at, row, j, bits) - zero_points[j]) * scales[j]);
                place[j] += width[j];
            }
            i += rows;
        }
    }
}

/* An item is a block of the output, whose weights are expanded for the float kernel. */
static void gw_expanding_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_compressed_job *job = context;
    const gw_compressed *b = job->b;
    for (int64_t item = begin; item < end; item++) {
        int64_t i = item / job->column_blocks, j = item % job->column_blocks;
        int64_t row = gw_cut(job->m, GW_TILE_ROWS, job->row_blocks, i);
        int64_t rows = gw_cut(job->m, GW_TILE_ROWS, job->row_blocks, i + 1) - row;
        int64_t column = gw_cut(b->n, GW_EXPANDED_UNIT, job->column_blocks, j);
        int64_t columns = gw_cut(b->n, GW_EXPANDED_UNIT, job->column_blocks, j + 1) - column;
        int64_t bytes = gw_packed_floats(b->k, columns) * (int64_t)sizeof(float);
        gw_packed floats = {.data = gw_thread_scratch(job->pool, thread, bytes), .k = b->k, .n = columns};
        if (!floats.data) return;
        const uint8_t *strip = b->data + column / GW_STRIP * gw_strip_bytes(b);
        for (int64_t done = 0; done < columns; done += GW_STRIP, strip += gw_strip_bytes(b))
            GW_BY_FORMAT(b, gw_expand_strip, floats, done, strip, b->block);

        int64_t corner = row * b->n + column;
        gw_gemm_job product = gw_matrix_product(job->a + row * job->a_stride, job->a_stride, rows,
                                                floats, job->y + corner, b->n);
        product.epilogue = job->epilogue;
        if (product.epilogue.bias) product.epilogue.bias += column;
        if (product.epilogue.residual) product.epilogue.residual += corner;
        gw_run_product_here(&product);
    }
}

GW_API void gw_compressed_gemm(gw_pool *pool, const float *a, int64_t a_stride, int64_t m,
                               const gw_compressed *b, float *y, gw_epilogue epilogue) {
    gw_compressed_job job = {pool, a, a_stride, m, b, y, epilogue, 0, 0, NULL};
    if (m == 0) return;
    if (m <= GW_DIRECT_ROWS) {
        if (gw_suits_digits(b) && !(job.digits = gw_digits_of(pool, a, a_stride, m, b->k))) return;
        double cycles = gw_product_cycles(m, b->k, GW_STRIP);
        gw_parallel(pool, gw_ceil_div(b->n, GW_STRIP), cycles, gw_direct_task, &job);
        return;
    }
    /* Each block of rows expands the weights again, so threads share out the columns if they can.
     * Few rows gain nothing from a wide block, and a narrow one stays in a nearer cache. */
    int64_t units = gw_ceil_div(b->n, GW_EXPANDED_UNIT), threads = pool->threads;
    int64_t together = m <= 48 ? 1 : gw_max(1, GW_EXPANDED_WEIGHTS / GW_EXPANDED_UNIT / b->k);
    job.column_blocks = gw_min(units, gw_round_up(gw_ceil_div(units, together), threads));
    job.row_blocks = gw_ceil_div(m, 480);
    if (job.column_blocks < 4 * threads && job.column_blocks % threads)
        job.row_blocks = gw_min(gw_round_up(job.row_blocks, threads), gw_ceil_div(m, GW_TILE_ROWS));
    int64_t blocks = job.row_blocks * job.column_blocks;
    gw_parallel(pool, blocks, gw_product_cycles(m, b->k, b->n) / (double)blocks, gw_expanding_task, &job);
}

#endif
