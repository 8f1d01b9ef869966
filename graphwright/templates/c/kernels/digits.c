/* A row of floats times 4-bit codes, by dot products of bytes.
 *
 * Turning each code into a float takes longer than reading it from memory. Instead, each run of 32
 * floats becomes integers of 23 bits that share an exponent, and each of those three signed bytes,
 * its digits. Their sums with the codes are exact. The one rounding is about as large as that of
 * adding floats, unless a huge item has a weight of zero and small ones decide the result. So each
 * output's error is bounded as it is summed, and the caller uses floats where that is too much. */
#ifndef GW_DIGITS_C
#define GW_DIGITS_C
#include "compressed.c"
#include "prefetch.c"
#include "qdot.c"

enum {
    GW_RUN = 32,
    GW_DIGITS = 3,
    GW_DIGIT_RANGE = 22, /* items are at most 2^22, so a run's sum with steps up to 15 fits 32 bits */
    GW_FEWEST_FOR_DIGITS = 128 /* rows, and columns */
};

/* The most that an output's error may be, as a share of the sum of its runs' magnitudes. The like
 * bound for a sum of 1,024 floats is the same. */
#define GW_DIGIT_TOLERANCE 0x1p-14f

typedef struct {
    int8_t digits[GW_DIGITS][GW_RUN]; /* the lowest first */
    int32_t sum;                      /* of the integers */
    float unit;                       /* what an integer of 1 stands for, or NaN if nothing can */
} gw_digits;

/* Add the products of four codes in [0, 15] with four digits to each lane. pmaddubsw keeps a lane
 * as two sums of 16 bits, which a run cannot overflow, and GW_WHOLE_SUM joins them. */
#if GW_QSTEP == 2 && GW_LANES == 16 && defined(__AVX512BW__)
#define GW_PAIRS(name, a, b) (gw_uvec) _mm512_##name##_epi16((__m512i)(a), (__m512i)(b))
#elif GW_QSTEP == 2 && GW_LANES == 8 && defined(__AVX2__)
#define GW_PAIRS(name, a, b) (gw_uvec) _mm256_##name##_epi16((__m256i)(a), (__m256i)(b))
#endif
#if defined(GW_PAIRS)
#define GW_HAS_DIGIT_DOT true
#define GW_DIGIT_DOT(sum, codes, digits) GW_PAIRS(add, sum, GW_PAIRS(maddubs, codes, digits))
#define GW_WHOLE_SUM(sum) GW_PAIRS(madd, sum, (gw_uvec){0} + 0x10001)
#else
#define GW_HAS_DIGIT_DOT (GW_QSTEP == 4)
#define GW_DIGIT_DOT gw_qdot
#define GW_WHOLE_SUM(sum) (sum)
#endif

GW_INLINE bool gw_suits_digits(const gw_compressed *b) {
    return GW_HAS_DIGIT_DOT && b->bits == 4 && b->k % GW_RUN == 0 && b->block % GW_RUN == 0 &&
           gw_min(b->k, b->n) >= GW_FEWEST_FOR_DIGITS;
}

static void gw_split_run(const float *a, gw_digits *run) {
    gw_vec top = gw_splat(0);
    for (int i = 0; i < GW_RUN; i += GW_LANES) top = gw_vmax(top, gw_vabs(gw_load(a + i)));
    float largest = gw_lane_max(top);
    if (!(largest > 0x1p-60f && largest < 0x1p60f)) {
        *run = (gw_digits){.unit = largest == 0 ? 0 : NAN};
        return;
    }
    /* The power of two above the largest item is 2^GW_DIGIT_RANGE units. */
    run->unit = ((gw_vec)((gw_uvec)gw_splat(largest) >> 23 << 23))[0] / (1 << (GW_DIGIT_RANGE - 1));
    const gw_vec limit = gw_splat(1 << GW_DIGIT_RANGE);
    gw_uvec sum = {0};
    for (int i = 0; i < GW_RUN; i += GW_LANES) {
        gw_uvec x = gw_qround(gw_load(a + i) * (1 / run->unit), -limit, limit);
        sum += x;
        /* With 128 added to each, the digits are the integer's bytes. */
        x = (x + 0x808080) ^ 0x808080;
        GW_UNROLL for (int d = 0; d < GW_DIGITS; d++)
            gw_store_byte_lanes((uint8_t *)run->digits[d] + i, (gw_ivec)(x >> 8 * d & 255), GW_LANES);
    }
    run->sum = 0;
    for (int lane = 0; lane < GW_LANES; lane++) run->sum += (int32_t)sum[lane];
}

