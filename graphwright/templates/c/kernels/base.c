/* What every kernel needs: standard headers, integer helpers, a clock and aligned allocation. */
#ifndef GW_BASE_C
#define GW_BASE_C

#if !defined(_DEFAULT_SOURCE)
#define _DEFAULT_SOURCE /* POSIX declarations, even under -std=c11 */
#endif
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The kernels round by adding a constant and taking it off again, and find NaN by x != x. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__
#error "-ffast-math, -Ofast and their parts give wrong results: build this file without them"
#endif

#define GW_API static __attribute__((unused))
#define GW_INLINE static inline __attribute__((always_inline, unused))
/* For loops over registers, whose trip count is a constant. */
#if defined(__clang__)
#define GW_UNROLL _Pragma("clang loop unroll(full)")
#else
#define GW_UNROLL _Pragma("GCC unroll 16")
#endif
/* The same where `count` is a constant only once its function is inlined. clang unrolls before
 * that, and needs the limit. */
#define GW_REPEAT(i, count, limit) GW_UNROLL for (int i = 0; i < (limit); i++) if (i < (count))

enum { GW_CACHE_LINE = 64 };

/* AddressSanitizer sees an overrun only if each buffer is an allocation of its exact size. */
#if defined(__SANITIZE_ADDRESS__)
#define GW_EXACT_BUFFERS 1
#elif defined(__has_feature)
#define GW_EXACT_BUFFERS __has_feature(address_sanitizer)
#else
#define GW_EXACT_BUFFERS 0
#endif

GW_INLINE int64_t gw_min(int64_t a, int64_t b) { return a < b ? a : b; }
GW_INLINE int64_t gw_max(int64_t a, int64_t b) { return a > b ? a : b; }
GW_INLINE int64_t gw_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
GW_INLINE int64_t gw_round_up(int64_t a, int64_t b) { return gw_ceil_div(a, b) * b; }

GW_API int64_t gw_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Memory aligned to a cache line, for free(). NULL means failure, even for zero bytes. */
GW_API void *gw_alloc(int64_t bytes) {
    void *memory;
    return posix_memalign(&memory, GW_CACHE_LINE, (size_t)gw_max(bytes, 1)) ? NULL : memory;
}

GW_API float *gw_alloc_floats(int64_t count) { return gw_alloc(count * (int64_t)sizeof(float)); }

#endif
