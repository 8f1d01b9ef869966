/* y[0], y[y_step] and two more += the dot products of x with four rows of w. */
static void gw_add_four_dots(float *y, int y_step, const float *x, const float *w, int w_step,
                             int depth) {
    const float *w0 = w, *w1 = w0 + w_step, *w2 = w1 + w_step, *w3 = w2 + w_step, *end = x + depth;
    float a = 0, b = 0, c = 0, d = 0;
    do {
        const float item = *x++;
        a += item * *w0++, b += item * *w1++, c += item * *w2++, d += item * *w3++;
    } while (x != end);
    y[0] += a, y[y_step] += b, y[2 * y_step] += c, y[3 * y_step] += d;
}

/* Four rows of x with four rows of w. The sixteen sums stay in registers. */
static void gw_add_tile(float *y, int y_step, const float *x, int x_step, const float *w,
                        int w_step, int depth) {
    const float *x0 = x, *x1 = x0 + x_step, *x2 = x1 + x_step, *x3 = x2 + x_step, *end = x + depth;
    const float *w0 = w, *w1 = w0 + w_step, *w2 = w1 + w_step, *w3 = w2 + w_step;
    float *y0 = y, *y1 = y0 + y_step, *y2 = y1 + y_step, *y3 = y2 + y_step;
    float a0 = y0[0], b0 = y0[1], c0 = y0[2], d0 = y0[3];
    float a1 = y1[0], b1 = y1[1], c1 = y1[2], d1 = y1[3];
    float a2 = y2[0], b2 = y2[1], c2 = y2[2], d2 = y2[3];
    float a3 = y3[0], b3 = y3[1], c3 = y3[2], d3 = y3[3];
    do {
        const float a = *w0++, b = *w1++, c = *w2++, d = *w3++;
        const float p = *x0++, q = *x1++, r = *x2++, s = *x3++;
        a0 += p * a, b0 += p * b, c0 += p * c, d0 += p * d;
        a1 += q * a, b1 += q * b, c1 += q * c, d1 += q * d;
        a2 += r * a, b2 += r * b, c2 += r * c, d2 += r * d;
        a3 += s * a, b3 += s * b, c3 += s * c, d3 += s * d;
    } while (x0 != end);
    y0[0] = a0, y0[1] = b0, y0[2] = c0, y0[3] = d0;
    y1[0] = a1, y1[1] = b1, y1[2] = c1, y1[3] = d1;
    y2[0] = a2, y2[1] = b2, y2[2] = c2, y2[3] = d2;
    y3[0] = a3, y3[1] = b3, y3[2] = c3, y3[3] = d3;
}

/* y[row][column] += the dot product of x[row] and w[column], for a depth of at least 1. */
GW_KERNEL void gw_add_dots(float *y, int y_step, const float *x, int x_step, int rows,
                           const float *w, int w_step, int columns, int depth) {
    int column = 0;
    for (; column + 4 <= columns; column += 4, y += 4, w += 4 * w_step) {
        int row = 0;
        for (; row + 4 <= rows; row += 4)
            gw_add_tile(y + row * y_step, y_step, x + row * x_step, x_step, w, w_step, depth);
        for (; row < rows; row++)
            gw_add_four_dots(y + row * y_step, 1, x + row * x_step, w, w_step, depth);
    }
    for (; column < columns; column++, y++, w += w_step) {
        int row = 0;
        for (; row + 4 <= rows; row += 4)
            gw_add_four_dots(y + row * y_step, y_step, w, x + row * x_step, x_step, depth);
        for (; row < rows; row++) {
            float sum = 0;
            for (int i = 0; i < depth; i++) sum += x[row * x_step + i] * w[i];
            y[row * y_step] += sum;
        }
    }
}
