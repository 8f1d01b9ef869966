/* Elementary functions on whole vectors, good to a few units in the last place. */
#ifndef GW_VECTOR_MATH_C
#define GW_VECTOR_MATH_C
#include "vector.c"

/* The coefficients in this file are minimax fits, highest power first. */
#define GW_POLYNOMIAL(x, ...) \
    gw_horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

GW_INLINE gw_vec gw_horner(gw_vec x, const float *coefficients, int count) {
    gw_vec y = gw_splat(coefficients[0]);
    GW_REPEAT(i, count - 1, 8) y = y * x + coefficients[i + 1];
    return y;
}

/* Adding this rounds a small float to an integer n, and leaves n + 127 in the low bits, which a
 * shift turns into the float 2^n. */
#define GW_ROUNDER (0x1.8p23f + 127)
GW_INLINE gw_vec gw_power_of_two(gw_vec rounded) { return (gw_vec)((gw_uvec)rounded << 23); }

GW_INLINE gw_vec gw_with_sign_of(gw_vec magnitude, gw_vec x) {
    return (gw_vec)((gw_ivec)magnitude | ((gw_ivec)x & INT32_MIN));
}

/* exp(x) / 2^n, where n is the integer nearest to x / ln 2. */
GW_INLINE gw_vec gw_exp_fraction(gw_vec x, gw_vec n) {
    gw_vec r = x - n * 0.693145752f - n * 1.42860677e-6f;
    return GW_POLYNOMIAL(r, 0.00138145592f, 0.0083687352f, 0.041668389f, 0.166665211f,
                         0.49999994f, 1, 1);
}

GW_INLINE gw_vec gw_vexp(gw_vec x) {
    x = gw_vclip(x, -104, 89);
    gw_vec n = x * 1.44269502f + GW_ROUNDER - GW_ROUNDER;
    /* 2^n comes in two factors, so that the result can overflow or be subnormal. */
    gw_vec half = n * 0.5f + GW_ROUNDER, rest = n - (half - GW_ROUNDER) + GW_ROUNDER;
    return gw_exp_fraction(x, n) * gw_power_of_two(half) * gw_power_of_two(rest);
}

/* A quicker exp for x <= 0. What would be subnormal, and slow in later products, is zero. */
GW_INLINE gw_vec gw_vexp_negative(gw_vec x) {
    x = gw_at_least(x, gw_splat(-88));
    gw_vec rounded = x * 1.44269502f + GW_ROUNDER;
    return gw_exp_fraction(x, rounded - GW_ROUNDER) * gw_power_of_two(rounded);
}

/* 2^x for x in [-127, 0]. It is zero at the low end. */
GW_INLINE gw_vec gw_vexp2_negative(gw_vec x) {
    gw_vec rounded = x + GW_ROUNDER, r = x - (rounded - GW_ROUNDER);
    return gw_power_of_two(rounded) * GW_POLYNOMIAL(r, 0.00132647261f, 0.00967151299f,
                                                    0.0555073358f, 0.240222424f, 0.693147004f, 1);
}

GW_INLINE gw_vec gw_vlog(gw_vec x) {
    /* x = m 2^e with m in [1/sqrt 2, sqrt 2), and log m = 2 atanh((m - 1) / (m + 1)). */
    gw_ivec subnormal = x < 0x1p-126f;
    gw_uvec bits = (gw_uvec)gw_select(subnormal, x * 0x1p23f, x) - 0x3f3504f3u;
    gw_vec e = __builtin_convertvector(((gw_ivec)bits >> 23) - (subnormal & 23), gw_vec);
    gw_vec f = (gw_vec)((bits & 0x7fffffu) + 0x3f3504f3u) - 1.0f;
    gw_vec s = f / (f + 2.0f), z = s * s;
    gw_vec log_m = f - s * (f - z * GW_POLYNOMIAL(z, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3));
    gw_vec y = e * 1.42860677e-6f + log_m + e * 0.693145752f;
    y = gw_select(x < INFINITY, y, x);
    y = gw_select(x == 0.0f, gw_splat(-INFINITY), y);
    return gw_select(x < 0.0f, gw_splat(NAN), y);
}

GW_INLINE gw_vec gw_vsqrt(gw_vec x) {
#if GW_LANES == 8 && defined(__AVX__)
    return __builtin_ia32_sqrtps256(x);
#elif GW_LANES == 4 && defined(__wasm_simd128__)
    return __builtin_wasm_sqrt_f32x4(x);
#else
    for (int i = 0; i < GW_LANES; i++) x[i] = sqrtf(x[i]);
    return x;
#endif
}

GW_INLINE gw_vec gw_vsigmoid(gw_vec x) {
    gw_vec e = gw_vexp_negative(-gw_vabs(x));
    return gw_select(x < 0.0f, e, gw_splat(1)) / (1.0f + e);
}

GW_INLINE gw_vec gw_vtanh(gw_vec x) {
    gw_vec a = gw_vabs(x), z = a * a, e = gw_vexp_negative(-2.0f * a);
    gw_vec near = a + a * z * GW_POLYNOMIAL(z, -0.00572081795f, 0.0206538048f, -0.0537444316f,
                                            0.133315012f, -0.333332837f);
    return gw_with_sign_of(gw_select(a < 0.625f, near, (1.0f - e) / (1.0f + e)), x);
}

GW_INLINE gw_vec gw_verf(gw_vec x) {
    gw_vec a = gw_at_most(gw_vabs(x), gw_splat(4));
    gw_vec near = a * GW_POLYNOMIAL(a * a, 7.88912148e-05f, -0.000802084222f, 0.00518953521f,
                                    -0.0268544443f, 0.112836003f, -0.37612626f, 1.12837911f);
    gw_vec log2_erfc = GW_POLYNOMIAL(a, -0.00165970647f, 0.0213203076f, -0.12787205f,
                                     -0.944227993f, -1.61212289f, -0.00385446241f);
    return gw_with_sign_of(gw_select(a < 1.0f, near, 1.0f - gw_vexp2_negative(log2_erfc)), x);
}

/* x times the normal distribution function, whose tail is 2 to the power of a polynomial. */
GW_INLINE gw_vec gw_vgelu(gw_vec x) {
    gw_vec a = gw_at_most(gw_vabs(x), gw_splat(6));
    gw_vec tail = gw_vexp2_negative(
        GW_POLYNOMIAL(a, 2.28984527e-06f, 2.90896628e-06f, -0.000618387421f, 0.00771373371f,
                      -0.0529516079f, -0.459059298f, -1.15112281f, -0.999999642f));
    tail = (gw_vec)((gw_ivec)tail & (a < 6.0f));
    return x * gw_select(x < 0.0f, tail, 1.0f - tail);
}

GW_INLINE gw_vec gw_vgelu_tanh(gw_vec x) {
    return x * gw_vsigmoid(x * (1.59576912f + 0.0713548163f * x * x));
}

#endif
