/* The right side of a matrix product, laid out in the order in which the tile reads it. */
#ifndef GW_PACK_C
#define GW_PACK_C
#include "transpose.c"

/* A k-by-n matrix as panels of GW_PANEL columns, each of them row-major. The last panel is padded
 * with zeros to whole vectors. */
typedef struct {
    float *data;
    int64_t k, n;
} gw_packed;

/* Pack the matrix whose element (i, j) is b[i * k_stride + j * n_stride]. A Linear layer's
 * [n, k] weight has k_stride 1 and n_stride k. */
GW_API bool gw_pack(gw_packed *packed, const float *b, int64_t k, int64_t n, int64_t k_stride,
                    int64_t n_stride);
GW_API void gw_packed_free(gw_packed *packed);

/* A tile is six rows of a panel: 24 accumulators where there are 32 registers, else 12. */
#if GW_LANES == 16 || defined(__aarch64__)
#define GW_PANEL_VECTORS 4
#else
#define GW_PANEL_VECTORS 2
#endif
enum { GW_PANEL = GW_PANEL_VECTORS * GW_LANES };

GW_INLINE int64_t gw_packed_floats(int64_t k, int64_t n) { return k * gw_round_up(n, GW_LANES); }

/* The padded width of the panel that starts at `column`. */
GW_INLINE int64_t gw_panel_width(int64_t column, int64_t n) {
    return gw_min(GW_PANEL, gw_round_up(n - column, GW_LANES));
}

/* Fill k rows of one panel from at most GW_PANEL columns. */
GW_API void gw_pack_panel(float *to, const float *b, int64_t k, int64_t columns, int64_t k_stride,
                          int64_t n_stride) {
    int64_t width = gw_round_up(columns, GW_LANES);
    if (n_stride == 1) {
        for (int64_t i = 0; i < k; i++)
            for (int64_t j = 0; j < width; j += GW_LANES)
                gw_store(to + i * width + j, gw_load_part(b + i * k_stride + j, columns - j));
        return;
    }
    if (columns < width) memset(to, 0, (size_t)(k * width) * sizeof(float));
    if (k_stride == 1) {
        gw_transpose_block(b, n_stride, to, width, columns, k);
        return;
    }
    for (int64_t i = 0; i < k; i++)
        for (int64_t j = 0; j < columns; j++) to[i * width + j] = b[i * k_stride + j * n_stride];
}

/* Pack into gw_packed_floats(k, n) floats. */
GW_API void gw_pack_into(float *to, const float *b, int64_t k, int64_t n, int64_t k_stride,
                         int64_t n_stride) {
    /* A row-major matrix is read in bands, which stay in cache while every panel takes its part. */
    int64_t band = n_stride == 1 ? 64 : k;
    for (int64_t i = 0; i < k; i += band)
        for (int64_t j = 0; j < n; j += GW_PANEL)
            gw_pack_panel(to + j * k + i * gw_panel_width(j, n), b + i * k_stride + j * n_stride,
                          gw_min(band, k - i), gw_min(GW_PANEL, n - j), k_stride, n_stride);
}

GW_API bool gw_pack(gw_packed *packed, const float *b, int64_t k, int64_t n, int64_t k_stride,
                    int64_t n_stride) {
    *packed = (gw_packed){gw_alloc_floats(gw_packed_floats(k, n)), k, n};
    if (packed->data) gw_pack_into(packed->data, b, k, n, k_stride, n_stride);
    return packed->data != NULL;
}

GW_API void gw_packed_free(gw_packed *packed) {
    gw_free(packed->data);
    packed->data = NULL;
}

#endif
