/* The layout of the right side of an 8-bit product. */
#ifndef GW_QPACK_C
#define GW_QPACK_C
#include "qdot.c"

/* A matrix of int8_t or uint8_t, with its zero points in the same type. */
typedef struct {
    const void *data;
    bool is_signed;
    int64_t row_stride, column_stride;
    const void *zero_point;    /* optional; by row on the left side, by column on the right */
    int64_t zero_point_stride; /* zero when one serves the whole matrix */
} gw_qmatrix;

/* `groups` matrices of k by n, as signed bytes. The k rows come in `runs` of one length, each of
 * which meets adjacent items of the left side. Zeros pad each run to whole steps, which makes
 * `depth` rows, and the columns to `width`. */
typedef struct {
    int8_t *data;          /* [groups, width / GW_LANES, depth / GW_QSTEP, GW_LANES, GW_QSTEP] */
    uint32_t *totals;      /* [groups, width]: the sum of a column less its zero point */
    uint32_t *zero_points; /* [groups, width], or NULL if all are zero */
    int8_t *ones;          /* with those, a vector of columns of ones, which sums the left rows */
    int64_t groups, k, n, runs, depth, width;
} gw_qpacked;

GW_API bool gw_qpack(gw_qpacked *packed, gw_qmatrix b, int64_t k, int64_t n);
GW_API void gw_qpacked_free(gw_qpacked *packed);

GW_INLINE int gw_qvalue(const void *data, bool is_signed, int64_t at) {
    return is_signed ? ((const int8_t *)data)[at] : ((const uint8_t *)data)[at];
}

GW_INLINE int gw_qzero(const gw_qmatrix *matrix, int64_t at) {
    if (!matrix->zero_point) return 0;
    return gw_qvalue(matrix->zero_point, matrix->is_signed, at * matrix->zero_point_stride);
}

/* Up to GW_LANES columns of b, from `first` on, to the columns from `at` on. */
static void gw_qpack_vector(gw_qpacked *packed, int64_t at, const gw_qmatrix *b, int64_t first,
                            int64_t columns, int64_t taps) {
    int8_t *vector = packed->data + at * packed->depth;
    int64_t channels = packed->k / taps, stride = b->column_stride;
    int64_t run = packed->k / packed->runs, left = run;
    uint8_t flip = b->is_signed ? 0 : 128;
    uint32_t totals[GW_LANES] = {0};
    for (int64_t tap = 0, i = 0; tap < taps; tap++)
        for (int64_t c = 0; c < channels; c++) {
            const uint8_t *from = b->data;
            from += first * stride + c * b->row_stride + tap;
            int8_t *to = vector + i / GW_QSTEP * GW_QITEMS + i % GW_QSTEP;
            for (int64_t j = 0; j < columns; j++)
                totals[j] += (uint32_t)(to[j * GW_QSTEP] = (int8_t)(from[j * stride] ^ flip));
            if (--left) i++;
            else i = gw_round_up(i + 1, GW_QSTEP), left = run;
        }
    for (int64_t j = 0; j < columns; j++) {
        uint32_t zero = (uint32_t)(gw_qzero(b, first + j) - flip);
        packed->totals[at + j] = totals[j] - zero * (uint32_t)packed->k;
        if (packed->zero_points) packed->zero_points[at + j] = zero;
    }
}

static void gw_qpack_ones(gw_qpacked *packed) {
    int64_t run = packed->k / packed->runs, padded = packed->depth / packed->runs;
    for (int64_t i = 0; i < packed->depth; i++)
        for (int j = 0; j < GW_LANES; j++)
            packed->ones[(i / GW_QSTEP * GW_LANES + j) * GW_QSTEP + i % GW_QSTEP] = i % padded < run;
}

/* b has groups * n columns. Each of its items is the first of `taps` adjacent bytes, and the packed
 * rows are (tap, row of b) pairs. */
GW_API bool gw_qpack_groups(gw_qpacked *packed, gw_qmatrix b, int64_t groups, int64_t k, int64_t n,
                            int64_t taps, int64_t runs) {
    bool centred = true;
    for (int64_t j = 0; j < groups * n; j++) centred &= gw_qzero(&b, j) == (b.is_signed ? 0 : 128);
    int64_t depth = runs * gw_round_up(k / runs, GW_QSTEP), width = gw_round_up(n, GW_LANES);
    int64_t columns = groups * width, items = (columns + (centred ? 0 : GW_LANES)) * depth;
    int64_t bytes = items + 2 * columns * (int64_t)sizeof(uint32_t);
    *packed = (gw_qpacked){gw_alloc(bytes), NULL, NULL, NULL, groups, k, n, runs, depth, width};
    if (!packed->data) return false;
    memset(packed->data, 0, (size_t)bytes);
    packed->totals = (uint32_t *)(packed->data + items);
    if (!centred) {
        packed->zero_points = packed->totals + columns;
        packed->ones = packed->data + columns * depth;
        gw_qpack_ones(packed);
    }
    for (int64_t group = 0; group < groups; group++)
        for (int64_t j = 0; j < n; j += GW_LANES)
            gw_qpack_vector(packed, group * width + j, &b, group * n + j, gw_min(GW_LANES, n - j),
                            taps);
    return true;
}

GW_API bool gw_qpack(gw_qpacked *packed, gw_qmatrix b, int64_t k, int64_t n) {
    return gw_qpack_groups(packed, b, 1, k, n, 1, 1);
}

GW_API void gw_qpacked_free(gw_qpacked *packed) {
    gw_free(packed->data);
    packed->data = NULL;
}

#endif
