/* Arm's instructions on pairs of 16-bit numbers. The portable loops give the same results. */
#if defined(__ARM_FEATURE_DSP) && defined(__ARM_FEATURE_SIMD32) && defined(__GNUC__) && \
    !defined(__ARM_BIG_ENDIAN) && !defined(GW_NO_DSP)
#define GW_DSP 1
#define GW_INSTRUCTION static inline __attribute__((always_inline, unused))

typedef uint32_t __attribute__((may_alias)) gw_word;

/* Four bytes at any address. The compiler reads them one by one where the CPU requires it. */
GW_INSTRUCTION uint32_t gw_four(const void *bytes) {
    struct __attribute__((packed, may_alias)) unaligned { uint32_t word; };
    return ((const struct unaligned *)bytes)->word;
}

GW_INSTRUCTION uint32_t gw_pair(int32_t low, int32_t high) {
    return ((uint32_t)low & 0xffff) | (uint32_t)high << 16;
}

/* Bytes 0 and 2, or 1 and 3, as a pair. */
GW_INSTRUCTION uint32_t gw_even(uint32_t bytes) {
    __asm__("sxtb16 %0, %1" : "=r"(bytes) : "r"(bytes));
    return bytes;
}

GW_INSTRUCTION uint32_t gw_odd(uint32_t bytes) {
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(bytes) : "r"(bytes));
    return bytes;
}

GW_INSTRUCTION uint32_t gw_add_even(uint32_t pair, uint32_t bytes) {
    __asm__("sxtab16 %0, %1, %2" : "=r"(bytes) : "r"(pair), "r"(bytes));
    return bytes;
}

GW_INSTRUCTION uint32_t gw_add_odd(uint32_t pair, uint32_t bytes) {
    __asm__("sxtab16 %0, %1, %2, ror #8" : "=r"(bytes) : "r"(pair), "r"(bytes));
    return bytes;
}

/* Add the products of both halves, of the low halves or of the high halves to a sum. */
GW_INSTRUCTION int32_t gw_mac_both(int32_t sum, uint32_t a, uint32_t b) {
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

GW_INSTRUCTION int32_t gw_mac_low(int32_t sum, uint32_t a, uint32_t b) {
    __asm__("smlabb %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

GW_INSTRUCTION int32_t gw_mac_high(int32_t sum, uint32_t a, uint32_t b) {
    __asm__("smlatt %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}
#endif
