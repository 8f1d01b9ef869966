/* The few operations on bytes that each instruction set fills in for the integer products. */
#ifndef GW_QDOT_C
#define GW_QDOT_C
#include "byte_lanes.c"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>
#endif

/* A lane of 32 bits holds GW_QSTEP neighbours along the depth of a product. gw_qdot multiplies
 * those of two lanes and adds the products to a sum, which wraps and never saturates. Weights are
 * int8_t, and activations are brought to gw_qleft. Without an instruction for four bytes, both
 * sides are widened to 16 bits: pmaddubsw would saturate. */
#if GW_LANES == 16 && defined(__AVX512VNNI__)
#define GW_QSTEP 4
typedef uint8_t gw_qleft;
#define GW_QDOT(sum, a, b) _mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b)
#elif GW_LANES == 8 && defined(__AVXVNNI__)
#define GW_QSTEP 4
typedef uint8_t gw_qleft;
#define GW_QDOT(sum, a, b) _mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b)
#elif GW_LANES == 4 && defined(__ARM_FEATURE_DOTPROD)
#define GW_QSTEP 4
typedef int8_t gw_qleft;
#define GW_QDOT(sum, a, b) vdotq_s32((int32x4_t)sum, (int8x16_t)a, (int8x16_t)b)
#else
#define GW_QSTEP 2
typedef uint16_t gw_qleft;
#if GW_LANES == 16 && defined(__AVX512BW__)
#define GW_QDOT(sum, a, b) sum + (gw_uvec)_mm512_madd_epi16((__m512i)a, (__m512i)b)
#define GW_QWIDEN(sign, bytes) _mm512_cvtep##sign##8_epi16((__m256i)bytes)
#elif GW_LANES == 8 && defined(__AVX2__)
#define GW_QDOT(sum, a, b) sum + (gw_uvec)_mm256_madd_epi16((__m256i)a, (__m256i)b)
#define GW_QWIDEN(sign, bytes) _mm256_cvtep##sign##8_epi16((__m128i)bytes)
#elif GW_LANES == 4 && defined(__SSE2__)
#define GW_QDOT(sum, a, b) sum + (gw_uvec)_mm_madd_epi16((__m128i)a, (__m128i)b)
#else
#define GW_QDOT(sum, a, b)                                     \
    sum + (gw_uvec)((gw_ivec)(a >> 16) * ((gw_ivec)b >> 16) + \
                    (gw_ivec)(a & 0xffff) * ((gw_ivec)(b << 16) >> 16))
#endif
#endif

GW_INLINE gw_uvec gw_qdot(gw_uvec sum, gw_uvec a, gw_uvec b) {
    return (gw_uvec)(GW_QDOT(sum, a, b));
}

enum { GW_QITEMS = GW_QSTEP * GW_LANES }; /* the factors in a vector */

/* What to add to an activation to get its gw_qleft. Its low byte is a mask that does so by xor. */
GW_INLINE int gw_qshift(bool is_signed) { return 128 * (is_signed - ((gw_qleft)-1 < 1)); }

typedef int8_t gw_qweights __attribute__((vector_size(GW_QITEMS)));
typedef uint8_t gw_qbytes __attribute__((vector_size(GW_QITEMS)));
typedef int16_t gw_qpairs __attribute__((vector_size(4 * GW_LANES)));
#if GW_QSTEP == 4
#define GW_QWIDEN(sign, bytes) bytes
#elif !defined(GW_QWIDEN)
#define GW_QWIDEN(sign, bytes) __builtin_convertvector(bytes, gw_qpairs)
#endif

GW_INLINE gw_uvec gw_qload_weights(const int8_t *from) {
    gw_qweights bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (gw_uvec)GW_QWIDEN(i, bytes);
}

/* GW_QITEMS activations, as gw_qleft. */
GW_INLINE gw_uvec gw_qload_left(const uint8_t *from, uint8_t shift) {
    gw_qbytes bytes;
    memcpy(&bytes, from, sizeof bytes);
    bytes ^= shift;
    return (gw_uvec)GW_QWIDEN(u, bytes);
}

/* Store four whole vectors, whose lanes are within [0, 255], each byte xor `flip`. */
GW_INLINE void gw_qstore_four(uint8_t *to, const gw_uvec x[4], uint8_t flip) {
#if GW_LANES == 16 && defined(__AVX512BW__)
#define GW_QPACK(kind, a, b) (gw_uvec) _mm512_##kind((__m512i)a, (__m512i)b)
#elif GW_LANES == 8 && defined(__AVX2__)
#define GW_QPACK(kind, a, b) (gw_uvec) _mm256_##kind((__m256i)a, (__m256i)b)
#elif GW_LANES == 4 && defined(__SSE2__)
#define GW_QPACK(kind, a, b) (gw_uvec) _mm_##kind((__m128i)a, (__m128i)b)
#endif
#if defined(GW_QPACK)
    /* These instructions work within each 128 bits, which leaves the groups of four transposed. */
#define GW_QPLACE(lane, groups) ((lane) % (groups) * 4 + (lane) / (groups))
    gw_uvec bytes = GW_QPACK(packus_epi16, GW_QPACK(packs_epi32, x[0], x[1]),
                             GW_QPACK(packs_epi32, x[2], x[3]));
    bytes = GW_SHUFFLE(bytes, bytes, GW_QPLACE, GW_LANES / 4) ^ flip * 0x01010101u;
    memcpy(to, &bytes, sizeof bytes);
#else
    GW_UNROLL for (int j = 0; j < 4; j++)
        gw_store_byte_lanes(to + j * GW_LANES, (gw_ivec)x[j] ^ flip, GW_LANES);
#endif
}

/* x clamped, then rounded with ties to even. In that order no compiler fuses the rounding with the
 * multiplication that gave x, which would break some ties the other way. */
GW_INLINE gw_uvec gw_qround(gw_vec x, gw_vec low, gw_vec high) {
#if GW_LANES == 16 && defined(__AVX512F__)
    return (gw_uvec)_mm512_cvtps_epi32(_mm512_min_ps(_mm512_max_ps(x, low), high));
#elif GW_LANES == 8 && defined(__AVX__)
    return (gw_uvec)_mm256_cvtps_epi32(_mm256_min_ps(_mm256_max_ps(x, low), high));
#else
    /* Adding this rounds a small float, and leaves that integer in the low bits. */
    const gw_vec rounder = gw_splat(0x1.8p23f);
    return (gw_uvec)(gw_at_most(gw_select(x > low, x, low), high) + rounder) - (gw_uvec)rounder;
#endif
}

/* Load the first min(count, GW_LANES) integers. */
GW_INLINE gw_uvec gw_qload_sums(const void *from, int64_t count) {
    return (gw_uvec)gw_load_part(from, count);
}

#endif
