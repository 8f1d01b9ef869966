#include "int8/codes.c"
#include "int8/requantize.c"
/* The product of two matrices of codes, neither of which is a weight. */
typedef struct {
    int32_t rows, depth, columns;
    gw_source a, b;
    gw_scale scale;
    gw_target target;
} gw_code_product;

GW_KERNEL void gw_matmul_codes(const gw_code_product *p, const void *left, const void *right,
                               void *output) {
    const uint8_t *a = left, *b = right;
    uint8_t *y = output;
    for (int32_t row = 0; row < p->rows; row++, a += p->depth) {
        for (int32_t column = 0; column < p->columns; column++) {
            uint32_t sum = 0;
            for (int32_t k = 0; k < p->depth; k++) {
                int32_t factor = gw_centred(b[k * p->columns + column], p->b);
                sum += (uint32_t)(gw_centred(a[k], p->a) * factor);
            }
            *y++ = gw_code(gw_rescale((int32_t)sum, p->scale), p->target);
        }
    }
}
