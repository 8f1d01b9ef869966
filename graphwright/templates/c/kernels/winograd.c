/* 3x3 convolution by Winograd's F(4x4, 3x3): 36 products for 16 outputs instead of 144. */
#ifndef GW_WINOGRAD_C
#define GW_WINOGRAD_C
#include "gemm.c"
#include "window.c"

enum {
    GW_PATCH = 6,         /* the side of an input patch */
    GW_PATCH_OUTPUTS = 4, /* and of the outputs that it gives */
    GW_PATCH_POINTS = GW_PATCH * GW_PATCH,
    GW_PATCH_BLOCK = 24   /* patches that are transformed together */
};

/* The transforms mix a whole patch, so they would spread one NaN or infinity over outputs that it
 * does not reach, and they magnify values. Data that is not tame takes the direct method. */
GW_API bool gw_is_tame(const float *x, int64_t count) {
    gw_ivec tame = ~(gw_ivec){0};
    for (int64_t i = 0; i < count; i += GW_LANES)
        tame &= gw_vabs(gw_load_part(x + i, count - i)) < 1e15f;
    return gw_lane_sum((gw_vec)~tame) == 0;
}

/* Few channels do not repay the transforms. With many, the fourfold weights cost more to store and
 * to read than the small images of such layers can save. */
GW_API bool gw_winograd_suits(const gw_filter *filter) {
    const gw_window *w = &filter->window;
    for (int axis = 1; axis < GW_AXES; axis++)
        if (w->size[axis] != 3 || w->stride[axis] != 1 || w->dilation[axis] != 1) return false;
    return w->size[0] == 1 && filter->groups == 1 && filter->in_channels >= 16 &&
           filter->out_channels >= 16 && filter->in_channels * filter->out_channels <= 1 << 17;
}

GW_INLINE int64_t gw_patches(const gw_extent *extent, int axis) {
    return gw_ceil_div(extent->output[axis], GW_PATCH_OUTPUTS);
}

/* Reading the weights takes as long as about a dozen patches, and the transforms add a half. */
GW_API bool gw_winograd_pays(const gw_extent *extent) {
    int64_t patches = extent->batch * gw_patches(extent, 1) * gw_patches(extent, 2);
    return extent->input[0] == 1 && extent->output[0] == 1 && extent->pad[0] == 0 &&
           gw_max(patches * 3 / 2, 12) * GW_PATCH_POINTS <
               extent->batch * gw_volume(extent->output) * 9;
}

/* The three transforms along one axis, for the points 0, 1, -1, 2, -2 and infinity. */
GW_INLINE void gw_winograd_weights(const gw_vec *g, int g_step, gw_vec *u, int step) {
    gw_vec g0 = g[0], g1 = g[g_step], g2 = g[2 * g_step];
    u[0] = g0 * 0.25f;
    u[step] = (g0 + g2 + g1) * (-1.0f / 6);
    u[2 * step] = (g0 + g2 - g1) * (-1.0f / 6);
    u[3 * step] = (g0 + 4.0f * g2 + 2.0f * g1) * (1.0f / 24);
    u[4 * step] = (g0 + 4.0f * g2 - 2.0f * g1) * (1.0f / 24);
    u[5 * step] = g2;
}

GW_INLINE void gw_winograd_input(const gw_vec d[GW_PATCH], gw_vec *v, int64_t step) {
    gw_vec even1 = d[4] - 4.0f * d[2], odd1 = d[3] - 4.0f * d[1];
    gw_vec even2 = d[4] - d[2], odd2 = d[3] - d[1];
    v[0] = 4.0f * (d[0] - d[2]) + even2;
    v[step] = even1 + odd1;
    v[2 * step] = even1 - odd1;
    v[3 * step] = even2 + 2.0f * odd2;
    v[4 * step] = even2 - 2.0f * odd2;
    v[5 * step] = d[5] - d[3] - 4.0f * odd2;
}

GW_INLINE void gw_winograd_output(const gw_vec *m, int64_t m_step, gw_vec *y, int step) {
    gw_vec sum1 = m[m_step] + m[2 * m_step], difference1 = m[m_step] - m[2 * m_step];
    gw_vec sum2 = m[3 * m_step] + m[4 * m_step], difference2 = m[3 * m_step] - m[4 * m_step];
    y[0] = m[0] + sum1 + sum2;
    y[step] = difference1 + 2.0f * difference2;
    y[2 * step] = sum1 + 4.0f * sum2;
    y[3 * step] = difference1 + 8.0f * difference2 + m[5 * m_step];
}

