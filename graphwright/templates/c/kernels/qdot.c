/* The few operations on bytes that each instruction set fills in for the integer products. */
#ifndef GW_QDOT_C
#define GW_QDOT_C
#include "byte_lanes.c"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>
#elif defined(__wasm_simd128__)
#include <wasm_simd128.h>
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
#elif GW_LANES == 4 && defined(__wasm_simd128__)
#define GW_QDOT(sum, a, b) sum + (gw_uvec)wasm_i32x4_dot_i16x8((v128_t)a, (v128_t)b)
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

/* The zero point of a result and the ends of its clip, in the forms that the stores use. */
typedef struct {
    gw_vec low, high;            /* less the zero point */
    gw_uvec zero;
    gw_uvec halves, least, flip; /* for unsigned bytes: the zero point, the low end, the way back */
} gw_qcodes;

GW_INLINE gw_qcodes gw_qcodes_of(int zero_point, int low, int high) {
    const gw_uvec none = {0};
    uint32_t flip = low < 0 ? 128 : 0;
    return (gw_qcodes){gw_splat((float)(low - zero_point)), gw_splat((float)(high - zero_point)),
                       none + (uint32_t)zero_point, none + (uint16_t)(zero_point + flip) * 0x00010001u,
                       none + ((uint32_t)low + flip) * 0x01010101u, none + flip * 0x01010101u};
}

/* Store the codes of the first min(count, GW_LANES) lanes. */
GW_INLINE void gw_qstore_one(uint8_t *to, gw_vec x, const gw_qcodes *codes, int64_t count) {
    gw_store_byte_lanes(to, (gw_ivec)(gw_qround(x, codes->low, codes->high) + codes->zero), count);
}

#if GW_LANES == 16 && defined(__AVX512BW__)
#define GW_QX86(name) _mm512_##name
typedef __m512i gw_qx86;
#elif GW_LANES == 8 && defined(__AVX2__)
#define GW_QX86(name) _mm256_##name
typedef __m256i gw_qx86;
#elif GW_LANES == 4 && defined(__SSE2__)
#define GW_QX86(name) _mm_##name
typedef __m128i gw_qx86;
#endif

/* The same for four whole vectors. */
GW_INLINE void gw_qstore_four(uint8_t *to, const gw_vec x[4], const gw_qcodes *codes) {
#if defined(GW_QX86)
    /* NaN and what is too low convert to INT32_MIN, and each step down to bytes saturates. */
    gw_qx86 words[4], halves[2];
    GW_UNROLL for (int j = 0; j < 4; j++)
        words[j] = GW_QX86(cvtps_epi32)(GW_QX86(min_ps)(codes->high, x[j]));
    GW_UNROLL for (int j = 0; j < 2; j++)
        halves[j] = GW_QX86(adds_epi16)(GW_QX86(packs_epi32)(words[2 * j], words[2 * j + 1]),
                                        (gw_qx86)codes->halves);
    gw_uvec bytes = (gw_uvec)GW_QX86(max_epu8)(GW_QX86(packus_epi16)(halves[0], halves[1]),
                                               (gw_qx86)codes->least);
    /* Packing works within each 128 bits, which leaves the groups of four transposed. */
#define GW_QPLACE(lane, groups) ((lane) % (groups) * 4 + (lane) / (groups))
    bytes = GW_SHUFFLE(bytes, bytes, GW_QPLACE, GW_LANES / 4) ^ codes->flip;
    memcpy(to, &bytes, sizeof bytes);
#else
    GW_UNROLL for (int j = 0; j < 4; j++) gw_qstore_one(to + j * GW_LANES, x[j], codes, GW_LANES);
#endif
}

/* Load the first min(count, GW_LANES) integers. */
GW_INLINE gw_uvec gw_qload_sums(const void *from, int64_t count) {
    return (gw_uvec)gw_load_part(from, count);
}

#endif
