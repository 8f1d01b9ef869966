/* Copies between strided tensors of any item size. */
#ifndef GW_COPY_C
#define GW_COPY_C
#include "map.c"
#include "transpose.c"

enum { GW_TRANSPOSE_BLOCK = 64 }; /* the side of a tile that is transposed */

GW_INLINE void gw_copy_patch(const gw_patch *p, int64_t size) {
    const int64_t count = p->count, from_step = p->step[0] * size, to_step = p->step[1] * size;
    for (int64_t row = 0; row < p->rows; row++) {
        const char *from = p->data[0] + row * p->down[0] * size;
        char *to = p->data[1] + row * p->down[1] * size;
        if (from_step == size && to_step == size) memcpy(to, from, (size_t)(count * size));
        else
            for (int64_t i = 0; i < count; i++)
                memcpy(to + i * to_step, from + i * from_step, (size_t)size);
    }
}

static void gw_copy_1(const gw_patch *p) { gw_copy_patch(p, 1); }
static void gw_copy_2(const gw_patch *p) { gw_copy_patch(p, 2); }
static void gw_copy_4(const gw_patch *p) { gw_copy_patch(p, 4); }
static void gw_copy_8(const gw_patch *p) { gw_copy_patch(p, 8); }

static void gw_copy_transposed(const gw_patch *p) {
    gw_transpose_block((const float *)p->data[0], p->step[0], (float *)p->data[1], p->down[1],
                       p->count, p->rows);
}

static void gw_swap(int64_t *items, int64_t a, int64_t b) {
    int64_t item = items[a];
    items[a] = items[b];
    items[b] = item;
}

/* The views have one shape, and do not overlap. */
GW_OUTLINE void gw_copy(gw_pool *pool, const gw_view *source, const gw_view *target) {
    /* Sizes that were symbols are numbers now, so more axes may drop out or merge. */
    int64_t shape[GW_MAX_AXES], from[GW_MAX_AXES], to[GW_MAX_AXES], last = -1;
    for (int64_t axis = 0; axis < target->rank; axis++) {
        int64_t size = target->shape[axis], a = source->strides[axis], b = target->strides[axis];
        if (size == 1) continue;
        if (last >= 0 && from[last] == a * size && to[last] == b * size) shape[last] *= size;
        else shape[++last] = size;
        from[last] = a, to[last] = b;
    }
    if (last < 0) last = 0, shape[0] = from[0] = to[0] = 1;

    int64_t size = target->item_size, width = GW_TILE_ITEMS;
    gw_patch_function *function =
        size == 1 ? gw_copy_1 : size == 2 ? gw_copy_2 : size == 4 ? gw_copy_4 : gw_copy_8;
    /* Where the source is dense along another axis than the target, square tiles suit both. */
    for (int64_t axis = 0; axis < last && from[last] > 1 && to[last] == 1; axis++) {
        if (from[axis] != 1) continue;
        gw_swap(shape, axis, last - 1), gw_swap(from, axis, last - 1), gw_swap(to, axis, last - 1);
        width = gw_max(GW_TRANSPOSE_BLOCK, GW_TILE_ITEMS / gw_max(shape[last - 1], 1));
        if (size == sizeof(float)) function = gw_copy_transposed;
        break;
    }
    gw_view x = {source->data, size, last + 1, shape, from};
    gw_view y = {target->data, size, last + 1, shape, to};
    gw_map(pool, function, 0.5, width, 2, (gw_view *[]){&x, &y});
}

#endif
