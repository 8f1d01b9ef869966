/* Products of 8-bit matrices with zero points, exact in 32 bits: nothing saturates. */
#ifndef GW_QGEMM_C
#define GW_QGEMM_C
#include "pool.c"
#include "vector.c"

/* A matrix of int8_t or uint8_t, with its zero points in the same type. */
typedef struct {
    const void *data;
    bool is_signed;
    int64_t row_stride, column_stride;
    const void *zero_point;    /* optional; by row on the left side, by column on the right */
    int64_t zero_point_stride; /* zero when one serves the whole matrix */
} gw_qmatrix;

typedef struct {
    int16_t *data;
    int64_t k, n;
} gw_qpacked;

GW_API bool gw_qpack(gw_qpacked *packed, gw_qmatrix b, int64_t k, int64_t n);
GW_API void gw_qpacked_free(gw_qpacked *packed);

/* Dense y[m, n] = (a[m, k] - its zero point) (b - its zero point) */
GW_API void gw_qgemm(gw_pool *pool, gw_qmatrix a, int64_t m, const gw_qpacked *b, int32_t *y);

#endif
