/* Random numbers from SplitMix64, whose whole state is one counter. Not for secrets. */
#ifndef GW_RANDOM_C
#define GW_RANDOM_C
#include "platform.c"

#define GW_RANDOM_STEP 0x9e3779b97f4a7c15u

/* The one part of a model that runs change. Each takes a state of its own from it, atomically. */
typedef struct {
    uint64_t seed;
#if GW_THREADS
    atomic_uintptr_t splits;
#else
    uint64_t splits;
#endif
} gw_generator;

GW_API bool gw_random_seed(gw_generator *generator, uint64_t seed) {
    generator->seed = seed;
    generator->splits = 0;
    return true;
}

GW_INLINE uint64_t gw_random_mix(uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

GW_API uint64_t gw_random_split(const gw_generator *generator) {
    uint64_t earlier = ((gw_generator *)generator)->splits++;
    return gw_random_mix(generator->seed + earlier * GW_RANDOM_STEP);
}

/* A seed that differs between models and between processes where there is a clock. */
GW_API uint64_t gw_random_fresh(const void *place) {
    return gw_date() ^ (uint64_t)(uintptr_t)place << 16;
}

/* One of the 2^bits evenly spaced numbers from 0 to below 1. */
GW_INLINE double gw_random_uniform(uint64_t *state, int bits) {
    uint64_t z = gw_random_mix(*state += GW_RANDOM_STEP);
    return (double)(z >> (64 - bits)) / (double)((uint64_t)1 << bits);
}

/* A standard normal number, by Marsaglia's polar method. */
GW_API double gw_random_normal(uint64_t *state) {
    for (;;) {
        double u = 2 * gw_random_uniform(state, 53) - 1, v = 2 * gw_random_uniform(state, 53) - 1;
        double radius = u * u + v * v;
        if (radius > 0 && radius < 1) return u * sqrt(-2 * log(radius) / radius);
    }
}

#endif