/* From the packed [9 * channels, n] matrix of the direct method to a [36 * channels, n] one. */
GW_API float *gw_winograd_pack(const float *direct, int64_t channels, int64_t n) {
    float *packed = gw_alloc_floats(gw_packed_floats(GW_PATCH_POINTS * channels, n));
    if (!packed) return NULL;
    for (int64_t column = 0; column < n; column += GW_PANEL) {
        int64_t tap_floats = channels * gw_panel_width(column, n);
        const float *from = direct + column * 9 * channels;
        float *to = packed + column * GW_PATCH_POINTS * channels;
        for (int64_t at = 0; at < tap_floats; at += GW_LANES) {
            gw_vec g[9], half[GW_PATCH * 3], u[GW_PATCH_POINTS];
            for (int i = 0; i < 9; i++) g[i] = gw_load(from + i * tap_floats + at);
            for (int j = 0; j < 3; j++) gw_winograd_weights(g + j, 3, half + j, 3);
            for (int i = 0; i < GW_PATCH; i++)
                gw_winograd_weights(half + i * 3, 1, u + i * GW_PATCH, 1);
            for (int i = 0; i < GW_PATCH_POINTS; i++) gw_store(to + i * tap_floats + at, u[i]);
        }
    }
    return packed;
}

typedef struct {
    gw_pool *pool;
    const gw_extent *extent;
    int64_t channels, n;
    const float *x, *weights;
    float *y;
    gw_epilogue epilogue;
    int64_t patches, patch_blocks, column_blocks;
} gw_winograd_job;

/* Where a patch's first output is, and how many of its rows and columns exist. */
typedef struct {
    int64_t image, top, left, pixel, height, width;
} gw_patch_place;

static gw_patch_place gw_locate_patch(const gw_extent *extent, int64_t index) {
    int64_t down = gw_patches(extent, 1), across = gw_patches(extent, 2);
    gw_patch_place patch = {.image = index / across / down,
                            .top = index / across % down * GW_PATCH_OUTPUTS,
                            .left = index % across * GW_PATCH_OUTPUTS};
    patch.pixel = (patch.image * extent->output[1] + patch.top) * extent->output[2] + patch.left;
    patch.height = gw_min(GW_PATCH_OUTPUTS, extent->output[1] - patch.top);
    patch.width = gw_min(GW_PATCH_OUTPUTS, extent->output[2] - patch.left);
    return patch;
}

/* Transform all channels of a patch. Its 36 points go `step` vectors apart. */
static void gw_transform_patch(const gw_winograd_job *job, const gw_patch_place *patch,
                               const float *zeros, gw_vec *v, int64_t step) {
    const gw_extent *extent = job->extent;
    int64_t channels = job->channels, height = extent->input[1], width = extent->input[2];
    const float *pixel[GW_PATCH][GW_PATCH];
    for (int i = 0; i < GW_PATCH; i++)
        for (int j = 0; j < GW_PATCH; j++) {
            int64_t y = patch->top + i - extent->pad[1], x = patch->left + j - extent->pad[2];
            bool inside = y >= 0 && y < height && x >= 0 && x < width;
            pixel[i][j] =
                inside ? job->x + ((patch->image * height + y) * width + x) * channels : zeros;
        }
    for (int64_t c = 0; c < channels; c += GW_LANES, v++) {
        gw_vec d[GW_PATCH], half[GW_PATCH_POINTS];
        for (int j = 0; j < GW_PATCH; j++) {
            GW_UNROLL for (int i = 0; i < GW_PATCH; i++)
                d[i] = gw_load_part(pixel[i][j] + c, channels - c);
            gw_winograd_input(d, half + j, GW_PATCH);
        }
        for (int i = 0; i < GW_PATCH; i++)
            gw_winograd_input(half + i * GW_PATCH, v + i * GW_PATCH * step, step);
    }
}

/* Turn one vector of channels of a patch's 36 products, `step` vectors apart, into outputs. */
static void gw_store_patch(const gw_winograd_job *job, const gw_patch_place *patch, const gw_vec *m,
                           int64_t step, int64_t column) {
    const gw_epilogue *e = &job->epilogue;
    int64_t n = job->n, count = n - column, width = patch->width;
    gw_clamp clamp = gw_epilogue_clamp(e);
    gw_vec bias = e->bias ? gw_load_part(e->bias + column, count) : gw_splat(0);
    gw_vec half[GW_PATCH_OUTPUTS * GW_PATCH], y[GW_PATCH_OUTPUTS];
    for (int j = 0; j < GW_PATCH; j++)
        gw_winograd_output(m + j * step, GW_PATCH * step, half + j, GW_PATCH);
    for (int64_t i = 0; i < patch->height; i++) {
        int64_t at = (patch->pixel + i * job->extent->output[2]) * n + column;
        gw_winograd_output(half + i * GW_PATCH, 1, y, 1);
        GW_UNROLL for (int j = 0; j < GW_PATCH_OUTPUTS; j++)
            if (j < width)
                gw_epilogue_store(y[j] + bias, e->residual, clamp, job->y, at + j * n, count);
    }
}

