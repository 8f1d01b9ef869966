/* 8-bit convolution with one filter for each channel. Vectors run across channels. */
#ifndef GW_QDEPTHWISE_C
#define GW_QDEPTHWISE_C
#include "pool.c"
#include "qpack.c"
#include "qstore.c"
#include "window.c"

/* Each line of the image is first spread out, so that a lane holds what GW_QSTEP neighbouring taps
 * see of one channel. One gw_qdot then takes a whole line of a 3x3 window. A thread keeps the lines
 * under its window, and spreads only the new ones as it moves down. Lines of padding are skipped. */
typedef struct {
    int8_t *data;     /* [lines of the window, parts, steps, width, GW_QSTEP] */
    uint32_t *totals; /* [lines of the window, width] */
    int64_t width;    /* the channels, padded to whole vectors */
    int64_t steps;    /* for one line of the window */
    int64_t parts;    /* a weight less its zero point may need up to three signed bytes, added up */
} gw_qdepthwise_weights;

/* `w` is a dense [channels, window...]. */
GW_API bool gw_qdepthwise_pack(gw_qdepthwise_weights *packed, const gw_filter *filter,
                               gw_qmatrix w) {
    int64_t channels = filter->groups, width = gw_round_up(channels, GW_LANES);
    int64_t taps = gw_volume(filter->window.size), across = filter->window.size[2], parts = 1;
    for (int64_t c = 0; c < channels; c++)
        for (int64_t tap = 0; tap < taps; tap++) {
            int weight = gw_qvalue(w.data, w.is_signed, c * taps + tap) - gw_qzero(&w, c);
            parts = gw_max(parts, weight < 0 ? (127 - weight) / 128 : (126 + weight) / 127);
        }
    int64_t lines = taps / across, steps = gw_ceil_div(across, GW_QSTEP);
    int64_t items = lines * parts * steps * width * GW_QSTEP;
    int64_t bytes = items + lines * width * (int64_t)sizeof(uint32_t);
    *packed = (gw_qdepthwise_weights){gw_alloc(bytes), NULL, width, steps, parts};
    if (!packed->data) return false;
    memset(packed->data, 0, (size_t)bytes);
    packed->totals = (uint32_t *)(packed->data + items);
    for (int64_t c = 0; c < channels; c++)
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t rest = gw_qvalue(w.data, w.is_signed, c * taps + tap) - gw_qzero(&w, c);
            /* Steps and lanes count back from the last tap of the line. */
            int64_t line = tap / across, back = across - 1 - tap % across, place = back % GW_QSTEP;
            if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) place = GW_QSTEP - 1 - place;
            packed->totals[line * width + c] += (uint32_t)rest;
            for (int64_t part = 0; part < parts; part++) {
                int64_t step = (line * parts + part) * steps + back / GW_QSTEP;
                int8_t *to = packed->data + (step * width + c) * GW_QSTEP + place;
                rest -= *to = (int8_t)gw_max(-128, gw_min(rest, 127));
            }
        }
    return true;
}

enum {
    GW_QSUMS = GW_LANES == 16 ? 16 : 8,   /* vectors in the register tile */
    GW_QMOST_PIXELS = 8,                  /* in that tile */
    GW_QBAND_VECTORS = 128                /* of sums, for one line of a band */
};

typedef struct {
    gw_pool *pool;
    const gw_filter *filter;
    const gw_extent *extent;
    const gw_qdepthwise_weights *weights;
    gw_qmatrix x;
    gw_qoutput out;
    /* Each panel of channels, from `channel` on, is cut into bands of `pixels` along a line. */
    int64_t channel, bands, pixels;
} gw_qdepthwise_job;

/* What a thread moves down: some channels of some neighbouring outputs. */
typedef struct {
    int64_t channel, channels, first, pixels;
    int64_t start, length; /* what their windows cover of a line of the input, with its padding */
} gw_qband;

/* A step of the weights, and the spread pixel that it meets for the first output of a band. */
typedef struct {
    const int8_t *weights;
    const gw_uvec *x;
} gw_qterm;

/* In the functions below, `vectors` is a constant: one, or a whole panel. */
#define GW_EACH_QBAND_VECTOR GW_REPEAT(j, vectors, GW_QPANEL_VECTORS)

