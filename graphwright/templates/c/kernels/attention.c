/* Scaled dot-product attention, a few query rows at a time so that the scores stay in cache. */
#ifndef GW_ATTENTION_C
#define GW_ATTENTION_C
#include "attention_direct.c"
#include "gemm.c"

/* scores.c describes the arguments. */
GW_API void gw_attention(gw_pool *pool, const gw_attention_args *args);

enum {
    GW_QUERY_BLOCK = 24,
    GW_DIRECT_QUERIES = 6,   /* up to here, packing the keys and values does not pay */
    GW_FEWEST_TO_SKIP = 128, /* with fewer keys, looking for hidden ones does not */
};

/* While the operands are below GW_MODERATE, a product is far smaller than the gap between a mask of
 * GW_HIDING and one of GW_SHOWING, so a key with the first has a weight of exactly zero. */
#define GW_MODERATE 1e5f
#define GW_HIDING -1e35f
#define GW_SHOWING -1e30f

typedef struct {
    gw_pool *pool;
    const gw_attention_args *args;
    int64_t parts; /* of each head's queries */
} gw_attention_job;

/* One head of keys and values, packed in a thread's scratch. */
typedef struct {
    int64_t batch, index;
    float *scores, *mixed;
    gw_packed keys, values;
    bool moderate; /* so a hidden key changes nothing. One that holds a NaN would. */
} gw_head;

static bool gw_is_moderate(const float *x, int64_t rows, int64_t columns, int64_t stride) {
    gw_vec top = gw_splat(0);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < columns; i += GW_LANES)
            top = gw_vmax(top, gw_vabs(gw_load_part(x + row * stride + i, columns - i)));
    return gw_lane_max(top) < GW_MODERATE;
}

/* How many of its `count` keys a row of a mask leaves, without the hidden ones at its end. */
static int64_t gw_unhidden_keys(const float *mask, int64_t count) {
    int64_t end = count;
    for (; end >= 4 * GW_LANES; end -= 4 * GW_LANES) {
        const float *x = mask + end - 4 * GW_LANES;
        gw_vec top = gw_vmax(gw_vmax(gw_load(x), gw_load(x + GW_LANES)),
                             gw_vmax(gw_load(x + 2 * GW_LANES), gw_load(x + 3 * GW_LANES)));
        if (!(gw_lane_max(top) <= GW_HIDING)) break;
    }
    while (end && mask[end - 1] <= GW_HIDING) end--;
    return end && mask[end - 1] >= GW_SHOWING ? end : count;
}

/* Queries [first, first + count) of one query head. Only the first `keys` keys can have weight. */
static void gw_attend(const gw_attention_args *a, const gw_head *head, int64_t index, int64_t first,
                      int64_t count, int64_t keys) {
    int64_t stride = gw_round_up(a->keys, GW_LANES), width = head->values.n;
    gw_packed packed = head->keys;
    keys = gw_min(keys, gw_visible_keys(a, first + count - 1));
    packed.n = gw_min(stride, gw_round_up(keys, GW_PANEL));
    const float *q = a->q + gw_row_offset(a->q_strides, head->batch, index, first);
    gw_gemm_job product =
        gw_matrix_product(q, a->q_strides.row, count, packed, head->scores, stride);
    gw_run_product_here(&product);

    float factor[GW_QUERY_BLOCK], largest;
    int64_t values = head->moderate ? keys : a->keys;
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = gw_row_offset(a->mask_strides, head->batch, index, first + i);
        int64_t visible = gw_min(keys, gw_visible_keys(a, first + i));
        float total = gw_attention_weights(head->scores + i * stride, values, visible, a->scale,
                                           a->mask ? a->mask + offset : NULL, &largest);
        factor[i] = gw_is_zeroed(a, largest) ? 1 : 1 / total;
    }

    /* The first rows of one panel are a packed matrix too. */
    for (int64_t j = 0, step = values < a->keys ? GW_PANEL : width; j < width; j += step) {
        packed = (gw_packed){head->values.data + j * a->keys, values, gw_min(step, width - j)};
        product = gw_matrix_product(head->scores, stride, count, packed, head->mixed + j, width);
        gw_run_product_here(&product);
    }
    float *y = a->y + gw_row_offset(a->y_strides, head->batch, index, first);
    for (int64_t i = 0; i < count; i++)
        gw_row_scale(head->mixed + i * width, y + i * a->y_strides.row, a->value_depth, factor[i]);
}

