/* The innermost loop of every float product: a few rows times one panel, summed in registers. */
#ifndef GW_TILE_C
#define GW_TILE_C
#include "epilogue.c"
#include "pack.c"

/* V8 has 15 vector registers on x86, and loads all the factors of a step before it multiplies. So
 * a tile of WebAssembly is smaller and is not unrolled. Its indices are as wide as its addresses. */
#if defined(__wasm_simd128__)
enum { GW_TILE_ROWS = 4, GW_UNROLLED_SUMS = 4 };
typedef intptr_t gw_tile_index;
#else
enum { GW_TILE_ROWS = 6, GW_UNROLLED_SUMS = 12 };
typedef int64_t gw_tile_index;
#endif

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
     * pointer moves `ahead_step` bytes for each step along the depth. It may run off the end. */
    uintptr_t ahead;
    int64_t ahead_step;
} gw_strip;

#define GW_EACH_ROW GW_REPEAT(i, rows, GW_TILE_ROWS)
#define GW_EACH_VECTOR GW_REPEAT(j, vectors, GW_PANEL_VECTORS)
#define GW_EACH_SUM GW_EACH_ROW GW_EACH_VECTOR

/* In the next four functions, `rows` and `vectors` are constants. */
typedef gw_vec gw_sums[GW_TILE_ROWS][GW_PANEL_VECTORS];

GW_INLINE void gw_tile_step(gw_sums sum, const float *const *a, gw_tile_index k, const float *b,
                            int rows, int vectors) {
    gw_vec weights[GW_PANEL_VECTORS];
    GW_EACH_VECTOR weights[j] = gw_pin(gw_load(b + j * GW_LANES));
    GW_EACH_ROW {
        gw_vec left = gw_pin(gw_splat(a[i][k]));
        GW_EACH_VECTOR sum[i][j] = gw_pin(gw_multiply_add(sum[i][j], left, weights[j]));
        gw_pin(left); /* or gcc writes a sum over its dead factor, and must move it back */
    }
    GW_EACH_VECTOR gw_pin(weights[j]);
}

GW_INLINE void gw_tile_store(const gw_strip *s, gw_sums sum, const int64_t *y_rows, int rows,
                             int vectors) {
    const float *bias = s->bias, *addend = s->addend;
    float *y = s->y;
    int64_t count[GW_PANEL_VECTORS];
    GW_EACH_VECTOR count[j] = j < vectors - 1 ? GW_LANES : s->columns - j * GW_LANES;
    if (bias) GW_EACH_SUM sum[i][j] += gw_load_part(bias + j * GW_LANES, count[j]);
    if (addend)
        GW_EACH_SUM sum[i][j] += gw_load_part(addend + y_rows[i] + j * GW_LANES, count[j]);
    if (s->clamp.active) GW_EACH_SUM sum[i][j] = gw_vclip(sum[i][j], s->clamp.low, s->clamp.high);
    GW_EACH_SUM gw_store_part(y + y_rows[i] + j * GW_LANES, sum[i][j], count[j]);
}

/* Rows [first, first + rows) of a strip. */
GW_INLINE void gw_tile(gw_strip *s, int64_t first, int rows, int vectors) {
    const int64_t *a_rows = s->a_rows + first, *y_rows = s->y_rows + first;
    /* A small tile keeps two sums of each output, or it would wait for the latency of FMA. */
    const int sets = rows * vectors <= GW_TILE_ROWS ? 2 : 1;
    /* A large tile gains nothing from unrolling, which makes gcc spill it. */
    const int unroll = rows * vectors > GW_UNROLLED_SUMS ? 1 : 4;
    gw_sums sum[2];
    GW_REPEAT(set, sets, 2) GW_EACH_SUM sum[set][i][j] = gw_splat(0);

    const float *a[GW_TILE_ROWS], *b = s->b, *touched = s->addend ? s->addend : s->y;
    GW_EACH_ROW a[i] = s->a + a_rows[i];
    GW_EACH_SUM if (j * sizeof(gw_vec) % GW_CACHE_LINE == 0)
        __builtin_prefetch(touched + y_rows[i] + j * GW_LANES);

    uintptr_t ahead = s->ahead, step = (uintptr_t)gw_min(GW_CACHE_LINE, s->ahead_step * unroll);
    for (int64_t tap = 0; tap < s->tap_count; tap++) {
        gw_tile_index k = (gw_tile_index)s->taps[tap], end = k + (gw_tile_index)s->depth;
        for (; k <= end - unroll; k += unroll) {
            __builtin_prefetch((const void *)ahead, 0, 2);
            ahead += step;
            GW_REPEAT(u, unroll, 4) {
                gw_tile_step(sum[u % 2 * (sets - 1)], a, k + u, b, rows, vectors);
                b += vectors * GW_LANES;
            }
        }
        for (; k < end; k++, b += vectors * GW_LANES) gw_tile_step(sum[0], a, k, b, rows, vectors);
    }
    s->ahead = ahead;
    if (sets == 2) GW_EACH_SUM sum[0][i][j] += sum[1][i][j];
    gw_tile_store(s, sum[0], y_rows, rows, vectors);
}

GW_INLINE void gw_tiles(gw_strip *s, int64_t rows, int vectors) {
    int64_t i = 0;
    for (; rows - i >= GW_TILE_ROWS; i += GW_TILE_ROWS) gw_tile(s, i, GW_TILE_ROWS, vectors);
    if (GW_TILE_ROWS > 4 && rows - i >= 4) gw_tile(s, i, 4, vectors);
    if ((rows - i) % 4 >= 2) gw_tile(s, rows - 2 - rows % 2, 2, vectors);
    if (rows % 2) gw_tile(s, rows - 1, 1, vectors);
}

#define GW_DEFINE_STRIP(vectors) \
    static void gw_strip_##vectors(gw_strip *s, int64_t rows) { gw_tiles(s, rows, vectors); }
GW_DEFINE_STRIP(1)
GW_DEFINE_STRIP(2)
#if GW_PANEL_VECTORS == 4
GW_DEFINE_STRIP(3)
GW_DEFINE_STRIP(4)
#endif

/* Compute `rows` rows of a strip, and prefetch the panel at `next`, taken to be as large. */
GW_API void gw_run_strip(gw_strip *s, int64_t rows, const float *next) {
    s->ahead = (uintptr_t)next;
    s->ahead_step = gw_ceil_div(GW_PANEL * sizeof(float), gw_ceil_div(rows, GW_TILE_ROWS));
    switch (gw_ceil_div(s->columns, GW_LANES)) {
    case 1: gw_strip_1(s, rows); break;
    case 2: gw_strip_2(s, rows); break;
#if GW_PANEL_VECTORS == 4
    case 3: gw_strip_3(s, rows); break;
    case 4: gw_strip_4(s, rows); break;
#endif
    }
}

/* Whether a product has so few columns that its vectors had better run along the depth. Each column
 * after the first reads the left side again, and sums the lanes of another vector. */
GW_INLINE bool gw_is_narrow(int64_t depth, int64_t n) {
    int64_t steps = n * (gw_ceil_div(depth, GW_LANES) + 1) + 8 * (n - 1);
    return 2 * steps <= depth && n < GW_LANES / 2;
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
