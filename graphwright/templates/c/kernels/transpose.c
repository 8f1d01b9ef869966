/* Transposition of matrices of floats, or of any other 4-byte elements. */
#ifndef GW_TRANSPOSE_C
#define GW_TRANSPOSE_C
#include "pool.c"
#include "vector.c"

/* Dense [batch, rows, columns] to [batch, columns, rows]. */
GW_API void gw_transpose(gw_pool *pool, const float *x, float *y, int64_t batch, int64_t rows,
                         int64_t columns);

#define GW_INTERLEAVE(lane, first) ((first) + (lane) / 2 + (lane) % 2 * GW_LANES)

/* A square of GW_LANES rows. Interleaving its halves log2(GW_LANES) times transposes it. */
static void gw_transpose_square(const float *x, int64_t x_stride, float *y, int64_t y_stride) {
    enum { HALF = GW_LANES / 2 };
    gw_vec row[GW_LANES], next[GW_LANES];
    GW_UNROLL for (int i = 0; i < GW_LANES; i++) row[i] = gw_load(x + i * x_stride);
    GW_UNROLL for (int round = 0; round < __builtin_ctz(GW_LANES); round++) {
        GW_UNROLL for (int i = 0; i < HALF; i++) {
            next[2 * i] = GW_SHUFFLE(row[i], row[i + HALF], GW_INTERLEAVE, 0);
            next[2 * i + 1] = GW_SHUFFLE(row[i], row[i + HALF], GW_INTERLEAVE, HALF);
        }
        GW_UNROLL for (int i = 0; i < GW_LANES; i++) row[i] = next[i];
    }
    GW_UNROLL for (int i = 0; i < GW_LANES; i++) gw_store(y + i * y_stride, row[i]);
}

/* y[j * y_stride + i] = x[i * x_stride + j], on the calling thread. */
GW_API void gw_transpose_block(const float *x, int64_t x_stride, float *y, int64_t y_stride,
                               int64_t rows, int64_t columns) {
    if (rows >= GW_LANES && columns >= GW_LANES) {
        /* The last square of a row or column steps back and overlaps its neighbour. */
        for (int64_t column = 0; column < columns; column += GW_LANES)
            for (int64_t row = 0; row < rows; row += GW_LANES) {
                int64_t i = gw_min(row, rows - GW_LANES), j = gw_min(column, columns - GW_LANES);
                gw_transpose_square(x + i * x_stride + j, x_stride, y + j * y_stride + i, y_stride);
            }
    } else if (rows < columns) {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j++)
                memcpy(y + j * y_stride + i, x + i * x_stride + j, sizeof(float));
    } else {
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = 0; i < rows; i++)
                memcpy(y + j * y_stride + i, x + i * x_stride + j, sizeof(float));
    }
}

enum { GW_TRANSPOSE_BLOCK = 64 };

typedef struct {
    const float *x;
    float *y;
    int64_t rows, columns, down, across;
} gw_transpose_job;

static void gw_transpose_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_transpose_job *job = context;
    (void)thread;
    for (int64_t item = begin; item < end; item++) {
        int64_t matrix = item / (job->down * job->across) * job->rows * job->columns;
        int64_t i = item / job->across % job->down * GW_TRANSPOSE_BLOCK;
        int64_t j = item % job->across * GW_TRANSPOSE_BLOCK;
        gw_transpose_block(job->x + matrix + i * job->columns + j, job->columns,
                           job->y + matrix + j * job->rows + i, job->rows,
                           gw_min(GW_TRANSPOSE_BLOCK, job->rows - i),
                           gw_min(GW_TRANSPOSE_BLOCK, job->columns - j));
    }
}

GW_API void gw_transpose(gw_pool *pool, const float *x, float *y, int64_t batch, int64_t rows,
                         int64_t columns) {
    gw_transpose_job job = {x, y, rows, columns, gw_ceil_div(rows, GW_TRANSPOSE_BLOCK),
                            gw_ceil_div(columns, GW_TRANSPOSE_BLOCK)};
    double cycles = gw_min(rows, GW_TRANSPOSE_BLOCK) * gw_min(columns, GW_TRANSPOSE_BLOCK);
    gw_parallel(pool, batch * job.down * job.across, cycles, gw_transpose_task, &job);
}

#endif