/* to[p, vectors] holds the pixels p, p - dilation and so on of the band, from its low bits up. */
GW_INLINE void gw_qspread(const gw_qdepthwise_job *job, const gw_qband *band, gw_uvec *restrict to,
                          int64_t line, int vectors) {
    enum { BITS = 32 / GW_QSTEP };
    const gw_extent *e = job->extent;
    int64_t dilation = job->filter->window.dilation[2], channels = job->filter->groups;
    int64_t length = band->length, first = gw_min(-band->start, length);
    int64_t end = gw_min(e->input[2] - band->start, length), count = band->channels;
    int64_t corner = (line * e->input[2] + band->start) * channels + band->channel;
    /* A vector may run into the next pixel, but not past the end of the image. */
    int64_t last_whole = e->batch * gw_volume(e->input) * channels - vectors * GW_LANES;
    const uint8_t *x = job->x.data;
    uint32_t shift = (uint8_t)gw_qshift(job->x.is_signed);
    uint32_t zero = (uint8_t)gw_qzero(&job->x, 0) ^ shift;
    for (int64_t phase = 0; phase < gw_min(dilation, length); phase++) {
        gw_uvec seen[GW_QPANEL_VECTORS] = {{0}};
        int64_t p = phase;
#define GW_QSPREAD_UNTIL(stop, pixel) \
    for (; p < stop; p += dilation)   \
    GW_EACH_QBAND_VECTOR to[p * vectors + j] = seen[j] = seen[j] << BITS | (pixel)
#define GW_QPIXEL(count) \
    (gw_uvec) gw_load_byte_lanes(x + (corner + p * channels + j * GW_LANES), count, false) ^ shift
        GW_QSPREAD_UNTIL(first, zero);
        if (vectors > 1 || corner + end * channels <= last_whole) {
            GW_QSPREAD_UNTIL(end, GW_QPIXEL(GW_LANES));
        } else {
            GW_QSPREAD_UNTIL(end, GW_QPIXEL(count));
        }
        GW_QSPREAD_UNTIL(length, zero);
    }
}

/* A constant number of neighbouring outputs, whose spread pixels start at `at`. */
GW_INLINE void gw_qdepthwise_tile(gw_uvec *sums, const gw_qterm *term, const gw_qterm *stop,
                                  int64_t at, int64_t stride, int pixels, int vectors) {
#define GW_EACH_QPIXEL GW_REPEAT(i, pixels, GW_QMOST_PIXELS)
    gw_uvec sum[GW_QMOST_PIXELS][GW_QPANEL_VECTORS];
    GW_EACH_QPIXEL GW_EACH_QBAND_VECTOR sum[i][j] = (gw_uvec){0};
    for (; term < stop; term++) {
        const gw_uvec *x = term->x + at * vectors;
        GW_EACH_QBAND_VECTOR {
            gw_uvec weight = (gw_uvec)gw_pin((gw_vec)gw_qload_weights(term->weights + j * GW_QITEMS));
            GW_EACH_QPIXEL {
                sum[i][j] = gw_qdot(sum[i][j], x[i * stride * vectors + j], weight);
                GW_PIN(sum[i][j]);
            }
        }
    }
    GW_EACH_QPIXEL GW_EACH_QBAND_VECTOR sums[i * vectors + j] = sum[i][j];
}

GW_INLINE void gw_qdepthwise_tiles(gw_uvec *sums, const gw_qterm *terms, const gw_qterm *stop,
                                   int64_t count, int64_t stride, int vectors) {
    const int pixels = vectors > 1 ? GW_QSUMS / GW_QPANEL_VECTORS : GW_QMOST_PIXELS;
    int64_t i = 0;
    for (; i + pixels <= count; i += pixels)
        gw_qdepthwise_tile(sums + i * vectors, terms, stop, i * stride, stride, pixels, vectors);
    for (; i < count; i++)
        gw_qdepthwise_tile(sums + i * vectors, terms, stop, i * stride, stride, 1, vectors);
}

/* The lines under a window, each in a slot of a thread's scratch. */
typedef struct {
    gw_uvec *spread;
    int64_t *held; /* for each slot, its line of the input */
    gw_qterm *terms;
} gw_qslots;

/* `count` lines of one plane of the output, from `line` on, which counts over the whole batch. */
GW_INLINE void gw_qdepthwise_band(const gw_qdepthwise_job *job, const gw_qband *band,
                                  gw_qslots slots, int64_t line, int64_t count, int vectors) {
    const gw_window *window = &job->filter->window;
    const gw_extent *e = job->extent;
    const gw_qdepthwise_weights w = *job->weights;
    int64_t plane = line / e->output[1], image = plane / e->output[0], tall = window->size[1];
    gw_span deep = gw_clip_taps(window, 0, plane % e->output[0] * window->stride[0] - e->pad[0],
                                e->input[0]);
    int64_t top = line % e->output[1] * window->stride[1] - e->pad[1];
    /* The slots turn as the window moves, so that a line stays in its own. */
    int64_t turn = 0, turn_step = window->stride[1] / window->dilation[1] % tall;
    gw_uvec sums[GW_QBAND_VECTORS], totals[GW_QPANEL_VECTORS];
    gw_qblock block = {sums, band->pixels, band->channels, line * e->output[2] + band->first,
                       band->channel, job->filter->groups, (const uint32_t *)totals,
                       gw_qzero(&job->x, 0) + gw_qshift(job->x.is_signed)};
    for (int64_t slot = 0; slot < window->size[0] * tall; slot++) slots.held[slot] = -1;
    for (; count--; top += window->stride[1], block.row += e->output[2]) {
        gw_qterm *term = slots.terms;
        GW_EACH_QBAND_VECTOR totals[j] = (gw_uvec){0};
        for (int64_t d = deep.first; d < deep.end; d++)
            for (int64_t h = 0, y = top; h < tall; h++, y += window->dilation[1]) {
                if (y < 0 || y >= e->input[1]) continue;
                int64_t z = image * e->input[0] + deep.start + d * window->dilation[0];
                int64_t slot = d * tall + (turn + h < tall ? turn + h : turn + h - tall);
                gw_uvec *spread = slots.spread + slot * band->length * vectors;
                if (slots.held[slot] != z * e->input[1] + y)
                    gw_qspread(job, band, spread, slots.held[slot] = z * e->input[1] + y, vectors);
                int64_t at = (d * tall + h) * w.width + band->channel;
                GW_EACH_QBAND_VECTOR totals[j] += gw_qload_sums(w.totals + at + j * GW_LANES, GW_LANES);
                at = (d * tall + h) * w.parts * w.steps * w.width + band->channel;
                for (int64_t part = 0; part < w.parts; part++)
                    for (int64_t tap = window->size[2] - 1; tap >= 0; tap -= GW_QSTEP, at += w.width)
                        *term++ = (gw_qterm){w.data + at * GW_QSTEP,
                                             spread + tap * window->dilation[2] * vectors};
            }
        turn += turn + turn_step < tall ? turn_step : turn_step - tall;
        if (window->stride[2] == 1)
            gw_qdepthwise_tiles(sums, slots.terms, term, band->pixels, 1, vectors);
        else gw_qdepthwise_tiles(sums, slots.terms, term, band->pixels, window->stride[2], vectors);
        gw_qstore(&job->out, &block);
    }
}

