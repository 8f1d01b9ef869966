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
 * A thread takes a block of rows at a time. It finds where each starts with a function that knows
 * how they lie: in a matrix, or under the window of a convolution. That may first copy them to
 * `room`, as gw_qleft. */
typedef struct gw_qgemm_job gw_qgemm_job;
typedef void gw_qlocate(const gw_qgemm_job *job, int64_t group, int64_t row, int64_t rows,
                        const gw_qleft **starts, gw_qleft *room);

struct gw_qgemm_job {
    gw_qmatrix a;
    int64_t m;
    const gw_qpacked *b;
    gw_qoutput out;
    const int64_t *offsets; /* of each run of a row from its start */
    gw_qlocate *locate;
    const void *context; /* for `locate` */
    int64_t row_room;    /* the items of `room` for each row */

    /* The rest is filled in by gw_run_qproduct. */
    gw_pool *pool;
    int64_t block_rows, scratch_bytes;
};

enum {
    GW_QSTRIP_ROWS = 4 * GW_QROWS,    /* whose sums in a whole panel are stored together */
    GW_QSMALL_BLOCK = 16000,          /* bytes of rows that stay in the first-level cache */
    GW_QLARGE_BLOCK = 300000,         /* the same for the second level */
    GW_QCACHED_WEIGHTS = 150000       /* so few bytes may be read again for each small block */
};

GW_INLINE void gw_qcopy_vector(gw_qleft *to, const uint8_t *from, uint8_t shift) {
    gw_uvec items = gw_qload_left(from, shift);
    memcpy(to, &items, sizeof items);
}

/* Copy `count` activations. The last vector may overlap the one before it. */
GW_INLINE void gw_qcopy(gw_qleft *to, const uint8_t *from, int64_t count, uint8_t shift) {
    if (count < GW_QITEMS) {
        for (int64_t i = 0; i < count; i++) to[i] = (gw_qleft)(from[i] ^ shift);
        return;
    }
    for (int64_t i = 0; i < count - GW_QITEMS; i += GW_QITEMS) gw_qcopy_vector(to + i, from + i, shift);
    gw_qcopy_vector(to + count - GW_QITEMS, from + count - GW_QITEMS, shift);
}

/* Whether the tiles can read `a` where it lies: it holds gw_qleft, in runs of whole steps. */
GW_INLINE bool gw_is_qleft(const gw_qmatrix *a, const gw_qpacked *b) {
    return sizeof(gw_qleft) == 1 && !gw_qshift(a->is_signed) && b->k && b->k == b->depth;
}

