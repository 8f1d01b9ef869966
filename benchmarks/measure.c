/* Prints the instructions and the stack of each call of a function, on qemu's mps2-an386.
 *
 * Build with -DMEASURED="NAME" -Wl,--wrap=NAME. With -icount shift=6 an instruction takes 64 ns, and
 * the board's timer ticks every 40 ns. The count includes about 10 instructions of this file.
 */
#include <stdint.h>
#include <stdio.h>

#define TIMER ((volatile uint32_t *)0x40000000)
#define STACK_BOTTOM ((volatile uint32_t *)0x20000000)
#define PAINT 0xC5A3E197u

enum { CONTROL, VALUE, RELOAD, HAS_WRAPPED, OWN_STACK_WORDS = 8 };

uint32_t saved_registers[5];
static uint32_t *stack_at_call;

void measure_start(uint32_t *stack) {
    stack_at_call = stack;
    for (volatile uint32_t *word = STACK_BOTTOM; word < stack - OWN_STACK_WORDS; word++)
        *word = PAINT;
    TIMER[RELOAD] = TIMER[VALUE] = UINT32_MAX;
    TIMER[CONTROL] = 9;
}

void measure_stop(void) {
    uint32_t ticks = UINT32_MAX - TIMER[VALUE];
    if (TIMER[HAS_WRAPPED]) return;
    volatile uint32_t *word = STACK_BOTTOM;
    while (*word == PAINT) word++;
    printf("instructions %lu stack %lu\n", (unsigned long)(ticks * 40ull / 64),
           4ul * (stack_at_call - word));
}

/* It leaves the stack as it is, so the function may have any number of arguments. */
void wrapper(void) __asm__("__wrap_" MEASURED);
__attribute__((naked)) void wrapper(void) {
    __asm__("ldr ip, =saved_registers\n stm ip, {r0-r3, lr}\n"
            "mov r0, sp\n bl measure_start\n"
            "ldr ip, =saved_registers\n ldm ip, {r0-r3}\n"
            "bl __real_" MEASURED "\n"
            "ldr ip, =saved_registers\n str r0, [ip]\n"
            "bl measure_stop\n"
            "ldr ip, =saved_registers\n ldr r0, [ip]\n ldr pc, [ip, #16]\n .ltorg");
}
