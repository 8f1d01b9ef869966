#include "weighted.c"
/* `count` items of a row of packed weights as floats, from the item `start` on. */
GW_KERNEL void gw_unpack(float *y, const gw_matrix *w, int row, int start, int count) {
    int at = row * w->width + start;
    if (w->bits == 16) {
        const uint16_t *halves = (const uint16_t *)w->items + at;
        for (int i = 0; i < count; i++) y[i] = gw_from_float16(halves[i]);
        return;
    }
    const int blocks = (w->period + w->block - 1) / w->block;
    for (const int last = at + count; at < last;) {
        const int place = at % w->period, block = at / w->period * blocks + place / w->block;
        const float scale = w->scales[block];
        const int zero = w->zero_points ? w->zero_points[block] : 0;
        int end = at + w->block - place % w->block;
        if (end > at + w->period - place) end = at + w->period - place;
        if (end > last) end = last;
        if (w->bits == 8) {
            for (; at < end; at++) *y++ = (float)(((const int8_t *)w->items)[at] - zero) * scale;
        } else {
            for (; at < end; at++) {
                const int nibble = ((const uint8_t *)w->items)[at >> 1] >> 4 * (at & 1) & 15;
                *y++ = (float)((nibble ^ 8) - 8 - zero) * scale;
            }
        }
    }
}

/* Unpacks a few weights at a time, and uses them for all the rows of x. */
GW_KERNEL void gw_add_packed(float *y, int y_step, const float *x, int x_step, int rows,
                             const gw_matrix *w, int first, int columns, int start, int depth) {
    float floats[4 * 32];
    for (int column = 0; column < columns; column += 4) {
        const int wide = columns - column < 4 ? columns - column : 4;
        for (int done = 0; done < depth; done += 32) {
            const int deep = depth - done < 32 ? depth - done : 32;
            for (int i = 0; i < wide; i++)
                gw_unpack(floats + 32 * i, w, first + column + i, start + done, deep);
            gw_add_dots(y + column, y_step, x + done, x_step, rows, floats, 32, wide, deep);
        }
    }
}
