/* Padding and cropping, in every mode. */
#ifndef GW_PAD_C
#define GW_PAD_C
#include "copy.c"

typedef enum { GW_PAD_CONSTANT, GW_PAD_REFLECT, GW_PAD_EDGE, GW_PAD_WRAP } gw_pad_mode;

/* Work out what goes before each axis, and the padded shape. `pads` has 2 * `count` items, and
 * `axes` may be NULL. False if they make no sense for x. */
GW_OUTLINE bool gw_pad_plan(const gw_view *x, const int64_t *pads, const int64_t *axes,
                            int64_t count, int64_t *before, int64_t *shape) {
    for (int64_t axis = 0; axis < x->rank; axis++) before[axis] = 0, shape[axis] = x->shape[axis];
    for (int64_t i = 0; i < count; i++) {
        int64_t axis = gw_position(axes ? axes[i] : i, x->rank), a = pads[i], b = pads[count + i];
        if (axis < 0 || gw_min(a, b) < -GW_HUGE || gw_max(a, b) > GW_HUGE) return false;
        before[axis] = a;
        shape[axis] = x->shape[axis] + a + b;
    }
    return gw_product(shape, x->rank) >= 0;
}

/* Which of `size` items a border repeats at `index`, counted from the first of them. */
static int64_t gw_pad_source(gw_pad_mode mode, int64_t index, int64_t size) {
    if (mode == GW_PAD_WRAP) return gw_floor_mod(index, size);
    if (mode == GW_PAD_EDGE) return index < 0 ? 0 : size - 1;
    index = gw_floor_mod(index, 2 * size - 2);
    return index < size ? index : 2 * size - 2 - index;
}

/* False if a border has no items to repeat. */
GW_OUTLINE bool gw_pad(gw_pool *pool, const gw_view *x, const gw_view *y, const int64_t *before,
                       gw_pad_mode mode, const void *fill) {
    if (gw_product(y->shape, y->rank) == 0) return true;
    int64_t size = y->item_size, shape[GW_MAX_AXES], first[GW_MAX_AXES], still[GW_MAX_AXES] = {0};
    gw_view kept = {x->data, size, y->rank, shape, x->strides};
    gw_view done = {y->data, size, y->rank, shape, y->strides};
    for (int64_t axis = 0; axis < y->rank; axis++) {
        int64_t cut = gw_min(gw_max(-before[axis], 0), x->shape[axis]);
        first[axis] = gw_min(gw_max(before[axis], 0), y->shape[axis]);
        shape[axis] = gw_min(x->shape[axis] - cut, y->shape[axis] - first[axis]);
        if (shape[axis] == 0 && mode != GW_PAD_CONSTANT) return false;
        kept.data += cut * x->strides[axis] * size;
        done.data += first[axis] * y->strides[axis] * size;
    }
    gw_copy(pool, &kept, &done);
    /* The finished box grows to the full size along one axis after another. */
    for (int64_t axis = y->rank - 1; axis >= 0; axis--) {
        int64_t inside = shape[axis], step = y->strides[axis] * size;
        int64_t borders[2][2] = {{-first[axis], 0}, {inside, y->shape[axis] - first[axis]}};
        for (int side = 0; side < 2; side++)
            for (int64_t i = borders[side][0]; i < borders[side][1]; i += shape[axis]) {
                gw_view from = done, to = done;
                shape[axis] = mode == GW_PAD_CONSTANT ? borders[side][1] - i : 1;
                if (mode == GW_PAD_CONSTANT) from.data = (char *)fill, from.strides = still;
                else from.data += gw_pad_source(mode, i, inside) * step;
                to.data += i * step;
                gw_copy(pool, &from, &to);
            }
        done.data -= first[axis] * step;
        shape[axis] = y->shape[axis];
    }
    return true;
}

#endif
