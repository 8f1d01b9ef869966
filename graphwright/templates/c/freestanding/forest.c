/* Decision trees on one row. A float's key is an integer that sorts as it does, and NaN has the
 * least. A slot has four words: the first key of a range, its span, a column, and the next slot for
 * a key in the range. Any other key leads to the slot after that. A leaf leads to itself, and its
 * first word is its row of the leaves. The roots come first. */
GW_KERNEL void $name(const $item *x, $item *y, const $word *slots, const $item *leaves, int trees,
                     int groups, int width) {
    const $word sign = ~(($word)-1 >> 1);
    for (int k = 0; k < groups * width; k++) y[k] = $neutral;
    for (int tree = 0; tree < trees; tree++) {
        $word at = ($word)tree;
        while (slots[4 * at + 3] != at) {
            const $word *slot = slots + 4 * at;
            $word key;
            memcpy(&key, x + slot[2], sizeof key);
            key = (key & ~sign) > $infinity ? sign : key & sign ? sign - key : key;
            at = slot[3] + (key - slot[0] > slot[1]);
        }
        $item *own = y + tree % groups * width;
        for (int k = 0; k < width; k++) {
            const $item a = own[k], b = leaves[slots[4 * at] * width + k];
            own[k] = $combined;
        }
    }
}
