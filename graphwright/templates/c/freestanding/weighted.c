#include "dots.c"
/* Weights, with one row for each output channel. */
typedef struct {
    const float *items;
    int width;
} gw_matrix;

/* gw_add_dots with `columns` rows of w from the row `first` on, each from its item `start` on. */
static inline void gw_add_weighted(float *y, int y_step, const float *x, int x_step, int rows,
                                   const gw_matrix *w, int first, int columns, int start,
                                   int depth) {
    const float *items = w->items + first * w->width + start;
    gw_add_dots(y, y_step, x, x_step, rows, items, w->width, columns, depth);
}
