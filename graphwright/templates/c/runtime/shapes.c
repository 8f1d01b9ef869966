/* Shape rules for operands that are known only at run time. Each is false if they do not fit. */
#ifndef GW_SHAPES_C
#define GW_SHAPES_C
#include "sizes.c"
#include "status.c"

/* The shape and strides of a result, and the index in its source of its first item. */
typedef struct {
    int64_t shape[GW_MAX_AXES], strides[GW_MAX_AXES], offset;
} gw_layout;

/* A bit for each of `axes`; -1 if one is out of range. */
GW_API int64_t gw_axis_bits(const int64_t *axes, int64_t count, int64_t rank) {
    int64_t bits = 0;
    for (int64_t i = 0; i < count; i++) {
        if (gw_position(axes[i], rank) < 0) return -1;
        bits |= (int64_t)1 << gw_position(axes[i], rank);
    }
    return bits;
}

GW_API bool gw_distinct(int64_t bits, int64_t count) {
    return bits >= 0 && __builtin_popcountll((uint64_t)bits) == count;
}

GW_OUTLINE bool gw_reshape(gw_layout *y, const gw_view *x, const int64_t *wanted, int64_t rank,
                           bool allow_zero) {
    int64_t missing = -1, total = gw_product(x->shape, x->rank);
    for (int64_t axis = 0; axis < rank; axis++) {
        y->shape[axis] = wanted[axis];
        if (wanted[axis] == 0 && !allow_zero) y->shape[axis] = axis < x->rank ? x->shape[axis] : -1;
        if (wanted[axis] == -1 && missing < 0) missing = axis, y->shape[axis] = 1;
    }
    int64_t given = gw_product(y->shape, rank);
    if (missing >= 0 && given > 0) y->shape[missing] = total / given;
    if (missing >= 0 && given == 0) { /* the sizes that are not zero decide */
        int64_t have = 1, rest = 1;
        for (int64_t axis = 0; axis < x->rank; axis++) have *= gw_max(x->shape[axis], 1);
        for (int64_t axis = 0; axis < rank; axis++) rest *= gw_max(y->shape[axis], 1);
        y->shape[missing] = have / rest;
    }
    return gw_product(y->shape, rank) == total;
}

GW_OUTLINE bool gw_squeeze(gw_layout *y, const gw_view *x, const int64_t *axes, int64_t count) {
    int64_t bits = gw_axis_bits(axes, count, x->rank), rank = 0;
    for (int64_t axis = 0; axis < x->rank; axis++) {
        if (!(bits >> axis & 1)) y->shape[rank++] = x->shape[axis];
        else if (x->shape[axis] != 1) return false;
    }
    return gw_distinct(bits, count);
}

GW_OUTLINE bool gw_unsqueeze(gw_layout *y, const gw_view *x, const int64_t *axes, int64_t count) {
    int64_t bits = gw_axis_bits(axes, count, x->rank + count);
    if (!gw_distinct(bits, count)) return false;
    for (int64_t axis = 0, old = 0; axis < x->rank + count; axis++)
        y->shape[axis] = bits >> axis & 1 ? 1 : x->shape[old++];
    return true;
}

GW_OUTLINE bool gw_expand(gw_layout *y, const gw_view *x, const int64_t *wanted, int64_t count) {
    int64_t rank = gw_max(x->rank, count);
    for (int64_t back = 1; back <= rank; back++) {
        int64_t have = back <= x->rank ? x->shape[x->rank - back] : 1;
        int64_t want = back <= count ? wanted[count - back] : 1;
        if (have != 1 && want != 1 && have != want) return false;
        y->shape[rank - back] = gw_broadcast(have, want);
    }
    return gw_product(y->shape, rank) >= 0;
}

/* `axes` and `steps` may be NULL. */
GW_OUTLINE bool gw_slice(gw_layout *y, const gw_view *x, const int64_t *starts, const int64_t *ends,
                         const int64_t *axes, const int64_t *steps, int64_t count) {
    if (axes ? !gw_distinct(gw_axis_bits(axes, count, x->rank), count) : count > x->rank)
        return false;
    memcpy(y->shape, x->shape, (size_t)x->rank * sizeof(int64_t));
    memcpy(y->strides, x->strides, (size_t)x->rank * sizeof(int64_t));
    y->offset = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t axis = axes ? gw_position(axes[i], x->rank) : i, size = x->shape[axis];
        int64_t step = steps ? gw_max(gw_min(steps[i], size + 1), -size - 1) : 1;
        if (step == 0) return false;
        int64_t high = size - (step < 0);
        int64_t first = gw_min(gw_max(starts[i] + (starts[i] < 0 ? size : 0), 0), high);
        int64_t last = gw_min(gw_max(ends[i] + (ends[i] < 0 ? size : 0), -(step < 0)), high);
        y->shape[axis] = gw_ceil_div(gw_max(step > 0 ? last - first : first - last, 0), llabs(step));
        y->offset += gw_max(first, 0) * x->strides[axis];
        y->strides[axis] *= step;
    }
    return true;
}

/* `moved` is x with the reduced axes last, and `length` their number of items. */
GW_OUTLINE bool gw_reduce_plan(gw_layout *y, const gw_view *x, const int64_t *axes, int64_t count,
                               bool keep, gw_layout *moved, int64_t *length) {
    int64_t bits = gw_axis_bits(axes, count, x->rank), rank = 0, place = 0;
    if (keep ? bits < 0 : !gw_distinct(bits, count)) return false;
    *length = 1;
    for (int reduced = 0; reduced < 2; reduced++)
        for (int64_t axis = 0; axis < x->rank; axis++) {
            if ((bits >> axis & 1) != reduced) continue;
            moved->shape[place] = x->shape[axis];
            moved->strides[place++] = x->strides[axis];
            if (reduced) *length *= x->shape[axis];
        }
    for (int64_t axis = 0; axis < x->rank; axis++)
        if (keep || !(bits >> axis & 1)) y->shape[rank++] = bits >> axis & 1 ? 1 : x->shape[axis];
    return true;
}

#endif
