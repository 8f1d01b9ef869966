/* The first `count` items of a line in order, by insertion. Of equal items the earlier wins. */
GW_KERNEL void $name(const $item *x, int length, int x_step, $item *values, int64_t *indices,
                     int count, int step) {
    for (int i = 0; i < length; i++) {
        const $item a = x[i * x_step];
        int place = i < count ? i : count;
        for (; place > 0; place--) {
            const $item b = values[(place - 1) * step];
            if (!($before)) break;
            if (place == count) continue;
            values[place * step] = b;
            indices[place * step] = indices[(place - 1) * step];
        }
        if (place < count) values[place * step] = a, indices[place * step] = i;
    }
}
