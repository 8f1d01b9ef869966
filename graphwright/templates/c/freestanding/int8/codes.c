/* 8-bit codes. Kernels take int8 and uint8 tensors alike, as bytes. */

/* How to read a tensor. `flip` is 0x80 for uint8, which moves its codes into the range of int8,
 * and `zero` is the zero point in that range. */
typedef struct {
    int32_t flip, zero;
} gw_source;

/* How to write a tensor: its zero point, and the codes at which it saturates. */
typedef struct {
    int32_t zero, low, high;
} gw_target;

static inline int32_t gw_centred(uint8_t code, gw_source source) {
    return (int8_t)(code ^ source.flip) - source.zero;
}

static inline uint8_t gw_code(int32_t steps, gw_target target) {
    int32_t code = steps + target.zero;
    code = code < target.low ? target.low : code;
    return (uint8_t)(code > target.high ? target.high : code);
}