/* A block of queries in each head of the group. A causal mask spares half of the keys. */
static void gw_attend_group(const gw_attention_args *a, const gw_head *head, int64_t first,
                            int64_t count) {
    int64_t start = head->index * a->group, unhidden = a->keys, step = a->mask_strides.row;
    bool skips = head->moderate && a->mask && !a->causal;
    for (int64_t index = start; index < start + a->group; index++) {
        if (skips && (index == start || a->mask_strides.head)) {
            const float *mask = a->mask + gw_row_offset(a->mask_strides, head->batch, index, first);
            unhidden = 0;
            for (int64_t i = step ? count : 1; i-- && unhidden < a->keys;)
                unhidden = gw_max(unhidden, gw_unhidden_keys(mask + i * step, a->keys));
        }
        const float *q = a->q + gw_row_offset(a->q_strides, head->batch, index, first);
        bool fewer = unhidden < a->keys && gw_is_moderate(q, count, a->depth, a->q_strides.row);
        gw_attend(a, head, index, first, count, fewer ? unhidden : a->keys);
    }
}

static void gw_pack_head(const gw_attention_args *a, gw_head *head, int64_t number) {
    head->batch = number / a->heads, head->index = number % a->heads;
    const float *k = a->k + gw_row_offset(a->k_strides, head->batch, head->index, 0);
    const float *v = a->v + gw_row_offset(a->v_strides, head->batch, head->index, 0);
    gw_pack_into(head->keys.data, k, a->depth, a->keys, 1, a->k_strides.row);
    gw_pack_into(head->values.data, v, a->keys, a->value_depth, a->v_strides.row, 1);
    head->moderate = (a->mask || a->causal) && a->keys >= GW_FEWEST_TO_SKIP &&
                     a->queries >= GW_QUERY_BLOCK && fabsf(a->scale) < GW_MODERATE &&
                     gw_is_moderate(k, a->keys, a->depth, a->k_strides.row) &&
                     gw_is_moderate(v, a->keys, a->value_depth, a->v_strides.row);
}

static void gw_attention_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_attention_job *job = context;
    const gw_attention_args *a = job->args;
    int64_t key_floats = gw_packed_floats(a->depth, a->keys);
    int64_t value_floats = gw_packed_floats(a->keys, a->value_depth);
    int64_t score_floats = gw_packed_floats(GW_QUERY_BLOCK, a->keys);
    int64_t floats =
        key_floats + value_floats + score_floats + gw_packed_floats(GW_QUERY_BLOCK, a->value_depth);
    float *scratch = gw_thread_scratch(job->pool, thread, floats * (int64_t)sizeof(float));
    if (!scratch) return;
    int64_t width = gw_round_up(a->value_depth, GW_LANES);
    gw_head head = {.keys = {scratch, a->depth, a->keys},
                    .values = {scratch + key_floats, a->keys, width},
                    .scores = scratch + key_floats + value_floats,
                    .mixed = scratch + key_floats + value_floats + score_floats};

    for (int64_t item = begin; item < end; item++) {
        if (item == begin || item % job->parts == 0) gw_pack_head(a, &head, item / job->parts);
        /* The parts take blocks in turn, because later queries often see more keys. */
        for (int64_t query = item % job->parts * GW_QUERY_BLOCK; query < a->queries;
             query += job->parts * GW_QUERY_BLOCK)
            gw_attend_group(a, &head, query, gw_min(GW_QUERY_BLOCK, a->queries - query));
    }
}

GW_API void gw_attention(gw_pool *pool, const gw_attention_args *args) {
    int64_t heads = args->batch * args->heads, rows = args->group * args->queries;
    if (heads == 0 || rows == 0 || args->value_depth == 0) return;
    if (args->queries <= GW_DIRECT_QUERIES && args->keys) {
        gw_attention_direct(pool, args);
        return;
    }
    /* Each part of a head packs its keys and values again, so cut no finer than threads need. */
    int64_t parts = pool->threads > 1 ? gw_ceil_div(4 * pool->threads, heads) : 1;
    while (heads * parts % pool->threads && heads * parts < 8 * pool->threads) parts++;
    parts = gw_min(parts, gw_ceil_div(rows, 4 * GW_QUERY_BLOCK));
    parts = gw_min(parts, gw_ceil_div(args->queries, GW_QUERY_BLOCK));
    gw_attention_job job = {pool, args, parts};
    double cycles = 500 + gw_product_cycles(rows, args->depth + args->value_depth + 24, args->keys);
    gw_parallel(pool, heads * parts, cycles / (double)parts, gw_attention_task, &job);
}

#endif
