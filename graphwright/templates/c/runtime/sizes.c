/* Arithmetic on sizes, and the description of a strided tensor. */
#ifndef GW_SIZES_C
#define GW_SIZES_C
#include "base.c"

/* Tiling doubles the axes of a tensor. No tensor has as many bytes as GW_HUGE. */
enum { GW_MAX_AXES = 32 };
#define GW_HUGE ((int64_t)1 << 56)

/* Strides count items, and may be zero or negative. */
typedef struct {
    char *data;
    int64_t item_size, rank;
    const int64_t *shape, *strides;
} gw_view;

GW_INLINE gw_view *gw_find_strides(gw_view *view) {
    view->strides = view->shape + view->rank;
    return view;
}

/* The last arguments are the shape, then the strides. */
#define GW_VIEW(data, item_size, rank, ...) \
    gw_find_strides(&(gw_view){(char *)(data), item_size, rank, (const int64_t[]){__VA_ARGS__}, 0})

/* An array and its length, as two arguments. */
#define GW_LIST(...) \
    (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)

/* The product of sizes; -1 if one is negative, or if those that are not zero are too large. */
GW_API int64_t gw_product(const int64_t *sizes, int64_t count) {
    int64_t product = 1;
    bool empty = false;
    for (int64_t i = 0; i < count; i++) {
        if (sizes[i] == 0) empty = true;
        else if (sizes[i] < 0 || __builtin_mul_overflow(product, sizes[i], &product)) return -1;
    }
    return product >= GW_HUGE ? -1 : empty ? 0 : product;
}

/* C's division and remainder, but they never trap: both are 0 for a divisor of 0. */
GW_INLINE int64_t gw_div(int64_t a, int64_t b) {
    return b == 0 ? 0 : b == -1 ? (int64_t)-(uint64_t)a : a / b;
}
GW_INLINE int64_t gw_rem(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

/* Python's // and %. */
GW_INLINE int64_t gw_floor_div(int64_t a, int64_t b) {
    return gw_div(a, b) - (gw_rem(a, b) != 0 && (a < 0) != (b < 0));
}
GW_INLINE int64_t gw_floor_mod(int64_t a, int64_t b) {
    int64_t rest = gw_rem(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

GW_INLINE int64_t gw_broadcast(int64_t a, int64_t b) { return a == 1 ? b : a; }

/* An index or an axis counted from the front; -1 if it is out of range. */
GW_INLINE int64_t gw_position(int64_t index, int64_t size) {
    return index < -size || index >= size ? -1 : index < 0 ? index + size : index;
}

#endif
