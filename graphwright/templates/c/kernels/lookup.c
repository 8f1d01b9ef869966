/* Any function of a byte, from a table. */
#ifndef GW_LOOKUP_C
#define GW_LOOKUP_C
#include "pool.c"

/* y[i] = table[x[i]], with 256 bytes in the table and x read as unsigned. y may be x. */
GW_API void gw_lookup(gw_pool *pool, const void *table, const void *x, void *y, int64_t count);

/* Each instruction set holds the table in its own way, and looks up a whole gw_keys at once. */
#if defined(__AVX512VBMI__)
typedef char gw_keys __attribute__((vector_size(64)));
typedef struct {
    gw_keys part[4];
} gw_lookup_table;

GW_INLINE void gw_arrange_table(gw_lookup_table *table, const uint8_t *items) {
    memcpy(table, items, 256);
}

GW_INLINE gw_keys gw_look_in_pair(const gw_keys *pair, gw_keys keys) {
#if defined(__clang__)
    return __builtin_ia32_vpermi2varqi512(pair[0], keys, pair[1]);
#else
    return __builtin_shuffle(pair[0], pair[1], keys);
#endif
}

GW_INLINE gw_keys gw_look_up(const gw_lookup_table *table, gw_keys keys) {
    typedef int8_t signs __attribute__((vector_size(64)));
    gw_keys upper = (gw_keys)((signs)keys < 0);
    return (gw_look_in_pair(table->part, keys) & ~upper) |
           (gw_look_in_pair(table->part + 2, keys) & upper);
}
#elif defined(__AVX2__)
/* A shuffle picks from a row of 16 items, and gives zero for a negative key. So with keys that fall
 * by 16 for each row, every row up to a key's own answers, and each row cancels the one before. */
typedef char gw_keys __attribute__((vector_size(32)));
typedef struct {
    gw_keys row[16];
} gw_lookup_table;

GW_INLINE void gw_arrange_table(gw_lookup_table *table, const uint8_t *items) {
    gw_keys before = {0}, row = {0};
    for (int i = 0; i < 16; i++, before = row) {
        memcpy(&row, items + 16 * i, 16);
        memcpy((char *)&row + 16, items + 16 * i, 16);
        table->row[i] = i % 8 ? row ^ before : row;
    }
}

GW_INLINE gw_keys gw_look_up(const gw_lookup_table *table, gw_keys keys) {
    gw_keys lower = {0}, upper = {0}, rest = keys & 127;
    GW_UNROLL for (int i = 0; i < 8; i++, rest -= 16) {
        lower ^= __builtin_ia32_pshufb256(table->row[i], rest);
        upper ^= __builtin_ia32_pshufb256(table->row[8 + i], rest);
    }
    return __builtin_ia32_pblendvb256(lower, upper, keys);
}
#elif defined(__aarch64__) && defined(__ARM_NEON)
#include <arm_neon.h>
typedef uint8x16_t gw_keys;
typedef struct {
    uint8x16x4_t part[4];
} gw_lookup_table;

GW_INLINE void gw_arrange_table(gw_lookup_table *table, const uint8_t *items) {
    memcpy(table, items, 256);
}

GW_INLINE gw_keys gw_look_up(const gw_lookup_table *table, gw_keys keys) {
    gw_keys found = {0};
    GW_UNROLL for (int i = 0; i < 4; i++, keys -= 64) found |= vqtbl4q_u8(table->part[i], keys);
    return found;
}
#else
typedef uint8_t gw_keys;
typedef const uint8_t *gw_lookup_table;

GW_INLINE void gw_arrange_table(gw_lookup_table *table, const uint8_t *items) { *table = items; }
GW_INLINE gw_keys gw_look_up(const gw_lookup_table *table, gw_keys keys) { return (*table)[keys]; }
#endif

/* An item of the loop is a run of this many bytes. */
enum { GW_LOOKUP_RUN = 4096 };

typedef struct {
    const uint8_t *table, *x;
    uint8_t *y;
    int64_t count;
} gw_lookup_job;

static void gw_lookup_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_lookup_job job = *(const gw_lookup_job *)context;
    const int64_t width = sizeof(gw_keys), stop = gw_min(end * GW_LOOKUP_RUN, job.count);
    (void)thread;
    gw_lookup_table table;
    gw_arrange_table(&table, job.table);
    int64_t i = begin * GW_LOOKUP_RUN;
    for (gw_keys keys; i + width <= stop; i += width) {
        memcpy(&keys, job.x + i, sizeof keys);
        keys = gw_look_up(&table, keys);
        memcpy(job.y + i, &keys, sizeof keys);
    }
    for (; i < stop; i++) job.y[i] = job.table[job.x[i]];
}

GW_API void gw_lookup(gw_pool *pool, const void *table, const void *x, void *y, int64_t count) {
    gw_lookup_job job = {table, x, y, count};
    double cycles = GW_LOOKUP_RUN / sqrt(sizeof(gw_keys));
    gw_parallel(pool, gw_ceil_div(count, GW_LOOKUP_RUN), cycles, gw_lookup_task, &job);
}

#endif
