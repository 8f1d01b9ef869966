/* A fixed-point multiplier with the 24 bits of a float32. It stands for
 * (scale & ~127) / 2^(scale & 127), and the shift is from 10 to 63. */
typedef int32_t gw_scale;

/* A number of steps that saturates whatever the zero point. */
#define GW_SATURATED 512

static inline uint32_t gw_magnitude(int32_t x) {
    return x < 0 ? 0u - (uint32_t)x : (uint32_t)x;
}
