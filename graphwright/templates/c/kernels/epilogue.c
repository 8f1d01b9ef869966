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

/* y = activation(product + bias + residual), and then y * scale + shift if it is `affine` */
typedef struct {
    const float *bias;     /* one per column */
    const float *residual; /* laid out like the output, and may be the output itself */
    gw_activation activation;
    float alpha, beta;
    bool affine;
    float scale, shift;
} gw_epilogue;

/* The part of an epilogue that a kernel applies in registers, after bias and residual. */
typedef struct {
    bool active;
    float low, high;
} gw_clamp;

GW_INLINE gw_clamp gw_epilogue_clamp(const gw_epilogue *e) {
    if (e->activation == GW_RELU) return (gw_clamp){true, 0, INFINITY};
    if (e->activation == GW_CLIP) return (gw_clamp){true, e->alpha, e->beta};
    return (gw_clamp){false, -INFINITY, INFINITY};
}

/* Whether anything is left for gw_epilogue_finish. */
GW_INLINE bool gw_epilogue_remains(const gw_epilogue *e) {
    return e->activation > GW_CLIP || e->affine;
}

/* Add the residual to `count` biased sums, clamp them and store them at y[at]. */
GW_INLINE void gw_epilogue_store(gw_vec sum, const float *residual, gw_clamp clamp, float *y,
                                 int64_t at, int64_t count) {
    if (residual) sum += gw_load_part(residual + at, count);
    if (clamp.active) sum = gw_vclip(sum, clamp.low, clamp.high);
    gw_store_part(y + at, sum, count);
}

#define GW_APPLY(expression)                                           \
    for (int64_t i = 0; i < count; i += GW_LANES) {                    \
        gw_vec x = gw_load_part(y + i, count - i);                     \
        gw_store_part(y + i, (expression) * scale + shift, count - i); \
    }                                                                  \
    break

/* Apply what follows the clamp to `count` adjacent floats, in place. */
static void gw_activate(const gw_epilogue *e, float *y, int64_t count) {
    if (!gw_epilogue_remains(e)) return;
    float alpha = e->alpha, beta = e->beta;
    float scale = e->affine ? e->scale : 1, shift = e->affine ? e->shift : -0.0f;
    switch (e->activation) {
    case GW_LEAKY_RELU: GW_APPLY(gw_select(x < 0.0f, x * alpha, x));
    case GW_SIGMOID: GW_APPLY(gw_vsigmoid(x));
    case GW_TANH: GW_APPLY(gw_vtanh(x));
    case GW_GELU: GW_APPLY(gw_vgelu(x));
    case GW_GELU_TANH: GW_APPLY(gw_vgelu_tanh(x));
    case GW_SILU: GW_APPLY(x * gw_vsigmoid(x));
    case GW_HARD_SIGMOID: GW_APPLY(gw_vclip(x * alpha + beta, 0, 1));
    case GW_HARD_SWISH: GW_APPLY(x * gw_vclip(x * (1.0f / 6) + 0.5f, 0, 1));
    default: GW_APPLY(x);
    }
}

/* The same on a block of the output, whose rows are y_stride apart. */
GW_API void gw_epilogue_finish(const gw_epilogue *e, float *y, int64_t y_stride, int64_t rows,
                               int64_t columns) {
    if (columns == y_stride) gw_activate(e, y, rows * columns);
    else for (int64_t i = 0; i < rows; i++) gw_activate(e, y + i * y_stride, columns);
}

#endif
