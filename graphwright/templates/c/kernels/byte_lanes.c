/* Bytes in the 32-bit lanes of a vector: loads that widen, stores that narrow, and rounding. */
#ifndef GW_BYTE_LANES_C
#define GW_BYTE_LANES_C
#include "vector.c"

#if GW_LANES == 16 && defined(__AVX512BW__) && defined(__AVX512VL__)
#define GW_BYTE_LANES_AVX512
#elif GW_LANES == 8 && defined(__AVX2__) && !defined(__clang__)
#define GW_BYTE_LANES_AVX2 /* gcc would convert lane by lane */
#endif

typedef char gw_sixteen_bytes __attribute__((vector_size(16)));
typedef int8_t gw_signed_lanes __attribute__((vector_size(GW_LANES)));
typedef uint8_t gw_unsigned_lanes __attribute__((vector_size(GW_LANES)));

GW_INLINE gw_ivec gw_splat_lanes(int32_t x) { return (gw_ivec){GW_EACH_LANE(GW_SAME, x)}; }

/* Copy fewer than GW_LANES bytes, without the call that memcpy would make. */
GW_INLINE void gw_copy_few_bytes(uint8_t *to, const uint8_t *from, int64_t count) {
    GW_UNROLL for (int part = GW_LANES / 2; part; part /= 2)
        if (count & part) memcpy(to, from, (size_t)part), to += part, from += part;
}

/* The first min(count, GW_LANES) bytes, and zeros after them. `count` must not be negative. */
GW_INLINE gw_ivec gw_load_byte_lanes(const void *from, int64_t count, bool is_signed) {
    gw_unsigned_lanes bytes = {0};
    if (__builtin_expect(count >= GW_LANES, 1)) {
        memcpy(&bytes, from, GW_LANES);
    } else {
#if defined(GW_BYTE_LANES_AVX512)
        bytes = (gw_unsigned_lanes)__builtin_ia32_loaddquqi128_mask(from, (gw_sixteen_bytes){0},
                                                                    (uint16_t)((1u << count) - 1));
#else
        uint8_t few[GW_LANES] = {0};
        gw_copy_few_bytes(few, from, count);
        memcpy(&bytes, few, GW_LANES);
#endif
    }
#if defined(GW_BYTE_LANES_AVX512) && !defined(__clang__)
    gw_sixteen_bytes narrow = (gw_sixteen_bytes)bytes;
    return is_signed ? __builtin_ia32_pmovsxbd512_mask(narrow, (gw_ivec){0}, 0xffff)
                     : __builtin_ia32_pmovzxbd512_mask(narrow, (gw_ivec){0}, 0xffff);
#elif defined(GW_BYTE_LANES_AVX2)
    typedef int64_t halves __attribute__((vector_size(16)));
    gw_sixteen_bytes narrow = (gw_sixteen_bytes)(halves){(int64_t)bytes, 0};
    return is_signed ? __builtin_ia32_pmovsxbd256(narrow) : __builtin_ia32_pmovzxbd256(narrow);
#else
    return is_signed ? __builtin_convertvector((gw_signed_lanes)bytes, gw_ivec)
                     : __builtin_convertvector(bytes, gw_ivec);
#endif
}

/* Store the low byte of each of the first min(count, GW_LANES) lanes. */
GW_INLINE void gw_store_byte_lanes(void *to, gw_ivec x, int64_t count) {
#if defined(GW_BYTE_LANES_AVX512)
    if (__builtin_expect(count < GW_LANES, 0)) {
        __builtin_ia32_pmovdb512mem_mask(to, x, (uint16_t)((1u << count) - 1));
        return;
    }
    __auto_type bytes = __builtin_ia32_pmovdb512_mask(x, (gw_sixteen_bytes){0}, 0xffff);
#elif defined(GW_BYTE_LANES_AVX2)
    typedef char wide __attribute__((vector_size(32)));
    x = (gw_ivec)__builtin_ia32_pshufb256((wide)x, (wide)gw_splat_lanes(0x0c080400));
    gw_ivec bytes = __builtin_shuffle(x, (gw_ivec){0, 4, 0, 4, 0, 4, 0, 4});
#else
    gw_unsigned_lanes bytes = __builtin_convertvector(x, gw_unsigned_lanes);
#endif
    if (__builtin_expect(count >= GW_LANES, 1)) {
        memcpy(to, &bytes, GW_LANES);
        return;
    }
    uint8_t few[GW_LANES];
    memcpy(few, &bytes, GW_LANES);
    gw_copy_few_bytes(to, few, count);
}

#if defined(GW_BYTE_LANES_AVX512) && !defined(__clang__)
GW_INLINE gw_ivec gw_larger_lanes(gw_ivec a, gw_ivec b) {
    return __builtin_ia32_pmaxsd512_mask(a, b, a, 0xffff);
}
GW_INLINE gw_ivec gw_smaller_lanes(gw_ivec a, gw_ivec b) {
    return __builtin_ia32_pminsd512_mask(a, b, a, 0xffff);
}
#elif defined(GW_BYTE_LANES_AVX2)
GW_INLINE gw_ivec gw_larger_lanes(gw_ivec a, gw_ivec b) { return __builtin_ia32_pmaxsd256(a, b); }
GW_INLINE gw_ivec gw_smaller_lanes(gw_ivec a, gw_ivec b) { return __builtin_ia32_pminsd256(a, b); }
#else
GW_INLINE gw_ivec gw_larger_lanes(gw_ivec a, gw_ivec b) { return (a & (a > b)) | (b & ~(a > b)); }
GW_INLINE gw_ivec gw_smaller_lanes(gw_ivec a, gw_ivec b) { return (b & (a > b)) | (a & ~(a > b)); }
#endif

/* round(steps) + zero_point within [low, high], with ties to even. NaN gives one of the two. */
GW_INLINE gw_ivec gw_round_lanes(gw_vec steps, int32_t zero_point, int32_t low, int32_t high) {
    /* The sum is rounded to an integer, and its bits rise with it wherever it is positive. */
    const int32_t zero = 0x4b400000 - zero_point;
    gw_ivec bits = gw_larger_lanes((gw_ivec)(steps + 0x1.8p23f), gw_splat_lanes(zero + low));
    return gw_smaller_lanes(bits, gw_splat_lanes(zero + high)) - zero;
}

#endif
