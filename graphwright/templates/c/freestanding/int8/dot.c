#include "int8/codes.c"
#include "int8/dsp.c"
/* The sum of the products of two runs of codes, each less its zero point. */
GW_KERNEL uint32_t gw_dot_codes(const uint8_t *x, const int8_t *w, int32_t count,
                                    const gw_source *source, int32_t weight_zero) {
    const uint8_t *end = x + count;
    uint32_t sum = 0;
#ifdef GW_DSP
    uint32_t flip = (uint32_t)source->flip * 0x01010101u;
    uint32_t x_zero = gw_pair(-source->zero, -source->zero);
    uint32_t w_zero = gw_pair(-weight_zero, -weight_zero);
    int32_t total = 0;
    for (const uint8_t *stop = x + (count & ~3); x != stop; x += 4, w += 4) {
        uint32_t a = gw_four(x) ^ flip, b = gw_four(w);
        total = gw_mac_both(total, gw_add_even(x_zero, a), gw_add_even(w_zero, b));
        total = gw_mac_both(total, gw_add_odd(x_zero, a), gw_add_odd(w_zero, b));
    }
    sum = (uint32_t)total;
#endif
    while (x != end) sum += (uint32_t)(gw_centred(*x++, *source) * (*w++ - weight_zero));
    return sum;
}
