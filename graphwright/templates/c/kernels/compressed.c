/* Matrices of 8-bit or 4-bit codes with float scales, which are read where they are stored. */
#ifndef GW_COMPRESSED_C
#define GW_COMPRESSED_C
#include "pool.c"
#include "vector.c"

/* A k-by-n matrix whose items are (code - zero point) * scale. The layout is the same on every CPU.
 *
 * It is cut into strips of GW_STRIP columns, the last of them padded, and each strip into blocks of
 * `block` rows, the last of them perhaps short. A block holds a float scale for each column, then
 * an int8_t zero point for each if there are any, then its rows of signed codes, padded to whole
 * groups of four rows. A group of 4-bit codes is 16 words of four bytes, one from each row, as dot
 * product instructions take them. Word j has column j in the low halves and j + 16 in the high. */
typedef struct {
    const uint8_t *data;
    int64_t k, n, block;
    int bits;
    bool has_zero_points;
} gw_compressed;

/* Dense y[count, k] = those columns of b. */
GW_API void gw_take_columns(gw_pool *pool, const gw_compressed *b, const int64_t *columns,
                            int64_t count, float *y);

/* All of b, as dense y[n / inner, k, inner]. */
GW_API void gw_decompress(const gw_compressed *b, int64_t inner, float *y);

/* The value of `expression`, in which `floats` points to that. False if memory runs out. */
#define GW_WITH_FLOATS(b, inner, expression)               \
    __extension__({                                        \
        float *floats = gw_alloc_floats((b)->k * (b)->n);  \
        if (floats) gw_decompress(b, inner, floats);       \
        bool result = floats && (expression);              \
        gw_free(floats);                                   \
        result;                                            \
    })

enum { GW_STRIP = 32, GW_GROUP = 4, GW_STRIP_VECTORS = GW_STRIP / GW_LANES };
#define GW_ACROSS_STRIP GW_UNROLL for (int j = 0; j < GW_STRIP_VECTORS; j++)

/* The bytes of a block before its codes, of a group of rows, and of a strip. */
GW_INLINE int64_t gw_block_head(bool has_zero_points) {
    return GW_STRIP * ((int64_t)sizeof(float) + has_zero_points);
}
GW_INLINE int64_t gw_group_bytes(int bits) { return GW_GROUP * GW_STRIP * bits / 8; }
GW_INLINE int64_t gw_strip_bytes(const gw_compressed *b) {
    int64_t groups = b->k / b->block * gw_ceil_div(b->block, GW_GROUP) +
                     gw_ceil_div(b->k % b->block, GW_GROUP);
    return gw_ceil_div(b->k, b->block) * gw_block_head(b->has_zero_points) +
           groups * gw_group_bytes(b->bits);
}

/* A vector's worth of int8_t, one to a lane. gcc splits the portable form into several steps. */
GW_INLINE gw_ivec gw_load_codes(const uint8_t *from) {
    typedef signed char bytes __attribute__((vector_size(GW_LANES), aligned(1), may_alias));
#if !defined(__clang__) && GW_LANES == 16 && defined(__AVX512F__)
    typedef char chars __attribute__((vector_size(16)));
    return __builtin_ia32_pmovsxbd512_mask((chars) * (const bytes *)from, (gw_ivec){0}, 0xffff);
#elif !defined(__clang__) && GW_LANES == 8 && defined(__AVX2__)
    typedef char chars __attribute__((vector_size(16)));
    typedef int64_t halves __attribute__((vector_size(16)));
    return __builtin_ia32_pmovsxbd256((chars)(halves){(int64_t) * (const bytes *)from, 0});
#elif !defined(__clang__) && GW_LANES == 4 && defined(__SSE2__)
    typedef char chars __attribute__((vector_size(16)));
    chars x = (chars)(gw_ivec){(int32_t) * (const bytes *)from};
    return (gw_ivec)__builtin_shuffle(x, (chars){0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3}) >> 24;
#else
    return __builtin_convertvector(*(const bytes *)from, gw_ivec);
#endif
}

/* The words of a group of 4-bit codes that hold vector j, and which half of their bytes does. */
GW_INLINE gw_uvec gw_code_words(const uint8_t *group, int j) {
    gw_uvec words;
    memcpy(&words, group + j * sizeof words % gw_group_bytes(4), sizeof words);
    return words;
}
GW_INLINE int gw_code_half(int j) { return j * GW_LANES / (GW_STRIP / 2); }

/* Vector j of one row of a group. All but `group` should be constants. */
GW_INLINE gw_vec gw_codes(const uint8_t *group, int row, int j, int bits) {
    if (bits == 8)
        return __builtin_convertvector(gw_load_codes(group + row * GW_STRIP + j * GW_LANES), gw_vec);
    gw_uvec words = gw_code_words(group, j);
    int place = 8 * row + 4 * gw_code_half(j);
#if !defined(__clang__) && GW_LANES == 16 && defined(__AVX512F__)
    const gw_vec codes = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
    return __builtin_shuffle(codes, words >> place);
#else
    return __builtin_convertvector((gw_ivec)(words << (28 - place)) >> 28, gw_vec);
#endif
}

/* Vector j of a block's scales, and of its zero points. */
GW_INLINE gw_vec gw_block_scales(const uint8_t *block, int j) {
    gw_vec scales;
    memcpy(&scales, block + j * sizeof scales, sizeof scales);
    return scales;
}
GW_INLINE gw_vec gw_block_zero_points(const uint8_t *block, int j) {
    return gw_codes(block + gw_block_head(false), 0, j, 8);
}

/* Write one column to floats that are `stride` apart. */
static void gw_decompress_column(gw_compressed b, int64_t column, float *y, int64_t stride) {
    const uint8_t *at = b.data + column / GW_STRIP * gw_strip_bytes(&b);
    int64_t j = column % GW_STRIP, half = GW_STRIP / 2;
    int64_t byte = b.bits == 8 ? j : j % half * GW_GROUP, step = b.bits == 8 ? GW_STRIP : 1;
    /* The code is moved to the top of its byte, and back down with its sign. */
    int down = 8 - b.bits, up = j < half ? down : 0;
    for (int64_t i = 0; i < b.k;) {
        float scale;
        memcpy(&scale, at + j * sizeof scale, sizeof scale);
        int zero_point = b.has_zero_points ? (int8_t)at[gw_block_head(false) + j] : 0;
        at += gw_block_head(b.has_zero_points);
        for (int64_t end = gw_min(i + b.block, b.k); i < end; at += gw_group_bytes(b.bits))
            for (int row = 0; row < GW_GROUP && i < end; row++, i++) {
                int code = (int8_t)(at[byte + row * step] << up) >> down;
                y[i * stride] = (float)(code - zero_point) * scale;
            }
    }
}

GW_API void gw_decompress(const gw_compressed *b, int64_t inner, float *y) {
    for (int64_t j = 0; j < b->n; j++)
        gw_decompress_column(*b, j, y + (j - j % inner) * b->k + j % inner, inner);
}

typedef struct {
    const gw_compressed *b;
    const int64_t *columns;
    float *y;
} gw_columns_job;

static void gw_columns_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_columns_job *job = context;
    (void)thread;
    for (int64_t i = begin; i < end; i++)
        gw_decompress_column(*job->b, job->columns[i], job->y + i * job->b->k, 1);
}

GW_API void gw_take_columns(gw_pool *pool, const gw_compressed *b, const int64_t *columns,
                            int64_t count, float *y) {
    gw_parallel(pool, count, 4.0 * (double)b->k, gw_columns_task, &(gw_columns_job){b, columns, y});
}

#endif
