/* A vector of floats as wide as the target's registers. C's operators work on it lane by lane. */
#ifndef GW_VECTOR_C
#define GW_VECTOR_C
#include "base.c"

#if defined(GW_LANES) /* 4, 8 or 16: any width is right on any CPU, if slower */
#elif defined(__AVX512F__)
#define GW_LANES 16
#elif defined(__AVX__)
#define GW_LANES 8
#else
#define GW_LANES 4
#endif

typedef float gw_vec __attribute__((vector_size(4 * GW_LANES)));
/* Also the type of a comparison's result: all ones where it holds. */
typedef int32_t gw_ivec __attribute__((vector_size(4 * GW_LANES)));
typedef uint32_t gw_uvec __attribute__((vector_size(4 * GW_LANES)));
typedef float gw_unaligned __attribute__((vector_size(4 * GW_LANES), aligned(4), may_alias));

/* GW_EACH_LANE(f, x) is the list f(0, x), f(1, x) and so on. */
#define GW_FOUR_LANES(f, x, i) f(i, x), f(i + 1, x), f(i + 2, x), f(i + 3, x)
#define GW_EIGHT_LANES(f, x, i) GW_FOUR_LANES(f, x, i), GW_FOUR_LANES(f, x, i + 4)
#if GW_LANES == 16
#define GW_EACH_LANE(f, x) GW_EIGHT_LANES(f, x, 0), GW_EIGHT_LANES(f, x, 8)
#elif GW_LANES == 8
#define GW_EACH_LANE(f, x) GW_EIGHT_LANES(f, x, 0)
#else
#define GW_EACH_LANE(f, x) GW_FOUR_LANES(f, x, 0)
#endif
#define GW_SAME(lane, x) (x)
#define GW_XOR(lane, x) ((lane) ^ (x))

/* Lane i of the result is lane f(i, x) of a and b laid end to end. */
#if defined(__clang__)
#define GW_SHUFFLE(a, b, f, x) __builtin_shufflevector(a, b, GW_EACH_LANE(f, x))
#else
#define GW_SHUFFLE(a, b, f, x) __builtin_shuffle(a, b, (gw_ivec){GW_EACH_LANE(f, x)})
#endif

GW_INLINE gw_vec gw_splat(float x) { return (gw_vec){GW_EACH_LANE(GW_SAME, x)}; }
GW_INLINE gw_vec gw_load(const float *from) { return *(const gw_unaligned *)from; }
GW_INLINE void gw_store(float *to, gw_vec x) { *(gw_unaligned *)to = x; }

/* x, held in a register at this point. In a tile that fills the registers, gcc otherwise loads a
 * value again at each use, or reorders the sums until they spill. */
#if !defined(__clang__) && (GW_LANES == 8 && defined(__AVX__) || defined(__AVX512F__))
#define GW_PIN(x) __asm__ volatile("" : "+v"(x))
#elif !defined(__clang__) && GW_LANES == 4 && defined(__aarch64__)
#define GW_PIN(x) __asm__ volatile("" : "+w"(x))
#else
#define GW_PIN(x) (void)(x)
#endif
GW_INLINE gw_vec gw_pin(gw_vec x) {
    GW_PIN(x);
    return x;
}

/* sum + a * b, in the sums of products. gcc leaves NEON unused on 32-bit Arm, where it takes
 * numbers below 2^-126 for zero. That matters to a logarithm or a comparison, but not to these. */
