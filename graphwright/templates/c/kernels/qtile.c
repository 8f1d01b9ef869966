/* The innermost loops of the 8-bit products: a few rows times one panel of packed columns. */
#ifndef GW_QTILE_C
#define GW_QTILE_C
#include "qpack.c"

enum {
    GW_QROWS = 6, /* with the next, the size of the register tile */
#if GW_LANES == 16 || defined(__aarch64__)
    GW_QVECTORS = 4,
#else
    GW_QVECTORS = 2,
#endif
    GW_AMX_ROWS = 16 /* of one of its eight registers, each row a vector */
};

/* sums[rows, vectors] = a[rows, k] b[k, vectors] */
typedef struct {
    const gw_qleft *a;
    int64_t a_stride, k;
    const int8_t *b;
    int64_t b_stride, vectors; /* the stride is from one vector of columns to the next */
    gw_uvec *sums;
    /* Weights usually come from main memory, so the next panel is fetched during this one: a
     * pointer moves `ahead_step` bytes for each step along the depth. It may run off the end. */
    uintptr_t ahead, ahead_step;
} gw_qstrip;

/* A constant number of rows by a constant number of vectors, with its corner at (row, vector). */
GW_INLINE void gw_qtile(gw_qstrip *s, int64_t row, int rows, int64_t vector, int vectors) {
#define GW_EACH_QROW GW_REPEAT(i, rows, GW_QROWS)
#define GW_EACH_QVECTOR GW_REPEAT(j, vectors, GW_QVECTORS)
    gw_uvec sum[GW_QROWS][GW_QVECTORS], right[GW_QVECTORS];
    int64_t a_stride = s->a_stride, b_stride = s->b_stride, stride = s->vectors;
    const gw_qleft *a = s->a + row * a_stride, *end = a + s->k;
    const int8_t *b = s->b + vector * b_stride;
    uintptr_t ahead = s->ahead, step = s->ahead_step;
    GW_EACH_QROW GW_EACH_QVECTOR sum[i][j] = (gw_uvec){0};
    for (; a < end; a += GW_QSTEP, b += GW_QITEMS, ahead += step) {
        __builtin_prefetch((const void *)ahead, 0, 2);
        GW_EACH_QVECTOR right[j] = (gw_uvec)gw_pin((gw_vec)gw_qload_weights(b + j * b_stride));
        GW_EACH_QROW {
            uint32_t lane;
            memcpy(&lane, a + i * a_stride, sizeof lane);
            GW_EACH_QVECTOR {
                sum[i][j] = gw_qdot(sum[i][j], (gw_uvec){0} + lane, right[j]);
                GW_PIN(sum[i][j]);
            }
        }
    }
    s->ahead = ahead;
    gw_uvec *sums = s->sums + row * stride + vector;
    GW_EACH_QROW GW_EACH_QVECTOR sums[i * stride + j] = sum[i][j];
}

GW_INLINE void gw_qtiles(gw_qstrip *s, int64_t rows, int64_t vector, int vectors) {
    int64_t i = 0;
    for (; i + GW_QROWS <= rows; i += GW_QROWS) gw_qtile(s, i, GW_QROWS, vector, vectors);
    for (; i + 2 <= rows; i += 2) gw_qtile(s, i, 2, vector, vectors);
    if (i < rows) gw_qtile(s, i, 1, vector, vectors);
}

/* Out of line, so that the tile has every register to itself. */
GW_API __attribute__((noinline)) void gw_run_qstrip(gw_qstrip *s, int64_t rows) {
    int64_t j = 0;
    if (GW_QVECTORS == 4)
        for (; j + 4 <= s->vectors; j += 4) gw_qtiles(s, rows, j, GW_QVECTORS);
    for (; j + 2 <= s->vectors; j += 2) gw_qtiles(s, rows, j, 2);
    if (j < s->vectors) gw_qtiles(s, rows, j, 1);
}

#if GW_AMX
/* Registers 0 to 3 hold sums, 4 and 5 rows, and 6 and 7 weights. This is assembly because gcc's
 * intrinsics do not tell the compiler which memory they read. */
#define GW_AMX_ZERO(t) __asm__ volatile("tilezero %%tmm" #t ::)
#define GW_AMX_DOT(t, a, b) __asm__ volatile("tdpbusd %%tmm" #b ", %%tmm" #a ", %%tmm" #t ::)
#define GW_AMX_LOAD(t, from, stride) \
    __asm__ volatile("tileloadd (%0,%1), %%tmm" #t ::"r"(from), "r"((int64_t)(stride)) : "memory")
#define GW_AMX_STORE(t, to, stride) \
    __asm__ volatile("tilestored %%tmm" #t ", (%0,%1)" ::"r"(to), "r"((int64_t)(stride)) : "memory")

/* A thread sets up the registers for each task, since other code may use them in between. */
GW_INLINE void gw_amx_begin(void) {
    static const struct {
        uint8_t palette, reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    __asm__ volatile("ldtilecfg %0" ::"m"(shapes));
}

GW_INLINE void gw_amx_end(void) { __asm__ volatile("tilerelease"); }

/* The same as gw_run_qstrip for up to 2 * GW_AMX_ROWS rows. It reads and writes whole registers,
 * so the rows of `a` and `sums` are padded to GW_AMX_ROWS, and the depth to GW_QITEMS. */
GW_API void gw_run_amx_strip(gw_qstrip *s, int64_t rows) {
    int64_t a_stride = s->a_stride, stride = s->vectors * (int64_t)sizeof(gw_uvec);
    uintptr_t ahead = s->ahead, step = s->ahead_step;
    bool tall = rows > GW_AMX_ROWS;
    for (int64_t j = 0; j < s->vectors; j += 2) {
        bool wide = j + 1 < s->vectors;
        const int8_t *b = s->b + j * s->b_stride, *second = b + s->b_stride;
        GW_AMX_ZERO(0);
        GW_AMX_ZERO(1);
        GW_AMX_ZERO(2);
        GW_AMX_ZERO(3);
        for (const gw_qleft *a = s->a, *end = a + s->k; a < end; a += GW_QITEMS) {
            GW_AMX_LOAD(4, a, a_stride);
            GW_AMX_LOAD(6, b, GW_QITEMS);
            GW_AMX_DOT(0, 4, 6);
            if (wide) GW_AMX_LOAD(7, second, GW_QITEMS);
            if (wide) GW_AMX_DOT(1, 4, 7);
            if (tall) GW_AMX_LOAD(5, a + GW_AMX_ROWS * a_stride, a_stride);
            if (tall) GW_AMX_DOT(2, 5, 6);
            if (tall && wide) GW_AMX_DOT(3, 5, 7);
            b += GW_AMX_ROWS * GW_QITEMS;
            second += GW_AMX_ROWS * GW_QITEMS;
            for (uintptr_t stop = ahead + step; ahead < stop; ahead += GW_CACHE_LINE)
                __builtin_prefetch((const void *)ahead, 0, 2);
        }
        gw_uvec *upper = s->sums + j, *lower = upper + GW_AMX_ROWS * s->vectors;
        GW_AMX_STORE(0, upper, stride);
        if (wide) GW_AMX_STORE(1, upper + 1, stride);
        if (tall) GW_AMX_STORE(2, lower, stride);
        if (tall && wide) GW_AMX_STORE(3, lower + 1, stride);
    }
    s->ahead = ahead;
}
#else
GW_INLINE void gw_amx_begin(void) {}
GW_INLINE void gw_amx_end(void) {}
GW_INLINE void gw_run_amx_strip(gw_qstrip *s, int64_t rows) { gw_run_qstrip(s, rows); }
#endif

#endif
