/* Attention of a few queries, which reads each key and value once, where it lies.
 *
 * Packing would cost more than the products. A task takes a span of one head's keys for all the
 * rows (query heads of the group times queries), and the spans' results are merged afterwards.
 * Spans have a fixed length, so the result does not depend on the number of threads. */
#ifndef GW_ATTENTION_DIRECT_C
#define GW_ATTENTION_DIRECT_C
#include "scores.c"

GW_API void gw_attention_direct(gw_pool *pool, const gw_attention_args *args);

enum {
    GW_KEY_SPAN = 256,
    GW_KEY_BLOCK = 16, /* keys or values that every row uses while they are in first-level cache */
    GW_MIX_ROWS = 3,   /* the sums of values that are held in registers */
    GW_MIX_VECTORS = 4
};

typedef struct {
    gw_pool *pool;
    const gw_attention_args *args;
    int64_t rows, spans, width;
    /* For each head, span and row: `width` weighted sums, the largest score, the weights' sum. */
    float *mixed, *largest, *total;
} gw_direct_job;

/* Rows of keys or of values. */
typedef struct {
    const float *data;
    int64_t count, stride, depth;
} gw_key_span;

GW_INLINE gw_key_span gw_span_of(const gw_direct_job *job, int64_t item, bool values) {
    const gw_attention_args *a = job->args;
    int64_t head = item / job->spans, first = item % job->spans * GW_KEY_SPAN;
    gw_head_strides strides = values ? a->v_strides : a->k_strides;
    int64_t offset = gw_row_offset(strides, head / a->heads, head % a->heads, first);
    return (gw_key_span){(values ? a->v : a->k) + offset, gw_min(GW_KEY_SPAN, a->keys - first),
                     strides.row, values ? a->value_depth : a->depth};
}

/* Fetch one block's share of the span that is read next. Rows that lie far apart are in different
 * pages of memory, and several pages at once arrive faster than one after the other. */
GW_INLINE void gw_prefetch_span(gw_key_span next, int64_t block) {
    for (int64_t row = block; row < next.count; row += GW_KEY_SPAN / GW_KEY_BLOCK)
        for (int64_t i = 0; i < next.depth; i += GW_CACHE_LINE / sizeof(float))
            __builtin_prefetch(next.data + row * next.stride + i, 0, 2);
}

#define GW_EVERY_SECOND(lane, first) (2 * (lane) + (first))

/* Lane i of the result is the sum of the lanes of x[i]. */
GW_INLINE gw_vec gw_lane_sums(gw_vec x[GW_LANES]) {
    GW_UNROLL for (int round = 1; round <= __builtin_ctz(GW_LANES); round++)
        GW_REPEAT(i, GW_LANES >> round, GW_LANES / 2)
            x[i] = GW_SHUFFLE(x[2 * i], x[2 * i + 1], GW_EVERY_SECOND, 0) +
                   GW_SHUFFLE(x[2 * i], x[2 * i + 1], GW_EVERY_SECOND, 1);
    return x[0];
}

/* The products of a query with `count` keys, at most GW_LANES. The last fills the other lanes. */
GW_INLINE gw_vec gw_key_products(const float *q, const float *k, int64_t stride, int64_t depth,
                                 int64_t count) {
    gw_vec sum[GW_LANES];
    GW_UNROLL for (int i = 0; i < GW_LANES; i++) sum[i] = gw_splat(0);
    int64_t d = 0;
    for (; d + GW_LANES <= depth; d += GW_LANES) {
        gw_vec query = gw_load(q + d);
        GW_UNROLL for (int i = 0; i < GW_LANES; i++)
            sum[i] += query * gw_load(k + gw_min(i, count - 1) * stride + d);
    }
    if (d < depth) {
        gw_vec query = gw_load_part(q + d, depth - d);
        GW_UNROLL for (int i = 0; i < GW_LANES; i++)
            sum[i] += query * gw_load_part(k + gw_min(i, count - 1) * stride + d, depth - d);
    }
    return gw_lane_sums(sum);
}

/* The products of the queries of one group, from `q` on, with a span of keys. */
static void gw_span_products(const gw_attention_args *a, const float *q, gw_key_span keys,
                             gw_key_span next, float *scores) {
    for (int64_t first = 0; first < keys.count; first += GW_LANES) {
        if (first % GW_KEY_BLOCK == 0) gw_prefetch_span(next, first / GW_KEY_BLOCK);
        const float *k = keys.data + first * keys.stride;
        float *to = scores + first;
        int64_t count = keys.count - first;
        for (int64_t head = 0; head < a->group; head++)
            for (int64_t query = 0; query < a->queries; query++, to += GW_KEY_SPAN) {
                const float *row = q + gw_row_offset(a->q_strides, 0, head, query);
                if (count >= GW_LANES)
                    gw_store(to, gw_key_products(row, k, keys.stride, keys.depth, GW_LANES));
                else gw_store(to, gw_key_products(row, k, keys.stride, keys.depth, count));
            }
    }
}

#define GW_EACH_MIX GW_REPEAT(i, GW_MIX_ROWS, GW_MIX_ROWS) GW_REPEAT(j, vectors, GW_MIX_VECTORS)

/* Add weighted values to `vectors` vectors, a constant, of up to GW_MIX_ROWS rows. The last vector
 * has `tail` columns. If there are fewer rows, the last is computed again. */
