/* 8-bit convolution with one filter for each channel. Vectors run across channels. */
#ifndef GW_QDEPTHWISE_C
#define GW_QDEPTHWISE_C
#include "pool.c"
#include "qpack.c"
#include "qstore.c"
#include "window.c"

/* Each line of the image is first spread out, so that a lane holds what GW_QSTEP neighbouring taps
 * see of one channel. One gw_qdot then takes a whole row of a 3x3 window. A thread keeps the lines
 * under its window, and spreads only the new ones as it moves down. */
typedef struct {
    int8_t *data; /* [channels / GW_LANES, lines of the window, parts, steps, GW_LANES, GW_QSTEP] */
    uint32_t *totals;
    int64_t steps; /* for one line of the window */
    int64_t parts; /* a weight less its zero point may need up to three signed bytes, added up */
} gw_qdepthwise_weights;

enum {
    GW_QSPREAD_BYTES = 24000, /* of spread lines, which stay in the first-level cache */
    GW_QPIXELS = 4,           /* summed together in registers */
    GW_QSTORED_PIXELS = 32
};

/* A column of `w` is a channel's window. */
GW_API bool gw_qdepthwise_pack(gw_qdepthwise_weights *packed, const gw_filter *filter,
                               gw_qmatrix w) {
    int64_t channels = filter->groups, width = gw_round_up(channels, GW_LANES);
    int64_t taps = gw_volume(filter->window.size), across = filter->window.size[2], parts = 1;
    for (int64_t c = 0; c < channels; c++)
        for (int64_t tap = 0; tap < taps; tap++) {
            int weight = gw_qvalue(w.data, w.is_signed, c * taps + tap) - gw_qzero(&w, c);
            parts = gw_max(parts, weight < 0 ? (127 - weight) / 128 : (126 + weight) / 127);
        }
    int64_t steps = gw_ceil_div(across, GW_QSTEP), depth = taps / across * parts * steps * GW_QSTEP;
    int64_t bytes = width * (depth + (int64_t)sizeof(uint32_t));
    *packed = (gw_qdepthwise_weights){gw_alloc(bytes), NULL, steps, parts};
    if (!packed->data) return false;
    memset(packed->data, 0, (size_t)bytes);
    packed->totals = (uint32_t *)(packed->data + width * depth);
    for (int64_t c = 0; c < channels; c++)
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t rest = gw_qvalue(w.data, w.is_signed, c * taps + tap) - gw_qzero(&w, c);
            /* The taps of a line are aligned to its end, so a lane never waits for later pixels. */
            int64_t x = tap % across + steps * GW_QSTEP - across, place = x % GW_QSTEP;
            if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) place = GW_QSTEP - 1 - place;
            int8_t *to = packed->data + (c - c % GW_LANES) * depth + c % GW_LANES * GW_QSTEP + place;
            packed->totals[c] += (uint32_t)rest;
            for (int64_t part = 0; part < parts; part++) {
                int64_t step = (tap / across * parts + part) * steps + x / GW_QSTEP;
                rest -= to[step * GW_QITEMS] = (int8_t)gw_max(-128, gw_min(rest, 127));
            }
        }
    return true;
}

typedef struct {
    gw_pool *pool;
    const gw_filter *filter;
    const gw_extent *extent;
    const gw_qdepthwise_weights *weights;
    gw_qmatrix x;
    gw_qoutput out;
    int64_t length;  /* of a line with its padding */
    int64_t vectors; /* of channels, which a thread takes together */
} gw_qdepthwise_job;

/* Spread one vector of channels of a line. to[p] holds the pixels p, p - dilation and so on of the
 * padded line, the first in its top bits. Without `from`, the line is all padding. */
