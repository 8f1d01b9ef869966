/* Starts an ordinary main on an emulated Cortex-M. Its arguments, its files and its exit status
 * pass through semihosting, for which newlib's librdimon has the system calls. */
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SYS_WRITE0 = 0x04, SYS_GET_CMDLINE = 0x15, SYS_EXIT = 0x18, RUN_TIME_ERROR = 0x20023 };
enum { MAX_COMMAND_BYTES = 32768 };

#define CFSR (*(volatile uint32_t *)0xE000ED28)
#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define MPU_CTRL (*(volatile uint32_t *)0xE000ED94)
#define MPU_RBAR (*(volatile uint32_t *)0xE000ED9C)
#define MPU_RASR (*(volatile uint32_t *)0xE000EDA0)

enum { NO_ACCESS = 0, READ_ONLY = 6 };

extern char __data_start[], __data_end[], __data_load[], __bss_start[], end[], __heap_end[];
extern char __stack_top[];
extern void (*__init_array_start[])(void), (*__init_array_end[])(void);

int main(int argc, char **argv);
void initialise_monitor_handles(void);
int _rename(const char *from, const char *to);

static int semihost(int operation, const void *argument) {
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

__attribute__((noreturn)) static void stop(const char *cause) {
    semihost(SYS_WRITE0, "error: ");
    semihost(SYS_WRITE0, cause);
    for (;;) semihost(SYS_EXIT, (const void *)RUN_TIME_ERROR);
}

__attribute__((used, noreturn)) void report_fault(void) {
    uint32_t status = CFSR;
    if (status & 0x00001818) stop("the processor faulted: the stack overflowed\n");
    if (status & 0x0000FFFF)
        stop("the processor faulted: an access outside its memory, or a write to flash\n");
    if (status & 0x01000000) stop("the processor faulted: an unaligned access\n");
    if (status & 0x000B0000) stop("the processor faulted: an instruction that it does not have\n");
    stop("the processor faulted\n");
}

/* The stack may be the cause, so the report gets a new one. */
__attribute__((naked)) static void fault_handler(void) {
    __asm__("ldr r0, =__stack_top\n mov sp, r0\n bl report_fault\n .ltorg");
}

/* It is kept apart so that no floating-point instruction can run before the FPU is on. */
__attribute__((noinline, noreturn)) static void run_main(void) {
    memcpy(__data_start, __data_load, (uintptr_t)__data_end - (uintptr_t)__data_start);
    memset(__bss_start, 0, (uintptr_t)end - (uintptr_t)__bss_start);
    initialise_monitor_handles();
    for (void (**init)(void) = __init_array_start; init != __init_array_end; init++) (*init)();

    char command[MAX_COMMAND_BYTES], *argv[MAX_COMMAND_BYTES / 2 + 1];
    uintptr_t block[] = {(uintptr_t)command, sizeof command};
    if (semihost(SYS_GET_CMDLINE, block)) stop("the command line is too long\n");
    int argc = 0;
    while ((argv[argc] = strtok(argc ? NULL : command, " "))) argc++;
    exit(main(argc, argv));
}

/* Limits access to the first 2^bits bytes. Where regions overlap, the later one counts. */
static void protect(uint32_t region, uint32_t bits, uint32_t access) {
    MPU_RBAR = 0x10 | region;
    MPU_RASR = access << 24 | 1u << 17 | (bits - 1) << 1 | 1;
}

/* The board would ignore a write below the stack, and allow one to the code, as no chip does. */
void reset_handler(void) {
    protect(0, 29, NO_ACCESS);
    protect(1, 22, READ_ONLY);
    MPU_CTRL = 5;
#ifdef __ARM_FP
    CPACR |= 0xFu << 20;
#endif
    __asm__ volatile("dsb\n isb" ::: "memory");
    run_main();
}

/* The faults that have vectors of their own are off, so each arrives as a HardFault. */
__attribute__((used, section(".vectors"))) static const struct {
    void *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {__stack_top, reset_handler, fault_handler, fault_handler};

/* librdimon's own expects the stack above the heap. */
__attribute__((used)) void *_sbrk(ptrdiff_t bytes) {
    static char *top = end;
    if (bytes > __heap_end - top) {
        errno = ENOMEM;
        return (void *)-1;
    }
    top += bytes;
    return top - bytes;
}

/* newlib renames by making a link, which semihosting cannot do. */
int rename(const char *from, const char *to) { return _rename(from, to); }

/* Nor can it make a folder. The one that a main is given is there already. */
int mkdir(const char *path, unsigned long mode) {
    (void)path, (void)mode;
    errno = EEXIST;
    return -1;
}

/* exit calls this, which the start files that are left out would define. */
__attribute__((used)) void _fini(void) {}
