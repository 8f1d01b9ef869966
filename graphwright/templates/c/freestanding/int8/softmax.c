#include "int8/codes.c"
#include "int8/divide.c"
/* A softmax over the middle axis of (outer, length, inner). `powers[d]` is 2^30 times the
 * exponential of a code that lies d below the largest, and those from `count` on round to 0. */
typedef struct {
    int32_t outer, length, inner, count;
    const int32_t *powers;
    gw_source source;
    gw_scale scale;
    gw_target target;
} gw_code_softmax;

static inline int32_t gw_exponential(const gw_code_softmax *p, int32_t most, uint8_t code) {
    int32_t below = most - gw_centred(code, p->source);
    return below < p->count ? p->powers[below] : 0;
}

GW_KERNEL void gw_softmax_codes(const gw_code_softmax *p, const void *input, void *output) {
    int32_t step = p->inner, end = p->length * step;
    for (int32_t row = 0; row < p->outer * step; row++) {
        int32_t start = row / step * end + row % step, most = -255;
        const uint8_t *x = (const uint8_t *)input + start;
        uint8_t *y = (uint8_t *)output + start;
        uint64_t total = 0;
        for (int32_t i = 0; i < end; i += step)
            if (gw_centred(x[i], p->source) > most) most = gw_centred(x[i], p->source);
        for (int32_t i = 0; i < end; i += step) total += (uint32_t)gw_exponential(p, most, x[i]);
        for (int32_t i = 0; i < end; i += step)
            y[i] = gw_code(gw_divide(gw_exponential(p, most, x[i]), p->scale, total), p->target);
    }
}
