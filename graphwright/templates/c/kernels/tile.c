/* The innermost loop of every float product: a few rows times one panel, summed in registers. */
#ifndef GW_TILE_C
#define GW_TILE_C
#include "epilogue.c"
#include "pack.c"

enum { GW_TILE_ROWS = 6, GW_TILE_UNROLL = 4 };

/* Some rows of the left side times one panel. The left side is never copied: row i consists of one
 * run of `depth` floats for each tap t, at a + a_rows[i] + taps[t]. A plain matrix has one tap. */
typedef struct {
    const float *a;
    const int64_t *a_rows, *taps;
    int64_t tap_count, depth;
    const float *b;
    int64_t columns;
    float *y; /* row i is at y + y_rows[i] */
    const int64_t *y_rows;
    const float *bias, *addend; /* optional; the addend is laid out like y */
    gw_clamp clamp;
    /* Weights usually come from main memory, so the next panel is fetched during this one: a
     * pointer moves `ahead_step` bytes every GW_TILE_UNROLL steps. It may run off the end. */
    uintptr_t ahead, ahead_step;
} gw_strip;

/* Rows [first, first + rows), where `rows` and `vectors` are constants. */
GW_INLINE void gw_tile(gw_strip *s, int64_t first, int rows, int vectors) {
    /* A small tile keeps several sums of each output, or it would wait for the latency of FMA. */
    const int sets = rows * vectors <= 2 ? 4 : rows * vectors <= 6 ? 2 : 1;
    gw_vec sum[GW_TILE_UNROLL][GW_TILE_ROWS][GW_PANEL_VECTORS];
    GW_UNROLL for (int set = 0; set < sets; set++)
        GW_UNROLL for (int i = 0; i < rows; i++)
            GW_UNROLL for (int j = 0; j < vectors; j++) sum[set][i][j] = gw_splat(0);
    GW_UNROLL for (int i = 0; i < rows; i++)
        GW_UNROLL for (int j = 0; j < vectors * GW_LANES; j += GW_CACHE_LINE / 4)
            __builtin_prefetch((s->addend ? s->addend : s->y) + s->y_rows[first + i] + j);

    const float *a[GW_TILE_ROWS], *b = s->b;
    GW_UNROLL for (int i = 0; i < rows; i++) a[i] = s->a + s->a_rows[first + i];
    uintptr_t ahead = s->ahead;

#define GW_TILE_STEP(set, k)                                                             \
    GW_UNROLL for (int i = 0; i < rows; i++) GW_UNROLL for (int j = 0; j < vectors; j++) \
        sum[set][i][j] += a[i][k] * gw_load(b + j * GW_LANES);                           \
    b += vectors * GW_LANES

    for (int64_t tap = 0; tap < s->tap_count; tap++) {
        int64_t k = s->taps[tap], end = k + s->depth;
        for (; k <= end - GW_TILE_UNROLL; k += GW_TILE_UNROLL) {
            __builtin_prefetch((const void *)ahead, 0, 2);
            ahead += s->ahead_step;
            GW_UNROLL for (int u = 0; u < GW_TILE_UNROLL; u++) { GW_TILE_STEP(u % sets, k + u); }
        }
        for (; k < end; k++) { GW_TILE_STEP(0, k); }
    }
    s->ahead = ahead;

    const float *bias = s->bias, *addend = s->addend;
    float *y = s->y;
    gw_clamp clamp = s->clamp;
    int64_t last = s->columns - (vectors - 1) * GW_LANES;
#define GW_EACH_SUM \
    GW_UNROLL for (int i = 0; i < rows; i++) GW_UNROLL for (int j = 0; j < vectors; j++)
#define GW_COUNT (j < vectors - 1 ? GW_LANES : last)
    GW_UNROLL for (int set = 1; set < sets; set++) GW_EACH_SUM sum[0][i][j] += sum[set][i][j];
    int64_t at[GW_TILE_ROWS];
    GW_UNROLL for (int i = 0; i < rows; i++) at[i] = s->y_rows[first + i];
    if (bias) GW_EACH_SUM sum[0][i][j] += gw_load_part(bias + j * GW_LANES, GW_COUNT);
    if (addend) GW_EACH_SUM sum[0][i][j] += gw_load_part(addend + at[i] + j * GW_LANES, GW_COUNT);
    if (clamp.active) GW_EACH_SUM sum[0][i][j] = gw_vclip(sum[0][i][j], clamp.low, clamp.high);
    GW_EACH_SUM gw_store_part(y + at[i] + j * GW_LANES, sum[0][i][j], GW_COUNT);
}