GW_INLINE void gw_mix_tile(const float *weights, int64_t rows, gw_key_span values, float *mixed,
                           int64_t width, int vectors, int64_t tail) {
    gw_vec sum[GW_MIX_ROWS][GW_MIX_VECTORS];
    GW_EACH_MIX sum[i][j] = gw_load(mixed + gw_min(i, rows - 1) * width + j * GW_LANES);
    for (int64_t key = 0; key < values.count; key++) {
        const float *v = values.data + key * values.stride;
        GW_EACH_MIX sum[i][j] += weights[gw_min(i, rows - 1) * GW_KEY_SPAN + key] *
                                 gw_load_part(v + j * GW_LANES, j < vectors - 1 ? GW_LANES : tail);
    }
    GW_EACH_MIX gw_store(mixed + gw_min(i, rows - 1) * width + j * GW_LANES, sum[i][j]);
}

/* mixed = weights times a span of values. */
static void gw_span_mix(const float *weights, int64_t rows, gw_key_span values, gw_key_span next,
                        float *mixed, int64_t width) {
    memset(mixed, 0, (size_t)(rows * width) * sizeof(float));
    for (int64_t first = 0; first < values.count; first += GW_KEY_BLOCK) {
        gw_prefetch_span(next, first / GW_KEY_BLOCK);
        for (int64_t row = 0; row < rows; row += GW_MIX_ROWS) {
            const float *w = weights + row * GW_KEY_SPAN + first;
            float *to = mixed + row * width;
            gw_key_span block = values;
            block.data += first * values.stride;
            block.count = gw_min(GW_KEY_BLOCK, values.count - first);
            for (int64_t left = values.depth, step; left > 0; left -= step) {
                step = left >= GW_MIX_VECTORS * GW_LANES ? GW_MIX_VECTORS * GW_LANES
                                                         : gw_min(left, GW_LANES);
                if (step > GW_LANES)
                    gw_mix_tile(w, rows - row, block, to, width, GW_MIX_VECTORS, GW_LANES);
                else gw_mix_tile(w, rows - row, block, to, width, 1, step);
                block.data += step, to += step;
            }
        }
    }
}

static void gw_span_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_direct_job *job = context;
    const gw_attention_args *a = job->args;
    int64_t rows = job->rows, items = a->batch * a->heads * job->spans;
    float *scores =
        gw_thread_scratch(job->pool, thread, rows * GW_KEY_SPAN * (int64_t)sizeof(float));
    if (!scores) return;
    for (int64_t item = begin; item < end; item++) {
        int64_t batch = item / job->spans / a->heads, first = item % job->spans * GW_KEY_SPAN;
        int64_t head = item / job->spans % a->heads * a->group;
        gw_key_span keys = gw_span_of(job, item, false), values = gw_span_of(job, item, true);
        const float *q = a->q + gw_row_offset(a->q_strides, batch, head, 0);
        gw_span_products(a, q, keys, values, scores);
        for (int64_t row = 0; row < rows; row++) {
            int64_t query = row % a->queries, at = item * rows + row;
            int64_t visible = gw_max(gw_min(gw_visible_keys(a, query) - first, keys.count), 0);
            int64_t offset = gw_row_offset(a->mask_strides, batch, head + row / a->queries, query);
            job->total[at] =
                gw_attention_weights(scores + row * GW_KEY_SPAN, keys.count, visible, a->scale,
                                     a->mask ? a->mask + offset + first : NULL, &job->largest[at]);
        }
        gw_key_span next = item + 1 < items ? gw_span_of(job, item + 1, false) : (gw_key_span){0};
        gw_span_mix(scores, rows, values, next, job->mixed + item * rows * job->width, job->width);
    }
}

/* An item is a row of the result. Each span counts by how far its largest score is from the top. */
static void gw_merge_spans_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_direct_job *job = context;
    const gw_attention_args *a = job->args;
    int64_t rows = job->rows, width = job->width;
    (void)thread;
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item / rows * job->spans * rows + item % rows;
        int64_t last = first + job->spans * rows, head = item / a->queries;
        float *mixed = job->mixed + first * width, top = -INFINITY, total = 0;
        for (int64_t at = first; at < last; at += rows)
            if (job->largest[at] > top) top = job->largest[at];
        for (int64_t at = first; at < last; at += rows) {
            float gap = job->largest[at] == top ? 0 : job->largest[at] - top;
            float factor = gw_softmax_exp(gw_splat(gap))[0];
            total += factor * job->total[at];
            for (int64_t i = 0; i < width; i += GW_LANES) {
                gw_vec part = factor * gw_load(job->mixed + at * width + i);
                gw_store(mixed + i, at == first ? part : gw_load(mixed + i) + part);
            }
        }
        int64_t heads = a->heads * a->group, query = item % a->queries;
        float *y = a->y + gw_row_offset(a->y_strides, head / heads, head % heads, query);
        gw_row_scale(mixed, y, a->value_depth, gw_is_zeroed(a, top) ? 1 : 1 / total);
    }
}

/* There is at least one key. */
GW_API void gw_attention_direct(gw_pool *pool, const gw_attention_args *args) {
    gw_direct_job job = {.pool = pool, .args = args, .rows = args->group * args->queries,
                         .spans = gw_ceil_div(args->keys, GW_KEY_SPAN),
                         .width = gw_round_up(args->value_depth, GW_LANES)};
    int64_t heads = args->batch * args->heads, parts = heads * job.spans * job.rows;
    job.mixed = gw_shared_scratch(pool, parts * (job.width + 2) * (int64_t)sizeof(float));
    if (!job.mixed) return;
    job.largest = job.mixed + parts * job.width, job.total = job.largest + parts;
    double floats = (double)(gw_min(args->keys, GW_KEY_SPAN) * (args->depth + args->value_depth));
    gw_parallel(pool, heads * job.spans, 200 + floats * (double)(job.rows + 8) / GW_LANES,
                gw_span_task, &job);
    if (pool->out_of_memory) return;
    gw_parallel(pool, heads * job.rows, 50 + 30 * (double)job.spans, gw_merge_spans_task, &job);
}

#endif
