/* Arithmetic on single items where C has no operator, or one that can trap. */
#ifndef GW_SCALAR_C
#define GW_SCALAR_C
#include "sizes.c"

/* gcc's -O2 vectorises only loops of a known length. */
#if defined(__clang__)
#define GW_VECTORIZED static
#define GW_INDEPENDENT
#else
#define GW_VECTORIZED static __attribute__((optimize("vect-cost-model=dynamic", "no-trapping-math")))
#define GW_INDEPENDENT _Pragma("GCC ivdep")
#endif

/* NaN where either side is NaN. */
#define GW_LARGER(a, b) ((b) > (a) || (b) != (b) ? (b) : (a))
#define GW_SMALLER(a, b) ((b) < (a) || (b) != (b) ? (b) : (a))

/* Towards zero. NaN and whatever is out of range give the lowest value, as on x86. */
#define gw_to_int32(x) ((x) > -0x1p31f && (x) < 0x1p31f ? (int32_t)(x) : INT32_MIN)
GW_INLINE int64_t gw_to_int64(double x) { return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN; }
GW_INLINE uint64_t gw_to_uint64(double x) {
    return x >= 0 && x < 0x1p64 ? (uint64_t)x : (uint64_t)gw_to_int64(x);
}

/* The remainder with the sign of b. */
GW_INLINE double gw_float_mod(double a, double b) {
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

GW_INLINE uint64_t gw_power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent /= 2, base *= base)
        if (exponent % 2) result *= base;
    return result;
}

typedef union {
    float value;
    uint32_t bits;
} gw_float_bits;

GW_INLINE float gw_from_bfloat16(uint16_t x) {
    return (gw_float_bits){.bits = (uint32_t)x << 16}.value;
}

GW_INLINE uint16_t gw_to_bfloat16(float x) {
    uint32_t bits = (gw_float_bits){x}.bits;
    return (uint16_t)(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

GW_INLINE float gw_from_float16(uint16_t x) {
    uint32_t magnitude = x & 0x7fffu;
    gw_float_bits y = {.bits = (magnitude << 13) + ((magnitude >= 0x7c00 ? 224u : 112u) << 23)};
    if (magnitude < 0x400) y.value = (float)(int32_t)magnitude * 0x1p-24f;
    y.bits |= (x & 0x8000u) << 16;
    return y.value;
}

GW_INLINE uint16_t gw_to_float16(float x) {
    gw_float_bits y = {fabsf(x)};
    uint32_t half = (y.bits - (112u << 23) + 0xfff + (y.bits >> 13 & 1)) >> 13;
    /* The floats from 0.5 up lie as far apart as subnormal halves, so the sum does the rounding. */
    if (y.value < 0x1p-14f) half = (gw_float_bits){y.value + 0.5f}.bits & 0x7ff;
    if (!(y.value < 65520.0f)) half = x != x ? 0x7e00 : 0x7c00;
    return (uint16_t)(half | ((gw_float_bits){x}.bits >> 16 & 0x8000));
}

/* A float with an odd last bit if it is inexact, which rounds to half precision as x would. */
GW_INLINE float gw_round_to_odd(double x) {
    gw_float_bits y = {(float)x};
    if (y.value != x && x == x) y.bits = (y.bits - (fabsf(y.value) > fabs(x))) | 1;
    return y.value;
}

#endif
