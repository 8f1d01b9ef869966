/* What happens to a product or convolution while it is still in cache. */
#ifndef GW_EPILOGUE_C
#define GW_EPILOGUE_C
#include "vector_math.c"

typedef enum {
    GW_IDENTITY,
    GW_RELU,
    GW_CLIP,       /* min(max(x, alpha), beta) */
    GW_LEAKY_RELU, /* alpha is the slope */
    GW_SIGMOID,
    GW_TANH,
    GW_GELU,
    GW_GELU_TANH,
    GW_SILU,
    GW_HARD_SIGMOID, /* clip(alpha * x + beta, 0, 1) */
    GW_HARD_SWISH,   /* x * clip(x / 6 + 1 / 2, 0, 1) */
} gw_activation;

/* Rewrites `count` adjacent outputs in place. The output is seen as a matrix, whose rows run over
 * the batch and all pixels and whose columns are channels, and y[0] is at (row, column).
 * Each output is passed exactly once, from any thread. */
typedef void gw_hook(const void *context, float *y, int64_t row, int64_t column, int64_t count);

/* y = hook(activation(product + bias + residual)) */
typedef struct {
    const float *bias;     /* one per column */
    const float *residual; /* laid out like the output, and may be the output itself */
    gw_activation activation;
    float alpha, beta;
    gw_hook *hook;
    const void *context;
} gw_epilogue;

#endif