GW_INLINE void gw_qspread(const gw_qdepthwise_job *job, gw_uvec *restrict to, const uint8_t *from,
                          int64_t count) {
    enum { BITS = 32 / GW_QSTEP, TOP = 32 - BITS };
    int64_t dilation = job->filter->window.dilation[2], channels = job->filter->groups;
    int64_t length = job->length, pad = job->extent->pad[2];
    int64_t first = gw_min(pad, length), end = from ? gw_min(pad + job->extent->input[2], length) : 0;
    uint32_t shift = (uint32_t)(uint8_t)gw_qshift(job->x.is_signed) << TOP;
    uint32_t zero = ((uint32_t)(uint8_t)gw_qzero(&job->x, 0) << TOP) ^ shift;
    for (int64_t phase = 0; phase < gw_min(dilation, length); phase++) {
        gw_uvec seen = {0};
        int64_t p = phase;
        for (; p < first; p += dilation) to[p] = seen = seen >> BITS | zero;
        for (; p < end; p += dilation) {
            gw_uvec pixel = gw_qload_lanes(from + (p - pad) * channels, count) << TOP;
            to[p] = seen = seen >> BITS | (pixel ^ shift);
        }
        for (; p < length; p += dilation) to[p] = seen = seen >> BITS | zero;
    }
}

/* Spread line `line` of the batch, or -1 for padding, for `count` channels from `channel` on. */
static void gw_qspread_line(const gw_qdepthwise_job *job, gw_uvec *to, int64_t line,
                            int64_t channel, int64_t count) {
    int64_t bytes = job->extent->input[2] * job->filter->groups;
    int64_t lines = job->extent->batch * job->extent->input[0] * job->extent->input[1];
    /* A vector may run into the next pixel, but not past the last. */
    bool roomy = (lines - 1 - line) * bytes >= GW_LANES;
    for (int64_t c = 0; c < count; c += GW_LANES, to += job->length) {
        const uint8_t *from = NULL;
        if (line >= 0 && bytes) from = (const uint8_t *)job->x.data + line * bytes + channel + c;
        if (roomy || count - c >= GW_LANES) gw_qspread(job, to, from, GW_LANES);
        else gw_qspread(job, to, from, count - c);
    }
}

/* A constant number of neighbouring outputs. Each of `terms` says where in `x` a vector of weights
 * finds its factor for the first of them. */
GW_INLINE void gw_qdepthwise_tile(gw_uvec *sums, int pixels, const gw_uvec *x, int64_t stride,
                                  const int64_t *terms, int64_t count, const int8_t *weights) {
    gw_uvec sum[2 * GW_QPIXELS];
    GW_REPEAT(i, pixels, 2 * GW_QPIXELS) sum[i] = (gw_uvec){0};
    for (int64_t t = 0; t < count; t++) {
        gw_uvec weight = gw_qload_weights(weights + t * GW_QITEMS);
        const gw_uvec *seen = x + terms[t];
        GW_REPEAT(i, pixels, 2 * GW_QPIXELS) {
            sum[i] = gw_qdot(sum[i], seen[i * stride], weight);
            GW_PIN(sum[i]);
        }
    }
    GW_REPEAT(i, pixels, 2 * GW_QPIXELS) sums[i] = sum[i];
}

/* One line of the output, for one vector of channels. */
static void gw_qdepthwise_line(const gw_qdepthwise_job *job, const gw_uvec *x, const int64_t *terms,
                               int64_t count, int64_t line, int64_t channel) {
    int64_t width = job->extent->output[2], stride = job->filter->window.stride[2];
    const int8_t *weights = job->weights->data + channel * count * GW_QSTEP;
    gw_uvec sums[GW_QSTORED_PIXELS];
    gw_qblock block = {sums, 0, gw_min(GW_LANES, job->filter->groups - channel), 0, channel,
                       job->filter->groups, job->weights->totals + channel,
                       gw_qzero(&job->x, 0) + gw_qshift(job->x.is_signed)};
    for (int64_t first = 0; first < width; first += GW_QSTORED_PIXELS) {
        int64_t i = 0, pixels = gw_min(GW_QSTORED_PIXELS, width - first);
#define GW_QDEPTHWISE_TILES(size)          \
    for (; i + (size) <= pixels; i += size) \
    gw_qdepthwise_tile(sums + i, size, x + (first + i) * stride, stride, terms, count, weights)
        GW_QDEPTHWISE_TILES(2 * GW_QPIXELS);
        GW_QDEPTHWISE_TILES(GW_QPIXELS);
        GW_QDEPTHWISE_TILES(1);
        block.row = line * width + first;
        block.rows = pixels;
        gw_qstore(&job->out, &block);
    }
}

