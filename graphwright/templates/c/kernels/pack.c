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

#endif
