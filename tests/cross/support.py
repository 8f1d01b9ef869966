"""The machines that C is checked on. A test skips where their tools are not installed."""

import shlex
import shutil

import pytest

_BOARD = "qemu-system-arm -M mps2-an386"
MACHINES = {
    "aarch64": ("aarch64-linux-gnu-gcc -O1 -static", "qemu-aarch64"),
    "armhf": ("arm-linux-gnueabihf-gcc -O1 -mfpu=neon-vfpv4 -static", "qemu-arm"),
    "cortex-m3": ("arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb", "qemu-system-arm -M mps2-an385"),
    "cortex-m4": ("arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb", _BOARD),
    "cortex-m4f": ("arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard", _BOARD),
}


def require(*commands):
    for program, *_ in map(shlex.split, commands):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def tools(machine):
    """The keywords of ``convert`` and ``verify`` for it."""
    require(*MACHINES[machine])
    return dict(zip(("compiler", "emulator"), MACHINES[machine]))
