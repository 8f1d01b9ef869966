/* The memory of Arm's MPS2 boards, as qemu has it. Code and constants stay in the first SRAM, which
 * stands for flash. The stack has the second to itself, so that it cannot grow into anything. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    STACK (rw) : ORIGIN = 0x20000000, LENGTH = 4M
    RAM (rw)   : ORIGIN = 0x21000000, LENGTH = 16M
}

ENTRY(reset_handler)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.extab : { *(.ARM.extab*) } > FLASH
    .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } > FLASH
    .init_array : ALIGN(4) {
        __init_array_start = .;
        KEEP(*(SORT(.init_array.*) .init_array))
        __init_array_end = .;
    } > FLASH
    .data : ALIGN(8) { __data_start = .; *(.data*) __data_end = .; } > RAM AT > FLASH
    __data_load = LOADADDR(.data);
    .bss (NOLOAD) : ALIGN(8) { __bss_start = .; *(.bss*) *(COMMON) . = ALIGN(8); } > RAM
    end = .;
    __heap_end = ORIGIN(RAM) + LENGTH(RAM);
    __stack_top = ORIGIN(STACK) + LENGTH(STACK);
}
