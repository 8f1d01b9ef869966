#include "int8/dsp.c"
#include "int8/finish.c"
/* A convolution that takes two pixels and two filters at a time.
 *
 * The windows of the two pixels are copied to `scratch` as 16-bit numbers, less the zero point.
 * Each four items of them lie as a0 a2 b0 b2 a1 a3 b1 b3, which is how SXTB16 unpacks bytes.
 * Weights are words of four, with the first in the low byte, from two filters in turn.
 * Zeros fill a filter up to a multiple of four, and a group up to an even number of filters. */

static inline int16_t *gw_slot(int16_t *column, int32_t k) {
    return column + (k & ~3) * 2 + (k & 1) * 4 + (k >> 1 & 1);
}

/* Copy `count` codes to the places from `k` on. */
GW_KERNEL void gw_widen(int16_t *column, int32_t k, const uint8_t *x, int32_t count,
                        gw_source source) {
    const uint8_t *end = x + count;
#ifdef GW_DSP
    uint32_t flip = (uint32_t)source.flip * 0x01010101u, zero = gw_pair(-source.zero, -source.zero);
    for (; k & 3 && x < end; k++) *gw_slot(column, k) = (int16_t)gw_centred(*x++, source);
    gw_word *to = (gw_word *)(void *)(column + 2 * k);
    k += (end - x) & ~3;
    for (const uint8_t *stop = x + ((end - x) & ~3); x != stop; x += 4, to += 4) {
        uint32_t four = gw_four(x) ^ flip;
        to[0] = gw_add_even(zero, four);
        to[2] = gw_add_odd(zero, four);
    }
#endif
    for (; x < end; k++) *gw_slot(column, k) = (int16_t)gw_centred(*x++, source);
}

static void gw_gather_window(const gw_layer *layer, const uint8_t *x, int32_t pixel,
                             int16_t *column) {
    gw_patch patch = gw_patch_at(&layer->image, x, pixel);
    int32_t channels = layer->image.channels / layer->groups;
    int32_t runs = patch.columns.end - patch.columns.first, run = channels;
    if (patch.column_step == channels) run *= runs, runs = 1;
    for (int32_t row = patch.rows.first; row < patch.rows.end; row++) {
        const uint8_t *line = patch.x + (row - patch.rows.first) * patch.row_step;
        int32_t k = (row * layer->image.across.taps + patch.columns.first) * channels;
        for (int32_t i = 0; i < runs; i++)
            gw_widen(column, k + i * run, line + i * patch.column_step, run, layer->source);
    }
}

/* Loads that the compiler moved ahead of this would push the sums out of their registers. */
#ifdef __GNUC__
#define GW_KEEP_ORDER() __asm__ volatile("" : "+r"(a0), "+r"(b0), "+r"(a1), "+r"(b1)::"memory")
#else
#define GW_KEEP_ORDER() (void)0
#endif

#ifdef GW_DSP
#define GW_TWO_ITEMS(at, unpack)                                              \
    a = x[at], b = x[at + 1], pair = unpack(first);                           \
    a0 = gw_mac_both(a0, a, pair), b0 = gw_mac_both(b0, b, pair);             \
    pair = unpack(second);                                                    \
    a1 = gw_mac_both(a1, a, pair), b1 = gw_mac_both(b1, b, pair);             \
    GW_KEEP_ORDER()
#define GW_FOUR_ITEMS(i)                                                      \
    do {                                                                      \
        uint32_t first = w[2 * i], second = w[2 * i + 1], a, b, pair;         \
        GW_TWO_ITEMS(4 * i, gw_even);                                         \
        GW_TWO_ITEMS(4 * i + 2, gw_odd);                                      \
    } while (0)
#else
#define GW_ONE_ITEM(at, shift)                                                \
    do {                                                                      \
        int32_t u = (int8_t)(first >> shift), v = (int8_t)(second >> shift);  \
        a0 += (uint32_t)(x[at] * u), b0 += (uint32_t)(x[at + 2] * u);         \
        a1 += (uint32_t)(x[at] * v), b1 += (uint32_t)(x[at + 2] * v);         \
        GW_KEEP_ORDER();                                                      \
    } while (0)
