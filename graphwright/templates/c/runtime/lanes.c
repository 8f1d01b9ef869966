/* What fused loops need beyond the kernels' vectors: strided loads, masks and rounding. */
#ifndef GW_LANES_C
#define GW_LANES_C
#include "byte_lanes.c"
#include "vector_math.c"

GW_API __attribute__((noinline)) gw_vec gw_load_apart(const float *from, int64_t step,
                                                      int64_t count) {
    float lanes[GW_LANES] = {0};
    for (int64_t i = 0; i < gw_min(count, GW_LANES); i++) lanes[i] = from[i * step];
    return gw_load(lanes);
}

GW_INLINE gw_vec gw_load_strided(const float *from, int64_t step, int64_t count) {
    if (step == 1) return gw_load_part(from, count);
    return step == 0 ? gw_splat(*from) : gw_load_apart(from, step, count);
}

GW_INLINE gw_ivec gw_load_strided_bytes(const void *from, int64_t step, int64_t count,
                                        bool is_signed) {
    if (step == 1) return gw_load_byte_lanes(from, count, is_signed);
    const uint8_t *bytes = from;
    if (step == 0) return gw_splat_lanes(is_signed ? (int8_t)*bytes : *bytes);
    uint8_t lanes[GW_LANES] = {0};
    for (int64_t i = 0; i < gw_min(count, GW_LANES); i++) lanes[i] = bytes[i * step];
    return gw_load_byte_lanes(lanes, GW_LANES, is_signed);
}

GW_INLINE gw_ivec gw_splat_mask(uint8_t x) { return (gw_ivec){0} - (x != 0); }

GW_INLINE gw_ivec gw_load_mask(const uint8_t *from, int64_t step, int64_t count) {
    return gw_load_strided_bytes(from, step, count, false) != 0;
}

GW_INLINE void gw_store_mask(uint8_t *to, gw_ivec mask, int64_t count) {
    gw_store_byte_lanes(to, mask & 1, count);
}

/* To the nearest integer, and to the even one of two. */
GW_INLINE gw_vec gw_vround(gw_vec x) {
    gw_vec a = gw_vabs(x);
    return gw_with_sign_of(gw_select(a < 0x1p23f, a + 0x1p23f - 0x1p23f, a), x);
}

GW_INLINE gw_vec gw_vfloor(gw_vec x) {
    gw_vec nearest = gw_vround(x);
    return gw_select(nearest > x, nearest - 1.0f, nearest);
}

#endif
