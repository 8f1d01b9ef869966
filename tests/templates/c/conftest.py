"""Builds the kernel driver for several compilers and CPUs, and talks to it."""

import shutil
import struct
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.templates.c.support import KERNELS

SANITIZE = "-fsanitize=address,undefined -fno-sanitize-recover=all"

# name: (compiler command, emulator, threads)
BUILDS = {
    "native": ("gcc -O2 -march=native", "", 2),
    "clang-baseline": ("clang -O2 -std=c11", "", 1),
    "wide-sanitized": (f"gcc -O0 -DGW_LANES=16 -Wno-psabi {SANITIZE}", "", 3),
    "aarch64": ("aarch64-linux-gnu-gcc -O1 -static", "qemu-aarch64", 1),
}

# Builds of the integer kernels alone, for their other dot products. The last item is the flag that
# the CPU must have.
INTEGER_BUILDS = {
    "avx512": ("clang -O1 -march=skylake-avx512", "", 1, "avx512bw"),
    "avx-vnni": ("gcc -O1 -march=haswell -mavxvnni", "", 1, "avx_vnni"),
    "avx2": ("gcc -O1 -march=haswell", "", 2, "avx2"),
    "arm-dot": (
        "aarch64-linux-gnu-gcc -O1 -march=armv8.2-a+dotprod -static",
        "qemu-aarch64",
        1,
        "",
    ),
}


class Driver:
    """Calls a function of driver.c with named buffers, and returns what it left in `y`."""

    def __init__(self, process):
        self.process = process

    def __call__(self, name, y, **buffers):
        buffers = {key: value for key, value in buffers.items() if value is not None} | {"y": y}
        request = [struct.pack("24sq", name.encode(), len(buffers))]
        for key, value in buffers.items():
            array = np.asarray(value)
            data = (array.astype(np.int64) if array.dtype == bool else array).tobytes()
            request += [struct.pack("24sq", key.encode(), len(data)), data]
        self.process.stdin.write(b"".join(request))
        self.process.stdin.flush()
        reply = self.process.stdout.read(y.nbytes)
        assert len(reply) == y.nbytes, "the driver crashed"
        return torch.tensor(np.frombuffer(reply, y.numpy().dtype).reshape(y.shape))


@contextmanager
def running(folder, compiler, emulator, threads):
    for program in [compiler.split()[0], *emulator.split()]:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    driver = folder / "driver"
    source = Path(__file__).with_name("driver.c")
    program, *options = compiler.split()
    flags = ["-Wall", "-Wextra", "-Werror", *options, f"-I{KERNELS}", "-lm", "-pthread"]
    subprocess.run([program, source, "-o", driver, *flags], check=True)
    command = [*emulator.split(), driver, str(threads)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Driver(process)
    assert process.returncode == 0


@pytest.fixture(scope="session")
def drivers(tmp_path_factory):
    """Gives the driver of a build, which is compiled and started once."""
    with ExitStack() as stack:
        yield cache(
            lambda *build: stack.enter_context(running(tmp_path_factory.mktemp("kernels"), *build))
        )


@pytest.fixture(scope="session", params=BUILDS)
def call(request, drivers):
    return drivers(*BUILDS[request.param])


@pytest.fixture(scope="session", params=[*BUILDS, *INTEGER_BUILDS])
def integer_call(request, drivers):
    if request.param in BUILDS:
        return drivers(*BUILDS[request.param])
    compiler, emulator, threads, flag = INTEGER_BUILDS[request.param]
    cpu = Path("/proc/cpuinfo")
    if flag and not (cpu.exists() and flag in cpu.read_text().split()):
        pytest.skip(f"this CPU lacks {flag}")
    return drivers(f"{compiler} -DINTEGERS_ONLY -Wno-unused-function", emulator, threads)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