#endif

/* The sums of the first filter with both pixels, and then those of the second. */
GW_KERNEL void gw_two_by_two(const int16_t *columns, const uint32_t *w, int32_t fours,
                             uint32_t sums[4]) {
    const uint32_t *end = w + 2 * fours;
#ifdef GW_DSP
    const gw_word *x = (const gw_word *)(const void *)columns;
    int32_t a0 = 0, b0 = 0, a1 = 0, b1 = 0;
    for (const uint32_t *stop = w + 2 * (fours & 3); w != stop; w += 2, x += 4) GW_FOUR_ITEMS(0);
    for (; w != end; w += 8, x += 16) {
        GW_FOUR_ITEMS(0);
        GW_FOUR_ITEMS(1);
        GW_FOUR_ITEMS(2);
        GW_FOUR_ITEMS(3);
    }
#else
    uint32_t a0 = 0, b0 = 0, a1 = 0, b1 = 0;
    for (const int16_t *x = columns; w != end; w += 2, x += 8) {
        uint32_t first = w[0], second = w[1];
        GW_ONE_ITEM(0, 0);
        GW_ONE_ITEM(4, 8);
        GW_ONE_ITEM(1, 16);
        GW_ONE_ITEM(5, 24);
    }
#endif
    sums[0] = (uint32_t)a0, sums[1] = (uint32_t)b0, sums[2] = (uint32_t)a1, sums[3] = (uint32_t)b1;
}

/* The filters of one group, for the pixels whose results go to `a` and `b`. */
GW_KERNEL void gw_filter_columns(const gw_layer *layer, int32_t group, const int16_t *columns,
                                 int32_t fours, uint8_t *a, uint8_t *b) {
    int32_t first = group * layer->filters, end = first + layer->filters;
    const uint32_t *w = layer->weights;
    const int8_t *zeros = layer->weight_zeros;
    const gw_target target = layer->target;
    uint32_t totals[2] = {0, 0};
    for (int32_t i = 0; zeros && i < 8 * fours; i++) totals[i >> 1 & 1] += (uint32_t)columns[i];
    w += group * ((layer->filters + 1) & ~1) * fours;
    for (int32_t filter = first; filter < end; w += 2 * fours) {
        uint32_t sums[4];
        gw_two_by_two(columns, w, fours, sums);
        for (uint32_t *sum = sums; sum < sums + 4 && filter < end; sum += 2, filter++) {
            const gw_channel channel = gw_channel_of(layer, filter);
            if (zeros) {
                sum[0] -= totals[0] * (uint32_t)zeros[filter];
                sum[1] -= totals[1] * (uint32_t)zeros[filter];
            }
            b[filter] = gw_finish(sum[1], channel, target);
            a[filter] = gw_finish(sum[0], channel, target);
        }
    }
}

/* `scratch` is aligned for words, and has 16 bytes for each four weights of a filter. */
GW_KERNEL void gw_conv_codes(const gw_layer *layer, const void *input, void *output,
                             void *scratch) {
    const gw_image *image = &layer->image;
    int32_t channels = image->channels / layer->groups, filters = layer->groups * layer->filters;
    int32_t fours = (image->down.taps * image->across.taps * channels + 3) / 4;
    int32_t pixels = gw_result_pixels(image);
    int16_t *columns = scratch;
    for (int32_t pixel = 0; pixel < pixels; pixel += 2) {
        int32_t next = pixel + 1 < pixels ? pixel + 1 : pixel;
        uint8_t *y = output;
        for (int32_t group = 0; group < layer->groups; group++) {
            const uint8_t *x = (const uint8_t *)input + group * channels;
            memset(columns, 0, (size_t)fours * 16);
            gw_gather_window(layer, x, pixel, columns);
            gw_gather_window(layer, x, next, columns + 2);
            gw_filter_columns(layer, group, columns, fours, y + pixel * filters,
                              y + next * filters);
        }
    }
}