#define GW_DEFINE_STRIP(vectors)                                                           \
    static void gw_strip_##vectors(gw_strip *s, int64_t rows) {                            \
        int64_t i = 0;                                                                     \
        for (; rows - i >= GW_TILE_ROWS; i += GW_TILE_ROWS) gw_tile(s, i, GW_TILE_ROWS, vectors); \
        if (rows - i >= 4) gw_tile(s, i, 4, vectors), i += 4;                              \
        if (rows - i >= 2) gw_tile(s, i, 2, vectors), i += 2;                              \
        if (rows - i >= 1) gw_tile(s, i, 1, vectors);                                      \
    }
GW_DEFINE_STRIP(1)
GW_DEFINE_STRIP(2)
#if GW_PANEL_VECTORS == 4
GW_DEFINE_STRIP(3)
GW_DEFINE_STRIP(4)
#endif

/* Compute `rows` rows of a strip, and prefetch the panel at `next`, taken to be as large. */
GW_API void gw_run_strip(gw_strip *s, int64_t rows, const float *next) {
    s->ahead = (uintptr_t)next;
    s->ahead_step = (uintptr_t)gw_min(
        GW_CACHE_LINE,
        gw_ceil_div(GW_TILE_UNROLL * GW_PANEL * 4, gw_ceil_div(rows, GW_TILE_ROWS)));
    switch (gw_ceil_div(s->columns, GW_LANES)) {
    case 1: gw_strip_1(s, rows); break;
    case 2: gw_strip_2(s, rows); break;
#if GW_PANEL_VECTORS == 4
    case 3: gw_strip_3(s, rows); break;
    case 4: gw_strip_4(s, rows); break;
#endif
    }
}

/* Whether a product has so few columns that its vectors had better run along the depth. */
GW_INLINE bool gw_is_narrow(int64_t depth, int64_t n) {
    return n * (gw_ceil_div(depth, GW_LANES) + 1) * 2 <= depth && n < GW_LANES / 2;
}

/* A strip of one column, whose weights s->b are adjacent: a dot product for each row. */
GW_API void gw_run_narrow_strip(const gw_strip *s, int64_t rows) {
    for (int64_t first = 0; first < rows; first += GW_TILE_ROWS) {
        gw_vec sum[GW_TILE_ROWS];
        const float *a[GW_TILE_ROWS];
        GW_UNROLL for (int i = 0; i < GW_TILE_ROWS; i++) {
            sum[i] = gw_splat(0);
            a[i] = s->a + s->a_rows[gw_min(first + i, rows - 1)];
        }
        for (int64_t tap = 0; tap < s->tap_count; tap++)
            for (int64_t k = 0, at = s->taps[tap]; k < s->depth; k += GW_LANES) {
                gw_vec b = gw_load_part(s->b + tap * s->depth + k, s->depth - k);
                GW_UNROLL for (int i = 0; i < GW_TILE_ROWS; i++)
                    sum[i] += gw_load_part(a[i] + at + k, s->depth - k) * b;
            }
        GW_UNROLL for (int i = 0; i < GW_TILE_ROWS; i++) {
            if (first + i >= rows) continue;
            int64_t at = s->y_rows[first + i];
            float y = gw_lane_sum(sum[i]) + (s->bias ? *s->bias : 0);
            if (s->addend) y += s->addend[at];
            s->y[at] = s->clamp.active ? gw_vclip(gw_splat(y), s->clamp.low, s->clamp.high)[0] : y;
        }
    }
}

#endif
