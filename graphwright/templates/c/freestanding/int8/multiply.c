#include "int8/codes.c"
#include "int8/requantize.c"
typedef struct {
    gw_source a, b;
    gw_scale scale;
    gw_target target;
} gw_code_factors;

/* A step is 0 for an operand that is broadcast. The result may lie where an operand does. */
GW_KERNEL void gw_multiply_codes(const gw_code_factors *constants, const void *left, int32_t a_step,
                                 const void *right, int32_t b_step, void *output, int32_t count) {
    const gw_code_factors p = *constants;
    const uint8_t *a = left, *b = right;
    for (uint8_t *y = output, *end = y + count; y != end; a += a_step, b += b_step)
        *y++ = gw_code(gw_rescale(gw_centred(*a, p.a) * gw_centred(*b, p.b), p.scale), p.target);
}
