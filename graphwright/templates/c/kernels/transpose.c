/* Transposition of matrices of floats, or of any other 4-byte elements. */
#ifndef GW_TRANSPOSE_C
#define GW_TRANSPOSE_C
#include "vector.c"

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

#endif
