"""Finding and running the C compiler."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import signal
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from graphwright.errors import GraphwrightError

_COMPILERS = ("cc", "gcc", "clang")
_FLAGS = ("-O2", "-ffp-contract=fast", "-fno-math-errno", "-fPIC", "-shared", "-pthread")
UNSAFE_FLAGS = ("-ffast-math", "-Ofast", "-ffinite-math-only", "-funsafe-math-optimizations")
_CPU_FIELDS = ("model name", "flags", "Features", "CPU implementer", "CPU part", "cpu", "isa")
_REPORTED_LINES = 12
_HAS_PTHREADS = hasattr(signal, "pthread_kill")
"""The generated C needs POSIX threads, which Windows lacks."""


class CompilerError(GraphwrightError):
    """C code cannot be compiled on this machine as it is set up."""


@dataclass(frozen=True)
class Toolchain:
    """A C compiler with its flags."""

    command: tuple[str, ...]
    flags: tuple[str, ...]

    @property
    def name(self) -> str:
        return shlex.join([Path(self.command[0]).name, *self.command[1:]])

    def fingerprint(self) -> str:
        """All that decides the machine code, the source aside. It starts no process."""
        # Every word counts, because the first may be a wrapper such as ccache.
        programs = [Path(found).resolve() for found in map(shutil.which, self.command) if found]
        versions = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in programs]
        return repr((self.command, self.flags, versions, _cpu()))

    def compile(self, source: Path, library: Path) -> None:
        """Compile one C file to a shared library."""
        import subprocess  # A warm start needs none of what this imports.

        command = [*self.command, *self.flags, str(source), "-o", str(library), "-lm"]
        try:
            result = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise CompilerError(f"cannot start the C compiler {self.name}: {error}") from None
        if result.returncode == 0 and library.is_file():
            return
        report = first_errors(result.stderr, source.parent)
        raise CompilerError(
            f"the C compiler {self.name} made no library (exit status {result.returncode})\n"
            f"{report}Check CC and GRAPHWRIGHT_CFLAGS, or use the numpy engine."
        )


def first_errors(output: str, folder: Path) -> str:
    """A compiler's output from its first error on, as indented lines, for sources in ``folder``."""
    lines = output.replace(f"{folder}{os.sep}", "").splitlines()
    # The linker gives its causes without the word, and collect2 then only says that it failed.
    errors = (i for i, line in enumerate(lines) if "error" in line and "collect2" not in line)
    first = next(errors, 0)
    return "".join(f"  {line[:200]}\n" for line in lines[first : first + _REPORTED_LINES])


def has_compiler() -> bool:
    """Whether ``find_toolchain`` would find a compiler."""
    return _HAS_PTHREADS and _compiler() is not None


def find_toolchain() -> Toolchain:
    """The compiler that $CC names, or else the system's, with $GRAPHWRIGHT_CFLAGS added."""
    if not _HAS_PTHREADS:
        raise CompilerError("the native engine needs POSIX threads. Use the numpy engine, or WSL.")
    command = _compiler()
    if command is None:
        named = _words("CC")
        cause = f"CC names {named[0]!r}, which was not found" if named else "none was found"
        raise CompilerError(
            f"the native engine needs a C compiler, and {cause}\n"
            "Install gcc or clang, name one in CC, or use the numpy engine."
        )
    extra = _words("GRAPHWRIGHT_CFLAGS")
    given = [*command[1:], *extra]
    for flag in given:
        if flag in UNSAFE_FLAGS:
            raise CompilerError(
                f"{flag} would give wrong results: remove it from CC and GRAPHWRIGHT_CFLAGS"
            )
    has_target = any(flag.startswith(("-march=", "-mcpu=")) for flag in given)
    return Toolchain(command, (*_FLAGS, *(() if has_target else _native_flags()), *extra))


def _compiler() -> tuple[str, ...] | None:
    named = _words("CC")
    for program, *arguments in [named] if named else [[name] for name in _COMPILERS]:
        if found := shutil.which(program):
            return (found, *arguments)
    return None


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise CompilerError(f"cannot read {variable}: {error}") from None


def _native_flags() -> tuple[str, ...]:
    machine = platform.machine().lower()
    if machine in ("x86_64", "amd64", "i386", "i686", "s390x"):
        return ("-march=native",)
    return ("-mcpu=native",) if machine.startswith(("aarch64", "arm", "ppc")) else ()


@cache
def _cpu() -> list[str]:
    """What tells this CPU from others that may share the cache folder."""
    try:
        with open("/proc/cpuinfo") as file:
            first_core = list(iter(lambda: file.readline().strip(), ""))
    except OSError:
        return [platform.system(), platform.machine(), platform.node()]
    fields = [line for line in first_core if line.partition(":")[0].strip() in _CPU_FIELDS]
    return [platform.machine(), *fields]


def usable_cores() -> int:
    """How many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