/* An item is one line of one band of one panel. */
GW_INLINE void gw_qdepthwise_items(const gw_qdepthwise_job *job, int64_t begin, int64_t end,
                                   int thread, int vectors) {
    const gw_window *window = &job->filter->window;
    const gw_extent *e = job->extent;
    int64_t reach = (window->size[2] - 1) * window->dilation[2] + 1;
    int64_t count = window->size[0] * window->size[1], lines = e->batch * e->output[0] * e->output[1];
    int64_t spread = count * ((job->pixels - 1) * window->stride[2] + reach) * vectors;
    int64_t terms = count * job->weights->parts * job->weights->steps;
    int64_t bytes = spread * (int64_t)sizeof(gw_uvec) + count * (int64_t)sizeof(int64_t) +
                    terms * (int64_t)sizeof(gw_qterm);
    gw_qslots slots = {.spread = gw_thread_scratch(job->pool, thread, bytes)};
    if (!slots.spread) return;
    slots.held = (int64_t *)(slots.spread + spread);
    slots.terms = (gw_qterm *)(slots.held + count);
    for (int64_t item = begin, run; item < end; item += run) {
        int64_t line = item % lines, panel = item / lines / job->bands;
        gw_qband band = {.channel = job->channel + panel * vectors * GW_LANES,
                         .first = item / lines % job->bands * job->pixels};
        band.channels = gw_min(vectors * GW_LANES, job->filter->groups - band.channel);
        band.pixels = gw_min(job->pixels, e->output[2] - band.first);
        band.start = band.first * window->stride[2] - e->pad[2];
        band.length = (band.pixels - 1) * window->stride[2] + reach;
        run = gw_min(end - item, e->output[1] - line % e->output[1]);
        gw_qdepthwise_band(job, &band, slots, line, run, vectors);
    }
}

static void gw_qdepthwise_panels(const void *job, int64_t begin, int64_t end, int thread) {
    gw_qdepthwise_items(job, begin, end, thread, GW_QPANEL_VECTORS);
}

static void gw_qdepthwise_vectors(const void *job, int64_t begin, int64_t end, int thread) {
    gw_qdepthwise_items(job, begin, end, thread, 1);
}

/* Whole panels of channels, and then the rest a vector at a time. */
GW_API void gw_qdepthwise(gw_pool *pool, const gw_filter *filter,
                          const gw_qdepthwise_weights *weights, const gw_extent *extent,
                          gw_qmatrix x, gw_qoutput out) {
    gw_qdepthwise_job job = {pool, filter, extent, weights, x, out, 0, 0, 0};
    int64_t lines = extent->batch * extent->output[0] * extent->output[1], across = extent->output[2];
    int64_t terms = filter->window.size[0] * filter->window.size[1] * weights->steps;
    for (int vectors = GW_QPANEL_VECTORS; vectors; vectors /= GW_QPANEL_VECTORS) {
        int64_t rest = filter->groups - job.channel;
        int64_t panels = vectors > 1 ? rest / GW_QPANEL : gw_ceil_div(rest, GW_LANES);
        int64_t most = GW_QBAND_VECTORS / vectors / (filter->window.stride[2] > 1 ? 2 : 1);
        job.pixels = gw_min(most, across);
        job.bands = gw_ceil_div(across, job.pixels);
        gw_parallel(pool, panels * job.bands * lines, (double)(vectors * job.pixels * (terms + 8)),
                    vectors > 1 ? gw_qdepthwise_panels : gw_qdepthwise_vectors, &job);
        job.channel += panels * vectors * GW_LANES;
    }
}

#endif
