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

/* The points of a grid in row-major order, as offsets: the sum of coordinate times stride. */
enum { GW_GRID_AXES = 4 };
typedef struct {
    int64_t size[GW_GRID_AXES], stride[GW_GRID_AXES];
} gw_grid;

GW_INLINE gw_grid gw_line(int64_t size, int64_t stride) {
    return (gw_grid){{1, 1, 1, size}, {0, 0, 0, stride}};
}

GW_INLINE int64_t gw_grid_points(const gw_grid *grid) {
    return grid->size[0] * grid->size[1] * grid->size[2] * grid->size[3];
}

static void gw_grid_offsets(const gw_grid *grid, int64_t first, int64_t count, int64_t *offsets) {
    int64_t width = grid->size[GW_GRID_AXES - 1], step = grid->stride[GW_GRID_AXES - 1];
    for (int64_t done = 0; done < count;) {
        int64_t offset = 0, point = first + done;
        int64_t run = gw_min(count - done, width - point % width);
        for (int axis = GW_GRID_AXES - 1; axis >= 0 && point; axis--) {
            offset += point % grid->size[axis] * grid->stride[axis];
            point /= grid->size[axis];
        }
        for (int64_t i = 0; i < run; i++) offsets[done++] = offset + i * step;
    }
}

/* The general product, which covers convolutions: its rows and its taps (see gw_strip) are grids.
 * Group g reads `depth` floats further into a, and writes n columns further into y. */
typedef struct {
    const float *a;
    gw_grid a_rows, taps;
    int64_t depth;
    const float *b; /* one packed [taps * depth, n] matrix for each group */
    bool narrow;    /* the matrices are column-major instead */
    int64_t n, groups;
    float *y;
    gw_grid y_rows; /* counts rows, which are y_stride apart */
    int64_t y_stride;
    gw_epilogue epilogue;

    int64_t row_blocks, column_blocks; /* set by gw_plan_product */
} gw_gemm_job;

enum {
    /* One pass sums this many products. Longer runs of additions lose accuracy, and their panels
     * crowd the second-level cache. */
    GW_BLOCK_DEPTH = 256,
    GW_BLOCK_TAPS = 64,
    /* A block of the output of this size stays in that cache until its epilogue. */
    GW_BLOCK_ROWS = 240,
    GW_BLOCK_COLUMNS = 256,
    /* This many weights stay there too, so rereading them for every few rows costs nothing. */
    GW_CACHED_WEIGHTS = 32768,
    GW_SHORT_BLOCK_ROWS = 48
};

/* The start of part `index` when `size` is cut into `parts` near-equal multiples of `unit`. */
GW_INLINE int64_t gw_cut(int64_t size, int64_t unit, int64_t parts, int64_t index) {
    return gw_min(size, gw_ceil_div(size, unit) * index / parts * unit);
}

/* Cut the output into blocks, several for each thread, and return their number. */
static int64_t gw_plan_product(gw_gemm_job *p, int threads) {
    int64_t m = gw_grid_points(&p->a_rows), k = gw_grid_points(&p->taps) * p->depth;
    if (m == 0 || p->n == 0) return 0;
    bool cached = k * p->n <= GW_CACHED_WEIGHTS;
    p->row_blocks = gw_ceil_div(m, cached ? GW_SHORT_BLOCK_ROWS : GW_BLOCK_ROWS);
    p->column_blocks = gw_ceil_div(p->n, GW_BLOCK_COLUMNS);
    if (threads > 1) {
        int64_t wanted = gw_ceil_div(4 * threads, p->groups);
        int64_t panels = gw_ceil_div(p->n, GW_PANEL), tiles = gw_ceil_div(m, GW_TILE_ROWS);
        /* Cutting the rows makes each part read all the weights, so wide products avoid it. */
        if (m < 2 * p->n) {
            p->column_blocks = gw_max(p->column_blocks, gw_ceil_div(wanted, p->row_blocks));
            p->column_blocks = gw_min(p->column_blocks, panels);
            wanted = gw_ceil_div(wanted, 4);
        }
        p->row_blocks = gw_max(p->row_blocks, gw_ceil_div(wanted, p->column_blocks));
        p->row_blocks = gw_min(p->row_blocks, tiles);
        /* One block too many would leave the other threads waiting for it. */
        if (p->row_blocks * p->groups * p->column_blocks % threads) {
            if (m < 2 * p->n)
                p->column_blocks = gw_min(gw_round_up(p->column_blocks, threads), panels);
            else p->row_blocks = gw_min(gw_round_up(p->row_blocks, threads), tiles);
        }
    }
    return p->row_blocks * p->groups * p->column_blocks;
}

/* Add rows [from, from + tap_count * depth) of the weights into columns [begin, end) of a group. */
static void gw_product_pass(const gw_gemm_job *p, gw_strip *s, int64_t rows, int64_t group,
                            int64_t begin, int64_t end, int64_t from) {
    int64_t k = gw_grid_points(&p->taps) * p->depth, to = from + s->tap_count * s->depth;
    const float *b = p->b + group * gw_packed_floats(k, p->n);
    const gw_epilogue *e = &p->epilogue;
    s->clamp = gw_epilogue_clamp(e);
    s->clamp.active &= to == k;
    for (int64_t j = begin; j < end; j += p->narrow ? 1 : GW_PANEL) {
        int64_t column = group * p->n + j;
        s->y = p->y + column;
        s->bias = from == 0 && e->bias ? e->bias + column : NULL;
        s->addend = from > 0 ? s->y : e->residual ? e->residual + column : NULL;
        if (p->narrow) {
            s->b = b + j * k + from;
            gw_run_narrow_strip(s, rows);
            continue;
        }
        s->b = b + j * k + from * gw_panel_width(j, p->n);
        s->columns = gw_min(GW_PANEL, end - j);
        int64_t next = j + GW_PANEL < end ? j + GW_PANEL : to < k ? begin : end % p->n;
        int64_t next_from = j + GW_PANEL < end ? from : to < k ? to : 0;
        gw_run_strip(s, rows, b + next * k + next_from * gw_panel_width(next, p->n));
    }
}

