/* Scaled dot-product attention, a few query rows at a time so that the scores stay in cache. */
#ifndef GW_ATTENTION_C
#define GW_ATTENTION_C
#include "gemm.c"
#include "softmax.c"

/* Strides of a [batch, head, row, column] tensor whose columns are adjacent. Zero broadcasts. */
typedef struct {
    int64_t batch, head, row;
} gw_head_strides;

/* y = softmax(scale * q k^T + mask) v */
typedef struct {
    int64_t batch, heads, queries, keys, depth, value_depth;
    const float *q, *k, *v; /* [queries, depth], [keys, depth], [keys, value_depth] */
    const float *mask;      /* [queries, keys], optional */
    float *y;               /* [queries, value_depth] */
    gw_head_strides q_strides, k_strides, v_strides, mask_strides, y_strides;
    float scale;
    bool causal;           /* query i sees the keys up to i */
    bool zero_masked_rows; /* a query whose scores are all -inf gives zeros instead of NaN */
} gw_attention_args;

GW_API void gw_attention(gw_pool *pool, const gw_attention_args *args);

enum { GW_QUERY_BLOCK = 24 };

typedef struct {
    gw_pool *pool;
    const gw_attention_args *args;
    int64_t parts; /* of each head's queries */
} gw_attention_job;

/* One head, with its keys and values packed in a thread's scratch. */
typedef struct {
    const float *q, *mask;
    float *y, *scores, *mixed;
    gw_packed keys, values;
} gw_head;

GW_INLINE int64_t gw_head_offset(gw_head_strides strides, int64_t batch, int64_t head) {
    return batch * strides.batch + head * strides.head;
}

/* How many keys a query sees. */
GW_INLINE int64_t gw_visible_keys(const gw_attention_args *a, int64_t query) {
    return a->causal ? gw_min(a->keys, query + 1) : a->keys;
}

/* Turn a query's row of products, padded to whole vectors, into weights. Returns the factor that
 * would make them sum to one. */
static float gw_attention_weights(const gw_attention_args *a, float *row, const float *mask,
                                  int64_t visible) {
    int64_t padded = gw_round_up(visible, GW_LANES);
    float scale = a->scale;
    gw_vec lowest = gw_splat(-INFINITY), top = lowest;
    for (int64_t i = 0; i < padded; i += GW_LANES) {
        gw_vec score = gw_load(row + i) * scale;
        if (mask) score += gw_load_part(mask + i, visible - i);
        if (visible - i < GW_LANES) score = gw_select(gw_first_lanes(visible - i), score, lowest);
        gw_store(row + i, score);
        top = gw_at_least(top, score);
    }
    for (int64_t i = padded; i < a->keys; i += GW_LANES) gw_store(row + i, gw_splat(0));
    float largest = gw_lane_max(top);
    bool zeroed = largest == -INFINITY && (a->zero_masked_rows || a->keys == 0);
    float sum = gw_row_exp(row, row, padded, zeroed ? 0 : largest);
    return zeroed ? 1 : 1 / sum;
}

static void gw_attend(const gw_attention_args *a, const gw_head *head, int64_t first,
                      int64_t count) {
    int64_t stride = gw_round_up(a->keys, GW_LANES), width = gw_round_up(a->value_depth, GW_LANES);
    gw_packed keys = head->keys;
    keys.n = gw_min(stride, gw_round_up(gw_visible_keys(a, first + count - 1), GW_PANEL));
    gw_gemm_job product = gw_matrix_product(head->q + first * a->q_strides.row, a->q_strides.row,
                                           count, keys, head->scores, stride);
    gw_run_product_here(&product);

    float factor[GW_QUERY_BLOCK];
    for (int64_t i = 0; i < count; i++) {
        const float *mask = head->mask ? head->mask + (first + i) * a->mask_strides.row : NULL;
        factor[i] =
            gw_attention_weights(a, head->scores + i * stride, mask, gw_visible_keys(a, first + i));
    }

    product = gw_matrix_product(head->scores, stride, count, head->values, head->mixed, width);
    gw_run_product_here(&product);
    for (int64_t i = 0; i < count; i++)
        gw_row_scale(head->mixed + i * width, head->y + (first + i) * a->y_strides.row,
                     a->value_depth, factor[i]);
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

    for (int64_t item = begin, packed = -1; item < end; item++) {
        int64_t part = item % job->parts, index = item / job->parts % a->heads;
        int64_t batch = item / job->parts / a->heads;
        if (packed != item / job->parts) {
            packed = item / job->parts;
            gw_pack_into(head.keys.data, a->k + gw_head_offset(a->k_strides, batch, index),
                         a->depth, a->keys, 1, a->k_strides.row);
            gw_pack_into(head.values.data, a->v + gw_head_offset(a->v_strides, batch, index),
                         a->keys, a->value_depth, a->v_strides.row, 1);
        }
        head.q = a->q + gw_head_offset(a->q_strides, batch, index);
        head.y = a->y + gw_head_offset(a->y_strides, batch, index);
        if (a->mask) head.mask = a->mask + gw_head_offset(a->mask_strides, batch, index);
        int64_t last = gw_cut(a->queries, GW_QUERY_BLOCK, job->parts, part + 1);
        for (int64_t query = gw_cut(a->queries, GW_QUERY_BLOCK, job->parts, part); query < last;
             query += GW_QUERY_BLOCK)
            gw_attend(a, &head, query, gw_min(GW_QUERY_BLOCK, last - query));
    }
}

GW_API void gw_attention(gw_pool *pool, const gw_attention_args *args) {
    int64_t heads = args->batch * args->heads;
    if (heads == 0 || args->queries == 0 || args->value_depth == 0) return;
    /* Each part of a head packs its keys and values again, so cut no finer than threads need. */
    int64_t parts = gw_ceil_div(4 * pool->threads, heads);
    while (heads * parts % pool->threads && heads * parts < 8 * pool->threads) parts++;
    parts = gw_min(parts, gw_ceil_div(args->queries, 4 * GW_QUERY_BLOCK));
    gw_attention_job job = {pool, args, parts};
    double cycles =
        500 + gw_product_cycles(args->queries, args->depth + args->value_depth + 24, args->keys);
    gw_parallel(pool, heads * parts, cycles / (double)parts, gw_attention_task, &job);
}

#endif