/* The runs of a[m, k], in the pool's shared scratch. NULL if memory runs out. */
GW_API const gw_digits *gw_digits_of(gw_pool *pool, const float *a, int64_t a_stride, int64_t m,
                                     int64_t k) {
    int64_t count = k / GW_RUN;
    gw_digits *runs = gw_shared_scratch(pool, m * count * (int64_t)sizeof *runs);
    for (int64_t i = 0; runs && i < m; i++)
        for (int64_t j = 0; j < count; j++)
            gw_split_run(a + i * a_stride + j * GW_RUN, runs + i * count + j);
    return runs;
}

/* A run's integers times the codes plus 8, for vector j and the one that shares its words. */
GW_INLINE void gw_run_sums(const gw_digits *run, const uint8_t *at, int j, gw_uvec whole[2]) {
    gw_uvec sum[2][GW_DIGITS] = {{{0}}};
    GW_UNROLL for (int i = 0; i < GW_RUN; i += GW_GROUP, at += gw_group_bytes(4)) {
        /* A group is a cache line, and the vectors take turns to fetch one. */
        if (i / GW_GROUP % (GW_STRIP_VECTORS / 2) == 0) gw_prefetch_ahead(at + j * GW_CACHE_LINE);
        gw_uvec words = gw_code_words(at, j) ^ 0x88888888;
        gw_uvec halves[2] = {words & 0x0f0f0f0f, words >> 4 & 0x0f0f0f0f};
        GW_UNROLL for (int d = 0; d < GW_DIGITS; d++) {
            uint32_t four;
            memcpy(&four, run->digits[d] + i, sizeof four);
            GW_UNROLL for (int half = 0; half < 2; half++) {
                gw_uvec next = GW_DIGIT_DOT(sum[half][d], halves[half], (gw_uvec){0} + four);
                GW_PIN(next);
                sum[half][d] = next;
            }
        }
    }
    GW_UNROLL for (int half = 0; half < 2; half++) {
        whole[half] = (gw_uvec){0};
        GW_UNROLL for (int d = 0; d < GW_DIGITS; d++) whole[half] += GW_WHOLE_SUM(sum[half][d]) << 8 * d;
    }
}

/* One row's runs times the strip at `at`. False if an output may not be within the tolerance. */
GW_INLINE bool gw_digits_times_strip(const gw_digits *run, const gw_compressed *b, const uint8_t *at,
                                     gw_vec total[GW_STRIP_VECTORS]) {
    /* Each item is off by half a unit at most, and a code is at most 15 from its zero point. */
    const float least_sum = GW_RUN * 15 * 0.5f / GW_DIGIT_TOLERANCE;
    gw_vec margin[GW_STRIP_VECTORS];
    GW_ACROSS_STRIP total[j] = margin[j] = gw_splat(0);
    const uint8_t *block = at;
    for (int64_t i = 0, end = 0; i < b->k; i += GW_RUN, run++) {
        if (i == end) {
            GW_REPEAT(line, 2 + b->has_zero_points, 3) gw_prefetch_ahead(at + line * GW_CACHE_LINE);
            block = at, at += gw_block_head(b->has_zero_points), end += b->block;
        }
        /* Unrolled, this loop would hold all the digits in registers, of which AVX2 has too few. */
        for (int low = 0; low < GW_STRIP_VECTORS / 2; low++) {
            gw_uvec whole[2];
            gw_run_sums(run, at, low, whole);
            GW_UNROLL for (int half = 0; half < 2; half++) {
                int j = low + half * GW_STRIP_VECTORS / 2;
                gw_ivec zero = (gw_ivec){0} + 8;
                if (b->has_zero_points) zero += gw_load_codes(block + gw_block_head(false) + j * GW_LANES);
                gw_ivec steps = (gw_ivec)(whole[half] - (gw_uvec)(zero * run->sum));
                gw_vec sum = __builtin_convertvector(steps, gw_vec);
                gw_vec scales = gw_block_scales(block, j) * run->unit;
                total[j] += sum * scales;
                margin[j] += (gw_vabs(sum) - least_sum) * gw_vabs(scales);
            }
        }
        at += GW_RUN / GW_GROUP * gw_group_bytes(4);
    }
    gw_vec shortfall = gw_splat(0);
    GW_ACROSS_STRIP shortfall = gw_vmax(shortfall, -margin[j]);
    return gw_lane_max(shortfall) <= 0;
}

#endif