/* An item is one line of the output, for job->vectors of channels. */
static void gw_qdepthwise_task(const void *context, int64_t begin, int64_t end, int thread) {
    const gw_qdepthwise_job *job = context;
    const gw_window *window = &job->filter->window;
    const gw_extent *e = job->extent;
    int64_t steps = job->weights->steps, parts = job->weights->parts, tall = window->size[1];
    int64_t slots = window->size[0] * tall, slot_size = job->vectors * job->length;
    int64_t count = slots * parts * steps, lines = e->batch * e->output[0] * e->output[1];
    int64_t bytes = slots * slot_size * (int64_t)sizeof(gw_uvec) + (slots + count) * 8;
    gw_uvec *spread = gw_thread_scratch(job->pool, thread, bytes);
    if (!spread) return;
    int64_t *held = (int64_t *)(spread + slots * slot_size), *terms = held + slots;

    for (int64_t item = begin; item < end;) {
        /* Down one plane of one image, from here on. */
        int64_t line = item % lines, channel = item / lines * job->vectors * GW_LANES;
        int64_t channels = gw_min(job->vectors * GW_LANES, job->filter->groups - channel);
        int64_t y = line % e->output[1], plane = line / e->output[1];
        int64_t image = plane / e->output[0], front = plane % e->output[0] * window->stride[0];
        int64_t turn = 0, turn_step = window->stride[1] / window->dilation[1] % tall;
        for (int64_t slot = 0; slot < slots; slot++) held[slot] = -2;
        for (; y < e->output[1] && item < end; y++, line++, item++) {
            int64_t *term = terms;
            for (int64_t d = 0; d < window->size[0]; d++)
                for (int64_t h = 0; h < tall; h++) {
                    int64_t z = front + d * window->dilation[0] - e->pad[0];
                    int64_t row = y * window->stride[1] + h * window->dilation[1] - e->pad[1];
                    bool inside = z >= 0 && z < e->input[0] && row >= 0 && row < e->input[1];
                    int64_t source = inside ? (image * e->input[0] + z) * e->input[1] + row : -1;
                    int64_t slot = d * tall + (turn + h < tall ? turn + h : turn + h - tall);
                    if (held[slot] != source)
                        gw_qspread_line(job, spread + slot * slot_size, source, channel, channels);
                    held[slot] = source;
                    for (int64_t part = 0; part < parts; part++)
                        for (int64_t later = steps - 1; later >= 0; later--)
                            *term++ = slot * slot_size +
                                      (window->size[2] - 1 - later * GW_QSTEP) * window->dilation[2];
                }
            turn += turn + turn_step < tall ? turn_step : turn_step - tall;
            for (int64_t c = 0; c < channels; c += GW_LANES)
                gw_qdepthwise_line(job, spread + c / GW_LANES * job->length, terms, count, line,
                                   channel + c);
        }
    }
}

GW_API void gw_qdepthwise(gw_pool *pool, const gw_filter *filter,
                          const gw_qdepthwise_weights *weights, const gw_extent *extent,
                          gw_qmatrix x, gw_qoutput out) {
    const gw_window *window = &filter->window;
    int64_t length = (extent->output[2] - 1) * window->stride[2] +
                     (window->size[2] - 1) * window->dilation[2] + 1;
    int64_t slots = window->size[0] * window->size[1], all = gw_ceil_div(filter->groups, GW_LANES);
    int64_t most = gw_max(GW_QSPREAD_BYTES / (slots * length * (int64_t)sizeof(gw_uvec)), 1);
    int64_t shares = gw_ceil_div(all, most), vectors = gw_ceil_div(all, shares);
    gw_qdepthwise_job job = {pool, filter, extent, weights, x, out, length, vectors};
    int64_t items = gw_ceil_div(all, vectors) * extent->batch * extent->output[0] * extent->output[1];
    double cycles = (double)(vectors * extent->output[2] * (slots * weights->steps + 8));
    gw_parallel(pool, items, cycles, gw_qdepthwise_task, &job);
}

#endif
