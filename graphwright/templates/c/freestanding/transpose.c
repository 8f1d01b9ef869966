/* Transposes matrices where they lie, one cycle of items at a time. `moved` has a bit for each. */
GW_KERNEL void gw_transpose_$name($item *x, int count, int rows, int columns, uint8_t *moved) {
    const int size = rows * columns;
    for (; count--; x += size) {
        memset(moved, 0, (size_t)(size + 7) / 8);
        for (int start = 0; start < size; start++) {
            $item held = x[start];
            for (int at = start; !(moved[at >> 3] >> (at & 7) & 1);) {
                moved[at >> 3] |= (uint8_t)(1 << (at & 7));
                at = at % columns * rows + at / columns;
                const $item next = x[at];
                x[at] = held, held = next;
            }
        }
    }
}
