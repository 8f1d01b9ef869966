/* What every kernel needs: standard headers, integer helpers and aligned allocation. */
#ifndef GW_BASE_C
#define GW_BASE_C

#if !defined(_DEFAULT_SOURCE)
#define _DEFAULT_SOURCE /* POSIX declarations, even under -std=c11 */
#endif
#if !defined(_DARWIN_C_SOURCE)
#define _DARWIN_C_SOURCE
#endif
#if !defined(_FILE_OFFSET_BITS)
#define _FILE_OFFSET_BITS 64
#endif
#if !defined(_CRT_SECURE_NO_WARNINGS)
#define _CRT_SECURE_NO_WARNINGS /* Microsoft's headers would warn of standard functions */
#endif
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if (defined(__unix__) || defined(__APPLE__)) && !defined(__wasm__) && !defined(_WIN32)
#define GW_POSIX 1
#else
#define GW_POSIX 0
#endif

/* gcc for 64-bit Windows aligns the stack to 16 bytes, yet moves wider vectors there as if they
 * were aligned. The unaligned moves are as fast. */
#if defined(_WIN64) && defined(__AVX__) && !defined(__clang__)
#define GW_REPLACE(a, b) __asm__(".macro " #a " operands:vararg\n" #b " \\operands\n.endm")
GW_REPLACE(vmovaps, vmovups);
GW_REPLACE(vmovapd, vmovupd);
GW_REPLACE(vmovdqa, vmovdqu);
GW_REPLACE(vmovdqa32, vmovdqu32);
GW_REPLACE(vmovdqa64, vmovdqu64);
#endif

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

/* Memory aligned to a cache line, for gw_free(). NULL means failure, even for zero bytes. */
GW_API void *gw_alloc(int64_t bytes) {
    if (bytes > PTRDIFF_MAX - GW_CACHE_LINE) return NULL;
#if GW_POSIX
    void *memory;
    return posix_memalign(&memory, GW_CACHE_LINE, (size_t)gw_max(bytes, 1)) ? NULL : memory;
#else
    /* The byte before the aligned memory says how far back the allocation starts. */
    unsigned char *start = malloc((size_t)gw_max(bytes, 1) + GW_CACHE_LINE);
    if (!start) return NULL;
    size_t gap = GW_CACHE_LINE - (uintptr_t)start % GW_CACHE_LINE;
    start[gap - 1] = (unsigned char)gap;
    return start + gap;
#endif
}

GW_API void gw_free(void *memory) {
    unsigned char *start = memory;
    free(GW_POSIX || !start ? start : start - start[-1]);
}

GW_API float *gw_alloc_floats(int64_t count) { return gw_alloc(count * (int64_t)sizeof(float)); }

#endif
