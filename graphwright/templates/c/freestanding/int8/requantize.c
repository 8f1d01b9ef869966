#include "int8/scale.c"
/* x / 2^shift to the nearest integer, with ties to even. */
static uint64_t gw_round_shift(uint64_t x, int shift) {
    if (shift == 0) return x;
    return (x + ((uint64_t)1 << (shift - 1)) - 1 + (x >> shift & 1)) >> shift;
}

/* The nearest number that a float32 can hold. */
static uint64_t gw_round_to_24_bits(uint64_t x) {
    int shift = 0;
    for (uint64_t rest = x >> 24; rest; rest >>= 1) shift++;
    return gw_round_shift(x, shift) << shift;
}

/* sum * scale, with each rounding that float32 arithmetic would make on the way. */
static int32_t gw_rescale_exactly(int32_t sum, gw_scale scale) {
    uint64_t product = gw_round_to_24_bits(gw_magnitude(sum)) * gw_magnitude(scale & ~127);
    uint64_t steps = gw_round_shift(gw_round_to_24_bits(product), scale & 127);
    int32_t size = steps > GW_SATURATED ? GW_SATURATED : (int32_t)steps;
    return (sum < 0) != (scale < 0) ? -size : size;
}

/* The same. Those roundings matter only within 2^-14 of a tie, so one product usually does. */
static inline int32_t gw_rescale(int32_t sum, gw_scale scale) {
    const uint32_t half = (uint32_t)1 << 31, margin = (uint32_t)1 << 18;
    int shift = (scale & 127) - 32;
    if (shift > 0) {
        int64_t product = (int64_t)sum * (scale & ~127);
        int32_t high = (int32_t)(product >> 32);
        uint32_t fraction = (uint32_t)high << (32 - shift) | (uint32_t)product >> shift;
        if (fraction - half + margin >= 2 * margin)
            return (high >> shift) + (int32_t)(fraction >> 31);
    }
    return gw_rescale_exactly(sum, scale);
}
