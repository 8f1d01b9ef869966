/* Products of 8-bit matrices with zero points, exact in 32 bits: nothing saturates. */
#ifndef GW_QGEMM_C
#define GW_QGEMM_C
#include "pool.c"
#include "qstore.c"
#include "qtile.c"

/* out[m, n] comes from the sums (a[m, k] - its zero point) (b - its zero point). */
GW_API void gw_qgemm(gw_pool *pool, gw_qmatrix a, int64_t m, const gw_qpacked *b, gw_qoutput out);

/* The tiles multiply the bytes as they are, and the zero points are taken off the sums:
 *     sum (a - za)(b - zb) = sum a b - za sum (b - zb) - zb sum a
 * A thread first copies a block of rows to its scratch, as gw_qleft, with a function that knows
 * where they lie: in a matrix, or under the window of a convolution. */
typedef struct gw_qgemm_job gw_qgemm_job;
typedef void gw_qgather(const gw_qgemm_job *job, int64_t group, int64_t row, int64_t rows,
                        gw_qleft *to, void *spare);

struct gw_qgemm_job {
    gw_qmatrix a;
    int64_t m;
    const gw_qpacked *b;
    gw_qoutput out;
    gw_qgather *gather;
    const void *context; /* for `gather`, which also gets `spare_bytes` of scratch */
    int64_t spare_bytes;

    /* The rest is filled in by gw_run_qproduct. */
    gw_pool *pool;
    int64_t block_rows, stride;   /* the stride is that of the copied rows */
    int64_t items, scratch_bytes; /* the room for those rows, and for everything */
};

enum {
    GW_QSTRIP_ROWS = 4 * GW_QROWS,    /* the most whose sums are stored together */
    GW_QSMALL_BLOCK = 16000,          /* bytes of rows that stay in the first-level cache */
    GW_QLARGE_BLOCK = 300000,         /* the same for the second level */
    GW_QCACHED_WEIGHTS = 150000       /* so few bytes may be read again for each small block */
};

GW_INLINE void gw_qcopy_vector(gw_qleft *to, const uint8_t *from, uint8_t shift) {
    gw_uvec items = gw_qload_left(from, shift);
    memcpy(to, &items, sizeof items);
}

/* Copy `count` activations. Where the source, which stops at `end`, allows it, this moves whole
 * vectors, so it may write up to GW_QITEMS too many. */
GW_INLINE void gw_qcopy(gw_qleft *to, const uint8_t *from, int64_t count, const uint8_t *end,
                        uint8_t shift) {
    int64_t i = 0, whole = gw_min(count, end - from - GW_QITEMS + 1);
    for (; i < whole; i += GW_QITEMS) gw_qcopy_vector(to + i, from + i, shift);
    for (; i < count; i++) to[i] = (gw_qleft)(from[i] ^ shift);
}

/* The groups of a row lie side by side. */
static void gw_gather_matrix(const gw_qgemm_job *job, int64_t group, int64_t row, int64_t rows,
                             gw_qleft *to, void *spare) {
    const gw_qmatrix a = job->a;
    int64_t k = job->b->k, stride = job->stride;
    uint8_t shift = (uint8_t)gw_qshift(a.is_signed);
    (void)spare;
    if (!k) return;
    const uint8_t *end = (const uint8_t *)a.data + (job->m - 1) * a.row_stride + (group + 1) * k;
    if (a.column_stride == 1 && a.row_stride == stride) {
        const uint8_t *from = (const uint8_t *)a.data + row * stride + group * k;
        gw_qcopy(to, from, (rows - 1) * stride + k, end, shift);
        return;
    }
    for (int64_t i = 0; i < rows; i++, to += stride) {
        const uint8_t *from = (const uint8_t *)a.data + (row + i) * a.row_stride + group * k;
        if (a.column_stride == 1) gw_qcopy(to, from, k, end, shift);
        else for (int64_t j = 0; j < k; j++) to[j] = (gw_qleft)(from[j * a.column_stride] ^ shift);
    }
}

static uint32_t gw_qrow_total(const gw_qleft *row, int64_t k) {
    gw_uvec sum = {0}, items, ones = sum + (GW_QSTEP == 4 ? 0x01010101u : 0x00010001u);
    uint32_t total = 0;
    int64_t i = 0;
    for (; i + GW_QITEMS <= k; i += GW_QITEMS) {
        memcpy(&items, row + i, sizeof items);
        sum = gw_qdot(sum, items, ones);
    }
    for (; i < k; i++) total += (uint32_t)row[i];
    for (int lane = 0; lane < GW_LANES; lane++) total += sum[lane];
    return total;
}

/* sums[i, j] -= by_row[i] * by_column[j] */
static void gw_qsubtract(const gw_qblock *block, const uint32_t *by_row,
                         const uint32_t *by_column) {
    int64_t vectors = gw_ceil_div(block->columns, GW_LANES), rows = block->rows;
    for (int64_t j = 0; j < vectors; j++) {
        gw_uvec factor = gw_qload_sums(by_column + j * GW_LANES, GW_LANES), *sums = block->sums + j;
        for (int64_t i = 0; i < rows; i++) sums[i * vectors] -= factor * by_row[i];
    }
}

/* A block of rows in a thread's scratch, with each one's sum and zero point where those count. */
typedef struct {
    gw_qleft *items;
    uint32_t *totals, *zero_points;
    int64_t group, first, count;
} gw_qrows;

