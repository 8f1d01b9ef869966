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
    int64_t batch, heads, kv_heads; /* heads is a multiple of kv_heads */
    int64_t queries, keys, depth, value_depth;
    const float *q, *k, *v; /* [queries, depth], [keys, depth], [keys, value_depth] */
    const float *mask;      /* [queries, keys], optional */
    float *y;               /* [queries, value_depth] */
    gw_head_strides q_strides, k_strides, v_strides, mask_strides, y_strides;
    float scale;
    bool causal; /* query i sees the keys up to i + causal_offset */
    int64_t causal_offset;
    bool zero_masked_rows; /* a query whose scores are all -inf gives zeros instead of NaN */
} gw_attention_args;

GW_API void gw_attention(gw_pool *pool, const gw_attention_args *args);

#endif
