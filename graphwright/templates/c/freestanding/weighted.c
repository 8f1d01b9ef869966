#include "dots.c"
/* Weights, with one row for each output channel. The items are floats, halves, or signed codes of
 * 8 or 4 bits. Codes have a scale, and perhaps a zero point, for each `block` items. The blocks
 * start afresh every `period` items. */
typedef struct {
    const void *items;
    const float *scales;
    const int8_t *zero_points;
    int width, bits, block, period;
} gw_matrix;

#ifdef GW_PACKED_WEIGHTS
GW_KERNEL void gw_add_packed(float *y, int y_step, const float *x, int x_step, int rows,
                             const gw_matrix *w, int first, int columns, int start, int depth);
#endif

/* gw_add_dots with `columns` rows of w from the row `first` on, each from its item `start` on. */
static inline void gw_add_weighted(float *y, int y_step, const float *x, int x_step, int rows,
                                   const gw_matrix *w, int first, int columns, int start,
                                   int depth) {
#ifdef GW_PACKED_WEIGHTS
    if (w->bits < 32) {
        gw_add_packed(y, y_step, x, x_step, rows, w, first, columns, start, depth);
        return;
    }
#endif
    const float *items = (const float *)w->items + first * w->width + start;
    gw_add_dots(y, y_step, x, x_step, rows, items, w->width, columns, depth);
}
