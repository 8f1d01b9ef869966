/* The innermost loops of the 8-bit products: a few rows times one panel of packed columns. */
#ifndef GW_QTILE_C
#define GW_QTILE_C
#include "qpack.c"

enum {
    GW_QMOST_ROWS = 8, /* of the tile in a strip that is one vector wide */
#if defined(__wasm_simd128__)
    GW_QROWS = 4, /* for the reason that tile.c gives */
#else
    GW_QROWS = 6, /* with the next, the size of the full register tile */
#endif
#if GW_LANES == 16 || defined(__aarch64__)
    GW_QVECTORS = 4,
#else
    GW_QVECTORS = 2,
#endif
};

/* sums[rows, vectors] = a[rows, k] b[k, vectors] */
typedef struct {
    const gw_qleft *const *a; /* where each row starts */
    const int64_t *offsets;   /* from there to each of its runs */
    int64_t runs, run_items;
    const int8_t *b;
    int64_t b_stride, vectors; /* the stride is from one vector of columns to the next */
    gw_uvec *sums;
    /* Weights usually come from main memory, so the next panel is fetched during this one: a
     * pointer moves `ahead_step` bytes for each step along the depth. It may run off the end. */
    uintptr_t ahead, ahead_step;
} gw_qstrip;

/* A constant number of rows by a constant number of vectors, with its corner at (row, vector). */
GW_INLINE void gw_qtile(gw_qstrip *s, int64_t row, int rows, int64_t vector, int vectors) {
#define GW_EACH_QROW GW_REPEAT(i, rows, GW_QMOST_ROWS)
#define GW_EACH_QVECTOR GW_REPEAT(j, vectors, GW_QVECTORS)
    gw_uvec sum[GW_QMOST_ROWS][GW_QVECTORS], right[GW_QVECTORS];
    int64_t b_stride = s->b_stride, stride = rows > GW_QROWS ? 1 : s->vectors;
    const gw_qleft *a[GW_QMOST_ROWS];
    const int8_t *b = s->b + vector * b_stride;
    const int64_t *offset = s->offsets, *last = offset + s->runs - 1;
    uintptr_t ahead = s->ahead, step = s->ahead_step;
    GW_EACH_QROW a[i] = s->a[row + i];
    GW_EACH_QROW GW_EACH_QVECTOR sum[i][j] = (gw_uvec){0};
    int64_t at = *offset, end = at + s->run_items;
    while (at != end) {
        if (rows <= GW_QROWS) __builtin_prefetch((const void *)(ahead += step), 0, 2);
        GW_EACH_QVECTOR right[j] = (gw_uvec)gw_pin((gw_vec)gw_qload_weights(b + j * b_stride));
        GW_EACH_QROW {
            uint32_t lane;
            memcpy(&lane, a[i] + at, sizeof lane);
            GW_EACH_QVECTOR {
                sum[i][j] = gw_qdot(sum[i][j], (gw_uvec){0} + lane, right[j]);
                GW_PIN(sum[i][j]);
            }
        }
        at += GW_QSTEP;
        b += GW_QITEMS;
        if (__builtin_expect(at != end, 1)) continue;
        if (offset == last) break;
        at = *++offset;
        end = at + s->run_items;
    }
    s->ahead = ahead;
    gw_uvec *sums = s->sums + row * stride + vector;
    GW_EACH_QROW GW_EACH_QVECTOR sums[i * stride + j] = sum[i][j];
}

GW_INLINE void gw_qtiles(gw_qstrip *s, int64_t i, int64_t rows, int64_t vector, int vectors) {
    for (; i + GW_QROWS <= rows; i += GW_QROWS) gw_qtile(s, i, GW_QROWS, vector, vectors);
    for (; i + 2 <= rows; i += 2) gw_qtile(s, i, 2, vector, vectors);
    if (i < rows) gw_qtile(s, i, 1, vector, vectors);
}

/* These two are out of line, so that a tile has every register to itself. */
GW_API __attribute__((noinline)) int64_t gw_run_narrow_qtiles(gw_qstrip *s, int64_t rows) {
    int64_t i = 0;
    for (; i + GW_QMOST_ROWS <= rows; i += GW_QMOST_ROWS) gw_qtile(s, i, GW_QMOST_ROWS, 0, 1);
    return i;
}

GW_API __attribute__((noinline)) void gw_run_qstrip(gw_qstrip *s, int64_t rows) {
    int64_t i = s->vectors == 1 ? gw_run_narrow_qtiles(s, rows) : 0, j = 0;
    if (GW_QVECTORS == 4)
        for (; j + 4 <= s->vectors; j += 4) gw_qtiles(s, i, rows, j, GW_QVECTORS);
    for (; j + 2 <= s->vectors; j += 2) gw_qtiles(s, i, rows, j, 2);
    if (j < s->vectors) gw_qtiles(s, i, rows, j, 1);
}

#endif
