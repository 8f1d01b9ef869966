#include "sum.c"
/* Along each row. y may be x. */
GW_KERNEL void gw_softmax(const float *x, float *y, int rows, int length) {
    for (; rows--; x += length, y += length) {
        float largest = x[0];
        for (int i = 1; i < length; i++) largest = x[i] > largest ? x[i] : largest;
        for (int i = 0; i < length; i++) y[i] = expf(x[i] - largest);
        const float scale = 1 / gw_sum(y, length, 0, 0);
        for (int i = 0; i < length; i++) y[i] *= scale;
    }
}