static void gw_qfill_rows(const gw_qgemm_job *job, const gw_qrows *rows, void *spare) {
    job->gather(job, rows->group, rows->first, rows->count, rows->items, spare);
    for (int64_t i = 0; job->b->zero_points && i < rows->count; i++)
        rows->totals[i] = gw_qrow_total(rows->items + i * job->stride, job->b->k);
    for (int64_t i = 0; job->a.zero_point_stride && i < rows->count; i++)
        rows->zero_points[i] = (uint32_t)(gw_qzero(&job->a, rows->first + i) - gw_qzero(&job->a, 0));
}

/* A block of rows times the panel that starts at `column` of its group. */
static void gw_qpanel(const gw_qgemm_job *job, const gw_qrows *rows, int64_t column) {
    const gw_qpacked *b = job->b;
    int64_t at = rows->group * b->width + column, columns = gw_min(GW_QPANEL, b->n - column);
    gw_uvec sums[GW_QSTRIP_ROWS * GW_QPANEL_VECTORS];
    gw_qstrip strip = {.a_stride = job->stride, .k = b->k, .b = b->data + at * b->depth,
                       .b_stride = GW_LANES * b->depth, .vectors = gw_ceil_div(columns, GW_LANES),
                       .sums = sums};
    strip.ahead = (uintptr_t)(strip.b + strip.vectors * strip.b_stride);
    if (b->width * b->depth > GW_QSMALL_BLOCK) {
        int64_t tiles = gw_ceil_div(rows->count, GW_QROWS);
        strip.ahead_step = (uintptr_t)gw_ceil_div(GW_QITEMS * GW_QVECTORS, tiles);
    }
    gw_qblock block = {sums, 0, columns, 0, rows->group * b->n + column, b->groups * b->n,
                       b->totals + at, gw_qzero(&job->a, 0) + gw_qshift(job->a.is_signed)};
    for (int64_t i = 0; i < rows->count; i += GW_QSTRIP_ROWS) {
        block.row = rows->first + i;
        block.rows = gw_min(GW_QSTRIP_ROWS, rows->count - i);
        strip.a = rows->items + i * job->stride;
        gw_run_qstrip(&strip, block.rows);
        if (b->zero_points) gw_qsubtract(&block, rows->totals + i, b->zero_points + at);
        if (job->a.zero_point_stride) gw_qsubtract(&block, rows->zero_points + i, block.totals);
        gw_qstore(&job->out, &block);
    }
}

/* A thread's scratch starts with the number of the block that it holds. */
static int64_t *gw_qheld_block(const gw_qgemm_job *job, int thread) {
    return gw_thread_scratch(job->pool, thread, job->scratch_bytes);
}

/* An item is one panel of one group of a block of rows. */
static void gw_qgemm_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_qgemm_job *job = context;
    int64_t panels = gw_ceil_div(job->b->n, GW_QPANEL), most = job->block_rows;
    int64_t *held = gw_qheld_block(job, thread);
    gw_qrows rows = {.items = (gw_qleft *)((char *)held + GW_CACHE_LINE)};
    rows.totals = (uint32_t *)(rows.items + job->items);
    rows.zero_points = rows.totals + most;
    for (int64_t item = begin, block = begin / panels; item < end; block++) {
        rows.group = block % job->b->groups;
        rows.first = block / job->b->groups * most;
        rows.count = gw_min(most, job->m - rows.first);
        if (*held != block) gw_qfill_rows(job, &rows, rows.zero_points + most);
        *held = block;
        for (; item < gw_min(end, (block + 1) * panels); item++)
            gw_qpanel(job, &rows, (item - block * panels) * GW_QPANEL);
    }
}

GW_API void gw_run_qproduct(gw_pool *pool, gw_qgemm_job *job) {
    const gw_qpacked *b = job->b;
    job->pool = pool;
    if (!job->m) return;
    /* Rows a power of two apart would share few sets of the cache. */
    job->stride = b->depth + (b->depth % 256 ? 0 : GW_CACHE_LINE);
    /* Blocks are of even size, and small where the weights are few. */
    bool cached = b->width * b->depth <= GW_QCACHED_WEIGHTS;
    int64_t row_bytes = job->stride * (int64_t)sizeof(gw_qleft) + GW_CACHE_LINE;
    int64_t most = (cached ? GW_QSMALL_BLOCK : GW_QLARGE_BLOCK) / row_bytes;
    int64_t blocks = gw_ceil_div(job->m, gw_max(most, GW_QSTRIP_ROWS));
    job->block_rows = gw_round_up(gw_ceil_div(job->m, blocks), GW_QSTRIP_ROWS);
    job->items = gw_round_up(job->block_rows * job->stride + GW_QITEMS, GW_CACHE_LINE);
    job->scratch_bytes = GW_CACHE_LINE + job->items * (int64_t)sizeof(gw_qleft) +
                         2 * job->block_rows * (int64_t)sizeof(uint32_t) + job->spare_bytes;
    for (int thread = 0; thread < pool->threads; thread++) {
        int64_t *held = gw_qheld_block(job, thread);
        if (!held) return;
        *held = -1;
    }
    int64_t items = gw_ceil_div(job->m, job->block_rows) * b->groups * gw_ceil_div(b->n, GW_QPANEL);
    double cycles = (double)(gw_min(job->m, job->block_rows) + 2) *
                    (16 + (double)b->k / (GW_QSTEP / 2));
    gw_parallel(pool, items, cycles, gw_qgemm_task, job);
}

GW_API void gw_qgemm(gw_pool *pool, gw_qmatrix a, int64_t m, const gw_qpacked *b, gw_qoutput out) {
    gw_qgemm_job job = {.a = a, .m = m, .b = b, .out = out, .gather = gw_gather_matrix};
    gw_run_qproduct(pool, &job);
}

#endif
