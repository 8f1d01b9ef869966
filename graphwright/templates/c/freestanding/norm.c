#include "sum.c"
/* Layer normalisation of each row, or without `centres` RMS normalisation. y may be x. */
GW_KERNEL void gw_norm(const float *x, const float *scale, const float *bias, float *y, int rows,
                       int length, float epsilon, int centres) {
    for (; rows--; x += length, y += length) {
        float mean = centres ? gw_sum(x, length, 0, 0) / (float)length : 0;
        const float factor = 1 / sqrtf(gw_sum(x, length, mean, 1) / (float)length + epsilon);
        for (int i = 0; i < length; i++) {
            float item = (x[i] - mean) * factor;
            if (scale) item *= scale[i];
            y[i] = bias ? item + bias[i] : item;
        }
    }
}