/* The groups of a row lie side by side. */
static void gw_locate_matrix(const gw_qgemm_job *job, int64_t group, int64_t row, int64_t rows,
                             const gw_qleft **starts, gw_qleft *room) {
    const gw_qmatrix a = job->a;
    int64_t k = job->b->k, stride = job->row_room;
    uint8_t shift = (uint8_t)gw_qshift(a.is_signed);
    const uint8_t *from = k ? (const uint8_t *)a.data + row * a.row_stride + group * k : NULL;
    if (k && !stride) {
        for (int64_t i = 0; i < rows; i++) starts[i] = (const gw_qleft *)(from + i * a.row_stride);
        return;
    }
    /* Dense rows are copied as one. What a last step reads of the next row meets zeros. */
    bool dense = a.column_stride == 1 && a.row_stride == k;
    for (int64_t i = 0; i < rows; i++) starts[i] = room + i * (dense ? k : stride);
    if (dense || !k) gw_qcopy(room, from, rows * k, shift);
    else for (int64_t i = 0; i < rows; i++, room += stride) {
        const uint8_t *items = from + i * a.row_stride;
        if (a.column_stride == 1) gw_qcopy(room, items, k, shift);
        else for (int64_t j = 0; j < k; j++) room[j] = (gw_qleft)(items[j * a.column_stride] ^ shift);
    }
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

/* A block of rows with each one's sum and zero point where those count. */
typedef struct {
    const gw_qleft **starts;
    uint32_t *totals, *zero_points;
    int64_t group, first, count;
} gw_qrows;

GW_INLINE gw_qstrip gw_qstrip_of(const gw_qgemm_job *job, const int8_t *weights, int64_t vectors,
                                 gw_uvec *sums) {
    const gw_qpacked *b = job->b;
    return (gw_qstrip){.offsets = job->offsets, .runs = b->runs, .run_items = b->depth / b->runs,
                       .b = weights, .b_stride = GW_LANES * b->depth, .vectors = vectors, .sums = sums,
                       .ahead = (uintptr_t)(weights + vectors * GW_LANES * b->depth)};
}

static void gw_qfill_rows(const gw_qgemm_job *job, const gw_qrows *rows, gw_qleft *room) {
    job->locate(job, rows->group, rows->first, rows->count, rows->starts, room);
    for (int64_t i = 0; job->b->ones && i < rows->count; i += GW_QSTRIP_ROWS) {
        gw_uvec sums[GW_QSTRIP_ROWS];
        gw_qstrip strip = gw_qstrip_of(job, job->b->ones, 1, sums);
        int64_t count = gw_min(GW_QSTRIP_ROWS, rows->count - i);
        strip.a = rows->starts + i;
        gw_run_qstrip(&strip, count);
        for (int64_t j = 0; j < count; j++) rows->totals[i + j] = sums[j][0];
    }
    for (int64_t i = 0; job->a.zero_point_stride && i < rows->count; i++)
        rows->zero_points[i] = (uint32_t)(gw_qzero(&job->a, rows->first + i) - gw_qzero(&job->a, 0));
}

/* A block of rows times the panel that starts at `column` of its group. */
static void gw_qpanel(const gw_qgemm_job *job, const gw_qrows *rows, int64_t column) {
    const gw_qpacked *b = job->b;
    int64_t at = rows->group * b->width + column, columns = gw_min(GW_QPANEL, b->n - column);
    gw_uvec sums[GW_QSTRIP_ROWS * GW_QPANEL_VECTORS];
    gw_qstrip strip = gw_qstrip_of(job, b->data + at * b->depth, gw_ceil_div(columns, GW_LANES), sums);
    if (b->width * b->depth > GW_QSMALL_BLOCK) {
        int64_t tiles = gw_ceil_div(rows->count, GW_QROWS);
        strip.ahead_step = (uintptr_t)gw_ceil_div(GW_QITEMS * GW_QVECTORS, tiles);
    }
    gw_qblock block = {sums, 0, columns, 0, rows->group * b->n + column, b->groups * b->n,
                       b->totals + at, gw_qzero(&job->a, 0) + gw_qshift(job->a.is_signed)};
    int64_t most = GW_QSTRIP_ROWS * (strip.vectors == 1 ? 4 : strip.vectors == 2 ? 2 : 1);
    for (int64_t i = 0; i < rows->count; i += most) {
        block.row = rows->first + i;
        block.rows = gw_min(most, rows->count - i);
        strip.a = rows->starts + i;
        gw_run_qstrip(&strip, block.rows);
        if (b->zero_points) gw_qsubtract(&block, rows->totals + i, b->zero_points + at);
        if (job->a.zero_point_stride) gw_qsubtract(&block, rows->zero_points + i, block.totals);
        gw_qstore(&job->out, &block);
    }
}

/* A thread's scratch has the number of the block that it holds, its gw_qrows, and then the room. */
static int64_t *gw_qheld_block(const gw_qgemm_job *job, int thread) {
    return gw_thread_scratch(job->pool, thread, job->scratch_bytes);
}

static int64_t gw_qroom_offset(const gw_qgemm_job *job) {
    int64_t row_bytes = (int64_t)(sizeof(gw_qleft *) + 2 * sizeof(uint32_t));
    return gw_round_up((int64_t)sizeof(int64_t) + job->block_rows * row_bytes, GW_CACHE_LINE);
}

/* An item is one panel of one group of a block of rows. */
static void gw_qgemm_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_qgemm_job *job = context;
    int64_t panels = gw_ceil_div(job->b->n, GW_QPANEL), most = job->block_rows;
    int64_t *held = gw_qheld_block(job, thread);
    gw_qrows rows = {.starts = (const gw_qleft **)(held + 1)};
    rows.totals = (uint32_t *)(rows.starts + most);
    rows.zero_points = rows.totals + most;
    gw_qleft *room = (gw_qleft *)((char *)held + gw_qroom_offset(job));
    for (int64_t item = begin, block = begin / panels; item < end; block++) {
        rows.group = block % job->b->groups;
        rows.first = block / job->b->groups * most;
        rows.count = gw_min(most, job->m - rows.first);
        if (*held != block) gw_qfill_rows(job, &rows, room);
        *held = block;
        for (; item < gw_min(end, (block + 1) * panels); item++)
            gw_qpanel(job, &rows, (item - block * panels) * GW_QPANEL);
    }
}

GW_API void gw_run_qproduct(gw_pool *pool, gw_qgemm_job *job) {
    const gw_qpacked *b = job->b;
    job->pool = pool;
    if (!job->m) return;
    /* Blocks are of even size, and small where the weights are few. */
    bool cached = b->width * b->depth <= GW_QCACHED_WEIGHTS;
    int64_t row_bytes = b->depth * (int64_t)sizeof(gw_qleft) + GW_CACHE_LINE;
    int64_t most = (cached ? GW_QSMALL_BLOCK : GW_QLARGE_BLOCK) / row_bytes;
    int64_t blocks = gw_ceil_div(job->m, gw_max(most, GW_QSTRIP_ROWS));
    job->block_rows = gw_round_up(gw_ceil_div(job->m, blocks), GW_QSTRIP_ROWS);
    int64_t room = job->block_rows * job->row_room;
    job->scratch_bytes = gw_qroom_offset(job) + room * (int64_t)sizeof(gw_qleft);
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
    gw_qgemm_job job = {.a = a, .m = m, .b = b, .out = out, .offsets = &(int64_t){0},
                        .locate = gw_locate_matrix};
    if (!gw_is_qleft(&a, b) || a.column_stride != 1) job.row_room = b->depth;
    gw_run_qproduct(pool, &job);
}

#endif
