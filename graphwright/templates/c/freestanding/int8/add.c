#include "int8/codes.c"
/* a * a_scale + b * b_scale, in units of 2^-32 steps once it is multiplied by `unit`. */
typedef struct {
    gw_source a, b;
    int32_t a_scale, b_scale, unit;
    gw_target target;
} gw_code_sum;

/* A step is 0 for an operand that is broadcast. The result may lie where an operand does. */
GW_KERNEL void gw_add_codes(const gw_code_sum *constants, const void *left, int32_t a_step,
                            const void *right, int32_t b_step, void *output, int32_t count) {
    const gw_code_sum p = *constants;
    const uint8_t *a = left, *b = right;
    for (uint8_t *y = output, *end = y + count; y != end; a += a_step, b += b_step) {
        int64_t sum = (int64_t)(gw_centred(*a, p.a) * p.unit) * p.a_scale + ((int64_t)1 << 31);
        sum += (int64_t)(gw_centred(*b, p.b) * p.unit) * p.b_scale;
        int32_t steps = (int32_t)(sum >> 32);
        *y++ = gw_code((uint32_t)sum ? steps : steps & ~1, p.target); /* Ties go to even. */
    }
}
