/* y = start + w x, for one vector x of at least one item. `start` may be y. */
GW_KERNEL void gw_dense(float *y, const float *start, const float *x, const float *w, int columns,
                        int depth) {
    const float *const end = x + depth;
    for (; columns >= 4; columns -= 4, start += 4, y += 4) {
        const float *u = x, *w0 = w, *w1 = w0 + depth, *w2 = w1 + depth;
        float a = start[0], b = start[1], c = start[2], d = start[3];
        w = w2 + depth;
        do {
            const float item = *u++;
            a += item * *w0++, b += item * *w1++, c += item * *w2++, d += item * *w++;
        } while (u != end);
        y[0] = a, y[1] = b, y[2] = c, y[3] = d;
    }
    for (; columns; columns--) {
        float sum = *start++;
        for (const float *u = x; u != end;) sum += *u++ * *w++;
        *y++ = sum;
    }
}
