/* Any function of one code, as a table. The result may lie where the operand does. */
GW_KERNEL void gw_look_up_codes(const uint8_t table[256], const void *input, void *output,
                                int32_t count) {
    const uint8_t *x = input;
    uint8_t *y = output;
    for (int32_t i = 0; i < count; i++) y[i] = table[x[i]];
}