#if defined(__arm__) && defined(__ARM_NEON) && GW_LANES == 4 && !defined(__clang__)
GW_INLINE gw_vec gw_multiply_add(gw_vec sum, gw_vec a, gw_vec b) {
    __asm__("vmla.f32 %q0, %q1, %q2" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}
#else
#define gw_multiply_add(sum, a, b) ((sum) + (a) * (b))
#endif

/* A mask of the first `count` lanes. */
GW_INLINE gw_ivec gw_first_lanes(int64_t count) {
    return (gw_ivec){GW_EACH_LANE(GW_XOR, 0)} < (int32_t)gw_min(count, GW_LANES);
}

/* Load the first min(count, GW_LANES) lanes and zero the rest. `count` must not be negative. */
GW_INLINE gw_vec gw_load_part(const float *from, int64_t count) {
    if (__builtin_expect(count >= GW_LANES, 1)) return gw_load(from);
#if GW_LANES == 16 && defined(__AVX512F__)
    return __builtin_ia32_loadups512_mask(from, gw_splat(0), (uint16_t)((1u << count) - 1));
#elif GW_LANES == 8 && defined(__AVX__)
    return __builtin_ia32_maskloadps256((const void *)from, gw_first_lanes(count));
#elif GW_LANES == 4 && defined(__wasm_simd128__) /* where memcpy calls into the engine */
    return (gw_vec){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#else
    float lanes[GW_LANES] = {0};
    memcpy(lanes, from, (size_t)count * sizeof(float));
    return gw_load(lanes);
#endif
}

/* Store the first min(count, GW_LANES) lanes. */
GW_INLINE void gw_store_part(float *to, gw_vec x, int64_t count) {
    if (__builtin_expect(count >= GW_LANES, 1)) {
        gw_store(to, x);
        return;
    }
#if GW_LANES == 16 && defined(__AVX512F__)
    __builtin_ia32_storeups512_mask(to, x, (uint16_t)((1u << count) - 1));
#elif GW_LANES == 8 && defined(__AVX__)
    __builtin_ia32_maskstoreps256((void *)to, gw_first_lanes(count), x);
#elif GW_LANES == 4 && defined(__wasm_simd128__)
    GW_REPEAT(i, count, 3) to[i] = x[i];
#else
    memcpy(to, &x, (size_t)count * sizeof(float));
#endif
}

GW_INLINE gw_vec gw_select(gw_ivec mask, gw_vec yes, gw_vec no) {
    return (gw_vec)((mask & (gw_ivec)yes) | (~mask & (gw_ivec)no));
}

/* x raised to `low`, and x lowered to `high`. A NaN in x stays; a NaN bound is ignored. */
#if GW_LANES == 16 && defined(__AVX512F__) && !defined(__clang__)
#define GW_BOUND(f, x, bound) __builtin_ia32_##f##ps512_mask(bound, x, x, (uint16_t)-1, 4)
GW_INLINE gw_vec gw_at_least(gw_vec x, gw_vec low) { return GW_BOUND(max, x, low); }
GW_INLINE gw_vec gw_at_most(gw_vec x, gw_vec high) { return GW_BOUND(min, x, high); }
#elif GW_LANES == 8 && defined(__AVX__)
GW_INLINE gw_vec gw_at_least(gw_vec x, gw_vec low) { return __builtin_ia32_maxps256(low, x); }
GW_INLINE gw_vec gw_at_most(gw_vec x, gw_vec high) { return __builtin_ia32_minps256(high, x); }
#elif GW_LANES == 4 && defined(__wasm_simd128__)
GW_INLINE gw_vec gw_at_least(gw_vec x, gw_vec low) { return __builtin_wasm_pmax_f32x4(x, low); }
GW_INLINE gw_vec gw_at_most(gw_vec x, gw_vec high) { return __builtin_wasm_pmin_f32x4(x, high); }
#else
GW_INLINE gw_vec gw_at_least(gw_vec x, gw_vec low) { return gw_select(low > x, low, x); }
GW_INLINE gw_vec gw_at_most(gw_vec x, gw_vec high) { return gw_select(high < x, high, x); }
#endif

GW_INLINE gw_vec gw_vclip(gw_vec x, float low, float high) {
    return gw_at_most(gw_at_least(x, gw_splat(low)), gw_splat(high));
}

/* NaN where either side is NaN: a mask of all ones is itself a NaN. */
GW_INLINE gw_vec gw_vmax(gw_vec a, gw_vec b) {
    return (gw_vec)((gw_ivec)gw_at_least(a, b) | (b != b));
}
GW_INLINE gw_vec gw_vmin(gw_vec a, gw_vec b) {
    return (gw_vec)((gw_ivec)gw_at_most(a, b) | (b != b));
}
GW_INLINE gw_vec gw_vabs(gw_vec x) { return (gw_vec)((gw_ivec)x & INT32_MAX); }

/* The sum and the maximum of a vector's lanes. */
#define GW_PARTNER(x, distance) GW_SHUFFLE(x, x, GW_XOR, (distance) % GW_LANES)
GW_INLINE float gw_lane_sum(gw_vec x) {
    if (GW_LANES > 8) x += GW_PARTNER(x, 8);
    if (GW_LANES > 4) x += GW_PARTNER(x, 4);
    x += GW_PARTNER(x, 2);
    return x[0] + x[1];
}
GW_INLINE float gw_lane_max(gw_vec x) {
    if (GW_LANES > 8) x = gw_vmax(x, GW_PARTNER(x, 8));
    if (GW_LANES > 4) x = gw_vmax(x, GW_PARTNER(x, 4));
    x = gw_vmax(x, GW_PARTNER(x, 2));
    return gw_vmax(x, GW_PARTNER(x, 1))[0];
}

#endif