static void gw_product_block(const gw_gemm_job *p, int64_t row, int64_t rows, int64_t group,
                             int64_t begin, int64_t end) {
    int64_t a_rows[GW_BLOCK_ROWS], y_index[GW_BLOCK_ROWS], y_rows[GW_BLOCK_ROWS];
    gw_grid_offsets(&p->a_rows, row, rows, a_rows);
    gw_grid_offsets(&p->y_rows, row, rows, y_index);
    for (int64_t i = 0; i < rows; i++) y_rows[i] = y_index[i] * p->y_stride;

    /* A pass takes several whole taps, or a piece of one. A single tile of rows reuses no weights,
     * and reads them fastest in long runs. */
    int64_t taps[GW_BLOCK_TAPS], tap_count = gw_grid_points(&p->taps);
    int64_t limit = rows <= GW_TILE_ROWS ? 8 * GW_BLOCK_DEPTH : GW_BLOCK_DEPTH;
    gw_strip s = {.a = p->a, .a_rows = a_rows, .taps = taps, .y_rows = y_rows};
    if (tap_count * p->depth == 0) {
        gw_product_pass(p, &s, rows, group, begin, end, 0);
    } else {
        int64_t together = gw_min(GW_BLOCK_TAPS, gw_max(1, limit / p->depth));
        int64_t piece = gw_round_up(gw_ceil_div(p->depth, gw_ceil_div(p->depth, limit)), GW_LANES);
        for (int64_t tap = 0; tap < tap_count; tap += together) {
            s.tap_count = gw_min(together, tap_count - tap);
            gw_grid_offsets(&p->taps, tap, s.tap_count, taps);
            for (int64_t k = 0; k < p->depth; k += piece) {
                s.a = p->a + group * p->depth + k;
                s.depth = gw_min(piece, p->depth - k);
                gw_product_pass(p, &s, rows, group, begin, end, tap * p->depth + k);
            }
        }
    }

    if (!gw_epilogue_remains(&p->epilogue)) return;
    int64_t column = group * p->n + begin;
    for (int64_t i = 0, run; i < rows; i += run) {
        for (run = 1; i + run < rows && y_index[i + run] == y_index[i] + run;) run++;
        gw_epilogue_finish(&p->epilogue, p->y + y_rows[i] + column, p->y_stride, run, end - begin);
    }
}

static void gw_product_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_gemm_job *p = context;
    int64_t m = gw_grid_points(&p->a_rows);
    (void)thread;
    for (int64_t item = begin; item < end; item++) {
        int64_t j = item % p->column_blocks, group = item / p->column_blocks % p->groups;
        int64_t i = item / p->column_blocks / p->groups;
        int64_t row = gw_cut(m, GW_TILE_ROWS, p->row_blocks, i);
        gw_product_block(p, row, gw_cut(m, GW_TILE_ROWS, p->row_blocks, i + 1) - row, group,
                         gw_cut(p->n, GW_PANEL, p->column_blocks, j),
                         gw_cut(p->n, GW_PANEL, p->column_blocks, j + 1));
    }
}

/* A rough count of cycles. A single row is limited by reading the weights. */
GW_INLINE double gw_product_cycles(int64_t m, int64_t k, int64_t n) {
    return (double)(m + 2) * (double)(k + 8) * (double)gw_ceil_div(n, GW_LANES) / 2;
}

GW_API void gw_run_product(gw_pool *pool, gw_gemm_job *p) {
    int64_t m = gw_grid_points(&p->a_rows), k = gw_grid_points(&p->taps) * p->depth;
    double cycles = (double)p->groups * gw_product_cycles(m, k, p->n);
    int64_t blocks = gw_plan_product(p, cycles < GW_PARALLEL_CYCLES ? 1 : pool->threads);
    if (blocks) gw_parallel(pool, blocks, cycles / (double)blocks, gw_product_task, p);
}

/* The same on the calling thread, for use inside a task. */
GW_API void gw_run_product_here(gw_gemm_job *p) { gw_product_task(p, 0, gw_plan_product(p, 1), 0); }

/* The product of two plain matrices. */
GW_API gw_gemm_job gw_matrix_product(const float *a, int64_t a_stride, int64_t m, gw_packed b,
                                     float *y, int64_t y_stride) {
    return (gw_gemm_job){.a = a, .a_rows = gw_line(m, a_stride), .taps = gw_line(1, 0),
                         .depth = b.k, .b = b.data, .n = b.n, .groups = 1,
                         .y = y, .y_rows = gw_line(m, 1), .y_stride = y_stride};
}

GW_API void gw_gemm(gw_pool *pool, const float *a, int64_t a_stride, int64_t m, const gw_packed *b,
                    float *y, int64_t y_stride, gw_epilogue epilogue) {
    gw_gemm_job product = gw_matrix_product(a, a_stride, m, *b, y, y_stride);
    product.epilogue = epilogue;
    gw_run_product(pool, &product);
}

#endif