/* Patches [first, first + count) and output channels [begin, end). */
static void gw_winograd_block(const gw_winograd_job *job, int64_t first, int64_t count,
                              int64_t begin, int64_t end, int thread) {
    /* Sizes in vectors. The odd ones out keep a patch's points in different cache sets. */
    int64_t depth = gw_ceil_div(job->channels, GW_LANES), skew = GW_CACHE_LINE / sizeof(gw_vec);
    int64_t v_step = count * depth + skew, m_step = count * GW_PANEL_VECTORS + skew;
    int64_t vectors = GW_PATCH_POINTS * (v_step + m_step) + depth;
    gw_vec *v = gw_thread_scratch(job->pool, thread, vectors * (int64_t)sizeof(gw_vec));
    if (!v) return;
    gw_vec *m = v + GW_PATCH_POINTS * v_step, *zeros = m + GW_PATCH_POINTS * m_step;
    memset(zeros, 0, (size_t)depth * sizeof(gw_vec));

    gw_patch_place patch[GW_PATCH_BLOCK];
    int64_t v_rows[GW_PATCH_BLOCK], m_rows[GW_PATCH_BLOCK], tap = 0;
    for (int64_t i = 0; i < count; i++) {
        patch[i] = gw_locate_patch(job->extent, first + i);
        gw_transform_patch(job, &patch[i], (const float *)zeros, v + i * depth, v_step);
        v_rows[i] = i * depth * GW_LANES;
        m_rows[i] = i * GW_PANEL;
    }

    gw_strip s = {.a_rows = v_rows, .taps = &tap, .tap_count = 1, .depth = job->channels,
                  .y_rows = m_rows};
    for (int64_t column = begin; column < end; column += GW_PANEL) {
        s.columns = gw_panel_width(column, job->n);
        s.b = job->weights + column * GW_PATCH_POINTS * job->channels;
        for (int point = 0; point < GW_PATCH_POINTS; point++) {
            const float *next = s.b + job->channels * s.columns;
            s.a = (const float *)(v + point * v_step);
            s.y = (float *)(m + point * m_step);
            gw_run_strip(&s, count, next);
            s.b = next;
        }
        for (int64_t i = 0; i < count; i++)
            for (int64_t j = 0; j * GW_LANES < s.columns; j++)
                gw_store_patch(job, &patch[i], m + i * GW_PANEL_VECTORS + j, m_step,
                               column + j * GW_LANES);
    }

    if (!gw_epilogue_remains(&job->epilogue)) return;
    for (int64_t i = 0; i < count; i++)
        for (int64_t line = 0; line < patch[i].height; line++) {
            int64_t row = patch[i].pixel + line * job->extent->output[2];
            gw_epilogue_finish(&job->epilogue, job->y + row * job->n + begin, job->n,
                               patch[i].width, end - begin);
        }
}

static void gw_winograd_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_winograd_job *job = context;
    for (int64_t item = begin; item < end; item++) {
        int64_t i = item % job->patch_blocks, j = item / job->patch_blocks;
        int64_t first = gw_cut(job->patches, GW_TILE_ROWS, job->patch_blocks, i);
        gw_winograd_block(job, first,
                          gw_cut(job->patches, GW_TILE_ROWS, job->patch_blocks, i + 1) - first,
                          gw_cut(job->n, GW_PANEL, job->column_blocks, j),
                          gw_cut(job->n, GW_PANEL, job->column_blocks, j + 1), thread);
    }
}

GW_API void gw_winograd(gw_pool *pool, const gw_filter *filter, const float *weights,
                        const gw_extent *extent, const float *x, float *y, gw_epilogue epilogue) {
    gw_winograd_job job = {pool, extent, filter->in_channels, filter->out_channels, x, weights, y,
                           epilogue, .column_blocks = 1};
    job.patches = extent->batch * gw_patches(extent, 1) * gw_patches(extent, 2);
    job.patch_blocks = gw_ceil_div(job.patches, GW_PATCH_BLOCK);
    /* Threads that split the channels repeat the input transform, but share out the weights. */
    if (job.patch_blocks < 2 * pool->threads)
        job.column_blocks = gw_min(pool->threads, gw_ceil_div(job.n, GW_PANEL));
    else /* as many blocks for each thread */
        job.patch_blocks = gw_min(gw_round_up(job.patch_blocks, pool->threads),
                                  gw_ceil_div(job.patches, GW_TILE_ROWS));
    int64_t blocks = job.patch_blocks * job.column_blocks;
    double cycles = GW_PATCH_POINTS * gw_product_cycles(job.patches, job.channels, job.n);
    gw_parallel(pool, blocks, cycles / (double)blocks, gw_winograd_task, &job);
}

#endif
