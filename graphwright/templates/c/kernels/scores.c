/* The operands of attention, and the scaling and masking of a query's scores. */
#ifndef GW_SCORES_C
#define GW_SCORES_C
#include "softmax.c"

/* Strides of a [batch, head, row, column] tensor whose columns are adjacent. Zero broadcasts. */
typedef struct {
    int64_t batch, head, row;
} gw_head_strides;

/* y = softmax(scale * q k^T + mask) v. Each of the `heads` heads of k and v serves a group of
 * `group` consecutive heads of q, mask and y. */
typedef struct {
    int64_t batch, heads, group, queries, keys, depth, value_depth;
    const float *q, *k, *v; /* [queries, depth], [keys, depth], [keys, value_depth] */
    const float *mask;      /* [queries, keys], optional */
    float *y;               /* [queries, value_depth] */
    gw_head_strides q_strides, k_strides, v_strides, mask_strides, y_strides;
    float scale;
    bool causal;           /* query i sees the keys up to i */
    bool zero_masked_rows; /* a query whose scores are all -inf gives zeros instead of NaN */
} gw_attention_args;

GW_INLINE int64_t gw_row_offset(gw_head_strides strides, int64_t batch, int64_t head, int64_t row) {
    return batch * strides.batch + head * strides.head + row * strides.row;
}

/* How many keys a query sees, whatever the mask. */
GW_INLINE int64_t gw_visible_keys(const gw_attention_args *a, int64_t query) {
    return a->causal ? gw_min(a->keys, query + 1) : a->keys;
}

/* Whether a query with this largest score gives zeros. */
GW_INLINE bool gw_is_zeroed(const gw_attention_args *a, float largest) {
    return largest == -INFINITY && (a->zero_masked_rows || a->keys == 0);
}

/* Turn a row of `count` products, padded to whole vectors, into exp(score - largest), or into zeros
 * from `visible` on. Returns their sum, and sets `largest`, for which 0 stands in if it is -inf. */
GW_API float gw_attention_weights(float *row, int64_t count, int64_t visible, float scale,
                                  const float *mask, float *largest) {
    int64_t padded = gw_round_up(visible, GW_LANES);
    gw_vec lowest = gw_splat(-INFINITY), top = lowest;
    for (int64_t i = 0; i < padded; i += GW_LANES) {
        gw_vec score = gw_load(row + i) * scale;
        if (mask) score += gw_load_part(mask + i, visible - i);
        if (visible - i < GW_LANES) score = gw_select(gw_first_lanes(visible - i), score, lowest);
        gw_store(row + i, score);
        top = gw_at_least(top, score);
    }
    for (int64_t i = padded; i < count; i += GW_LANES) gw_store(row + i, gw_splat(0));
    *largest = gw_lane_max(top);
    return gw_row_exp(row, row, padded, *largest == -INFINITY ? 0 : *largest);
}

#endif
