/* What becomes of the sums of an 8-bit product while they are still in cache. */
#ifndef GW_QSTORE_C
#define GW_QSTORE_C
#include "epilogue.c"
#include "qdot.c"

typedef enum {
    GW_TO_SUMS,   /* int32_t y = sum + bias */
    GW_TO_FLOATS, /* float y = epilogue((sum + bias) * scale) */
    GW_TO_BYTES,  /* int8_t or uint8_t y = clip(round((sum + bias) * scale) + zero_point) */
} gw_qresult;

/* A dense result, with a bias and a scale for each column. */
typedef struct {
    gw_qresult kind;
    void *y;
    const int32_t *bias; /* optional */
    const float *scale;
    gw_epilogue epilogue;
    int zero_point, low, high; /* the ends of the clip, which lie within the type of y */
} gw_qoutput;

enum { GW_QPANEL_VECTORS = 4, GW_QPANEL = GW_QPANEL_VECTORS * GW_LANES };

/* Sums for at most GW_QPANEL columns, which still lack the left side's zero point. */
typedef struct {
    gw_uvec *sums; /* [rows, vectors]; they may be overwritten */
    int64_t rows, columns;
    int64_t row, column, y_stride; /* their place in the result */
    const uint32_t *totals;        /* of these columns' weights, padded to whole vectors */
    int left_zero;
} gw_qblock;

/* What makes whole the sums in one vector of columns. */
GW_INLINE gw_uvec gw_qoffset(const gw_qoutput *out, const gw_qblock *block, int64_t j) {
    gw_uvec offset = gw_qload_sums(block->totals + j, GW_LANES) * (uint32_t)-block->left_zero;
    if (out->bias) offset += gw_qload_sums(out->bias + block->column + j, block->columns - j);
    return offset;
}

GW_INLINE gw_vec gw_qscaled(gw_uvec sum, gw_vec scale) {
    return __builtin_convertvector((gw_ivec)sum, gw_vec) * scale;
}

/* `count` runs of GW_QPANEL codes, `y_step` apart. A run is one row, or several that lie end to end. */
GW_INLINE void gw_requantize_runs(const gw_qoutput *out, const gw_qblock *block, uint8_t *y,
                                  int64_t count, int64_t y_step, const gw_qcodes *codes) {
    gw_uvec offset[GW_QPANEL_VECTORS];
    gw_vec scale[GW_QPANEL_VECTORS], steps[GW_QPANEL_VECTORS];
    GW_UNROLL for (int j = 0; j < GW_QPANEL_VECTORS; j++) {
        int64_t column = j * GW_LANES & (block->columns - 1);
        offset[j] = gw_qoffset(out, block, column);
        scale[j] = gw_load(out->scale + block->column + column);
    }
    const gw_uvec *sums = block->sums;
    for (int64_t i = 0; i < count; i++, sums += GW_QPANEL_VECTORS) {
        GW_UNROLL for (int j = 0; j < GW_QPANEL_VECTORS; j++)
            steps[j] = gw_qscaled(sums[j] + offset[j], scale[j]);
        gw_qstore_four(y + i * y_step, steps, codes);
    }
}

static void gw_qstore_bytes(const gw_qoutput *out, const gw_qblock *block) {
    const gw_qcodes codes = gw_qcodes_of(out->zero_point, out->low, out->high);
    const int64_t rows = block->rows, columns = block->columns, y_stride = block->y_stride;
    uint8_t *y = (uint8_t *)out->y + block->row * y_stride + block->column;
    if (columns == GW_QPANEL) {
        gw_requantize_runs(out, block, y, rows, y_stride, &codes);
        return;
    }
    int64_t first = 0, vectors = gw_ceil_div(columns, GW_LANES);
    if (columns == y_stride && (columns == GW_LANES || columns == 2 * GW_LANES)) {
        first = rows - rows % GW_QPANEL_VECTORS;
        gw_requantize_runs(out, block, y, first * columns / GW_QPANEL, GW_QPANEL, &codes);
    }
    for (int64_t j = 0; j < columns && first < rows; j += GW_LANES) {
        gw_uvec offset = gw_qoffset(out, block, j), *sums = block->sums + j / GW_LANES;
        gw_vec scale = gw_load_part(out->scale + block->column + j, columns - j);
        for (int64_t i = first; i < rows; i++)
            gw_qstore_one(y + i * y_stride + j, gw_qscaled(sums[i * vectors] + offset, scale), &codes,
                          columns - j);
    }
}

/* Sums and floats are finished in place, so that an activation gets one long run. */
static void gw_qstore_words(const gw_qoutput *out, const gw_qblock *block) {
    const gw_epilogue e = out->epilogue;
    const gw_qblock b = *block;
    gw_clamp clamp = gw_epilogue_clamp(&e);
    int64_t vectors = gw_ceil_div(b.columns, GW_LANES), corner = b.row * b.y_stride + b.column;
    for (int64_t j = 0; j < b.columns; j += GW_LANES) {
        gw_uvec offset = gw_qoffset(out, &b, j), *sums = b.sums + j / GW_LANES;
        int64_t count = b.columns - j;
        if (out->kind == GW_TO_SUMS) {
            for (int64_t i = 0; i < b.rows; i++) sums[i * vectors] += offset;
            continue;
        }
        gw_vec scale = gw_load_part(out->scale + b.column + j, count);
        gw_vec bias = e.bias ? gw_load_part(e.bias + b.column + j, count) : gw_splat(-0.0f);
        for (int64_t i = 0; i < b.rows; i++) {
            gw_vec x = gw_qscaled(sums[i * vectors] + offset, scale) + bias;
            if (e.residual) x += gw_load_part(e.residual + corner + i * b.y_stride + j, count);
            sums[i * vectors] = (gw_uvec)(clamp.active ? gw_vclip(x, clamp.low, clamp.high) : x);
        }
    }
    gw_activate(&e, (float *)b.sums, b.rows * vectors * GW_LANES);
    float *y = (float *)out->y + corner;
    const gw_uvec *words = b.sums;
    for (int64_t i = 0; i < b.rows; i++)
        for (int64_t j = 0; j < b.columns; j += GW_LANES)
            gw_store_part(y + i * b.y_stride + j, (gw_vec)*words++, b.columns - j);
}

GW_INLINE void gw_qstore(const gw_qoutput *out, const gw_qblock *block) {
    if (out->kind == GW_TO_BYTES) gw_qstore_bytes(out, block);
    else gw_qstore_words(out, block);
}

#endif
