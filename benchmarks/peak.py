"""The most float32 multiply-adds that this CPU does in a second, measured."""

from __future__ import annotations

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

from graphwright.runtime.store.libraries import build_library
from graphwright.runtime.timing import wait_until_idle

_STEPS = 20_000_000
_TRIES = 7
_SOURCE = """
#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif
typedef float vector __attribute__((vector_size(4 * LANES)));

/* Independent chains in registers, enough of them to hide the latency. Returns the work done. */
double multiply_add(long steps) {
    volatile vector seed = (vector){0} + 0.5f;
    vector factor = seed, term = seed, sums[CHAINS];
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++) sums[i] = seed;
    for (long step = 0; step < steps; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + term;
    }
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++) seed = sums[i];
    return (double)steps * CHAINS * LANES;
}
"""


def peak_rate(threads: int) -> float:
    """The best of a few tries, with the loop running on ``threads`` threads at once."""
    loop = ctypes.CDLL(str(build_library(_SOURCE))).multiply_add
    loop.restype, loop.argtypes = ctypes.c_double, [ctypes.c_long]
    wait_until_idle()
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_TRIES):
            start = time.perf_counter()
            work = sum(pool.map(loop, [_STEPS] * threads))
            rates.append(work / (time.perf_counter() - start))
    return max(rates)
