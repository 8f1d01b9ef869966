#include "int8/scale.c"
/* x * scale / divisor to the nearest integer, with ties to even. The scale is positive, and the
 * divisor is from 1 to 2^53. */
static int32_t gw_divide(int32_t x, gw_scale scale, uint64_t divisor) {
    int shift = (scale & 127) - 1;
    uint64_t product = (uint64_t)gw_magnitude(x) * (uint32_t)(scale & ~127);
    uint64_t rest = product >> shift;
    int is_inexact = rest << shift != product;
    uint32_t halves = 0;
    if (rest >= divisor * (2 * GW_SATURATED)) {
        halves = 2 * GW_SATURATED;
    } else if ((rest | divisor) >> 32 == 0) {
        halves = (uint32_t)rest / (uint32_t)divisor;
        rest -= halves * (uint32_t)divisor;
    } else {
        /* Long division, since that of 64 bits would come from the compiler's library. */
        uint64_t part = divisor * GW_SATURATED;
        for (uint32_t bit = GW_SATURATED; bit; bit >>= 1, part >>= 1) {
            if (rest < part) continue;
            rest -= part;
            halves |= bit;
        }
    }
    int32_t size = (int32_t)((halves + (is_inexact || rest || (halves & 2))) >> 1);
    return x < 0 ? -size : size;
}
