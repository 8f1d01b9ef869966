/* Fourier transforms of any length in n log n steps, in double precision.
 *
 * A length that is no power of two becomes a convolution of one that is (Bluestein's method). */
#ifndef GW_FFT_C
#define GW_FFT_C
#include "base.c"

typedef struct {
    double re, im;
} gw_complex;

/* `line` holds the signal and then its spectrum. `chirp` and `filter` serve if size > length. */
typedef struct {
    int64_t length, size;
    gw_complex *line, *roots, *chirp, *filter;
} gw_fft;

static inline gw_complex gw_times(gw_complex a, gw_complex b) {
    return (gw_complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static inline gw_complex gw_conjugate(gw_complex a) { return (gw_complex){a.re, -a.im}; }

/* The point that lies `part / whole` of a turn clockwise from 1. */
static inline gw_complex gw_unit_root(int64_t part, int64_t whole) {
    double angle = -6.283185307179586476925 * (double)part / (double)whole;
    return (gw_complex){cos(angle), sin(angle)};
}

/* Transform `plan->size` items in place. */
static void gw_butterflies(const gw_fft *plan, gw_complex *x) {
    int64_t size = plan->size;
    for (int64_t i = 1, mirror = 0; i < size; i++) {
        int64_t bit = size / 2;
        for (; mirror & bit; bit /= 2) mirror ^= bit;
        mirror ^= bit;
        if (i < mirror) {
            gw_complex held = x[i];
            x[i] = x[mirror];
            x[mirror] = held;
        }
    }
    for (int64_t half = 1, step = size / 2; half < size; half *= 2, step /= 2)
        for (gw_complex *run = x; run < x + size; run += 2 * half)
            for (int64_t i = 0; i < half; i++) {
                gw_complex a = run[i], b = gw_times(run[half + i], plan->roots[i * step]);
                run[i] = (gw_complex){a.re + b.re, a.im + b.im};
                run[half + i] = (gw_complex){a.re - b.re, a.im - b.im};
            }
}

/* `memory` has room for 11 * length complex numbers. */
static gw_fft gw_plan_fft(int64_t length, void *memory) {
    int64_t size = 1, least = length & (length - 1) ? 2 * length - 1 : length;
    while (size < least) size *= 2;
    gw_complex *line = memory, *roots = line + size, *chirp = roots + size / 2;
    gw_fft plan = {length, size, line, roots, chirp, chirp + length};
    for (int64_t i = 0; i < size / 2; i++) roots[i] = gw_unit_root(i, size);
    if (size == length) return plan;
    for (int64_t i = 0; i < size; i++) plan.filter[i] = (gw_complex){0, 0};
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i + 1) % (2 * length), i++) {
        chirp[i] = gw_unit_root(square, 2 * length);
        gw_complex tap = {chirp[i].re / (double)size, -chirp[i].im / (double)size};
        plan.filter[i] = plan.filter[(size - i) % size] = tap;
    }
    gw_butterflies(&plan, plan.filter);
    return plan;
}

/* The forward transform of the plan's line, in place. */
static void gw_run_fft(const gw_fft *plan) {
    gw_complex *x = plan->line;
    if (plan->size == plan->length) {
        gw_butterflies(plan, x);
        return;
    }
    for (int64_t i = 0; i < plan->size; i++)
        x[i] = i < plan->length ? gw_times(x[i], plan->chirp[i]) : (gw_complex){0, 0};
    gw_butterflies(plan, x);
    for (int64_t i = 0; i < plan->size; i++) x[i] = gw_conjugate(gw_times(x[i], plan->filter[i]));
    gw_butterflies(plan, x);
    for (int64_t i = 0; i < plan->length; i++) x[i] = gw_times(gw_conjugate(x[i]), plan->chirp[i]);
}
#endif
