"""Building C with the compiler that the user names, and running it under their emulator."""

from __future__ import annotations

import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from graphwright.errors import InputError
from graphwright.runtime import cortex_m
from graphwright.runtime.toolchain import UNSAFE_FLAGS, CompilerError, first_errors

_DEFAULT_FLAGS = {
    "-O": "-O2",
    "-ffp-contract=": "-ffp-contract=fast",
    "-fmath-errno": "-fno-math-errno",
}
"""Each is added unless the command has a flag that starts with its key."""
_UNSAFE_FLAGS = (
    *UNSAFE_FLAGS,
    *("-fassociative-math", "-freciprocal-math", "-fno-signed-zeros", "-fno-honor-nans"),
    *("-fno-honor-infinities", "-fapprox-func", "-ffp-model=fast", "-ffp-model=aggressive"),
)
_UNSAFE_MACROS = ("__FAST_MATH__", "__FINITE_MATH_ONLY__", "__ASSOCIATIVE_MATH__")
_TIMEOUT_VARIABLE, _RUN_SECONDS, _PROBE_SECONDS = "GRAPHWRIGHT_EMULATOR_TIMEOUT", 120.0, 20.0
_PROBE = """#include <stdio.h>
int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "wb") : NULL;
    return !file || fclose(file);
}
"""


class TimeLimitError(InputError):
    """A program was stopped because it did not end."""


@dataclass(frozen=True)
class CrossToolchain:
    """A compiler, and the emulator for its programs unless they run on this machine."""

    compiler: tuple[str, ...]
    emulator: tuple[str, ...] = ()
    seconds: float = _RUN_SECONDS
    """How long one run may take."""

    @classmethod
    def given(cls, compiler: str | None, emulator: str | None) -> CrossToolchain | None:
        """From ``--compiler`` and ``--emulator``. This starts neither."""
        if compiler is None:
            if emulator is not None:
                raise InputError("--emulator needs --compiler, to build the program that it runs")
            return None
        words = _command("--compiler", compiler)
        for flag in words:
            if flag in _UNSAFE_FLAGS:
                raise InputError(f"{flag} would give wrong results: remove it from --compiler")
        return cls(words, () if emulator is None else _command("--emulator", emulator), _seconds())

    @property
    def name(self) -> str:
        built = f"a build by {shlex.join(self.compiler)}"
        return f"{built} under {shlex.join(self.emulator)}" if self.emulator else built

    def check(self) -> None:
        """Build and run a tiny program, so that a fault of the tools is not blamed on a model."""
        if any(self._macros.get(macro, "0") != "0" for macro in _UNSAFE_MACROS):
            raise InputError(
                f"{shlex.join(self.compiler)} has fast math on, which would give wrong results"
            )
        is_cortex_m = self._macros.get("__ARM_ARCH_PROFILE") in ("77", "'M'")
        if is_cortex_m and not self.emulator:
            raise InputError(
                f"{shlex.join(self.compiler)} builds for a Cortex-M, so it needs an emulator: "
                "--emulator 'qemu-system-arm -M mps2-an386'"
            )
        if self._is_board and not is_cortex_m:
            raise InputError(
                f"{shlex.join(self.compiler)} does not build for a Cortex-M. "
                "Use --compiler 'arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb'"
            )
        with tempfile.TemporaryDirectory(prefix="graphwright-") as name:
            work = Path(name)
            (work / "probe.c").write_text(_PROBE)
            program = self.build([work / "probe.c"], work)
            try:
                self.run(program, [work / "ran"], work, min(self.seconds, _PROBE_SECONDS))
                cause = None if (work / "ran").exists() else "it wrote no file"
            except InputError as error:
                cause = str(error)
        if cause is None:
            return
        advice = "Check that --compiler and --emulator are for the same machine."
        if "__linux__" in self._macros and "-static" not in self.compiler:
            advice += " If a library is missing there, build with -static."
        if not self.emulator:
            advice = "If it is for another machine, name an emulator with --emulator."
        raise InputError(f"a trivial program does not run, in {self.name}: {cause}\n{advice}")

    def build(self, sources: Sequence[Path], work: Path) -> Path:
        """Compile and link a program in the folder ``work``."""
        program = work / ("model.exe" if "_WIN32" in self._macros else "model")
        flags = [
            flag
            for start, flag in _DEFAULT_FLAGS.items()
            if not any(word.startswith(start) for word in self.compiler)
        ]
        if self._is_board:
            flags += cortex_m.BUILD_ARGUMENTS
        elif self._macros.keys() & {"__unix__", "__APPLE__"}:
            flags += ["-pthread"]
        result = self._compile(*flags, *map(str, sources), "-o", str(program), "-lm")
        if result.returncode or not program.is_file():
            raise self._failure(result, sources[0].parent)
        return program

    def run(
        self, program: Path, paths: Sequence[Path], work: Path, seconds: float | None = None
    ) -> str:
        """What ``program`` prints, given ``paths``. ``work`` is a scratch folder."""
        seconds, emulator = seconds or self.seconds, list(self.emulator)
        if self._is_board:
            emulator[0] = os.path.abspath(shutil.which(emulator[0]) or emulator[0])
            names = [cortex_m.short_name(path, work) for path in paths]
            status, text = _run(
                [*emulator, *cortex_m.qemu_arguments(program, names)], work, seconds
            )
        else:
            status, text = _run([*emulator, str(program), *map(str, paths)], None, seconds)
        if status:
            lines = [line for line in text.splitlines() if line.strip() and "warning:" not in line]
            message = "\n".join(lines[:5]).removeprefix("error: ")
            raise InputError(message or f"the program ended with status {status}")
        return text

    @property
    def _is_board(self) -> bool:
        return cortex_m.is_board(self.emulator)

    @cached_property
    def _macros(self) -> dict[str, str]:
        """Those that the compiler defines, which tell what it builds for."""
        result = self._compile("-dM", "-E", "-x", "c", "-")
        if result.returncode:
            raise self._failure(result, Path.cwd())
        return dict(re.findall(r"^#define (\w+) (.*)", result.stdout, re.MULTILINE))

    def _compile(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [*self.compiler, *arguments]
        try:
            return subprocess.run(
                command, input="", capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise CompilerError(f"cannot start {self.compiler[0]}: {error.strerror}") from None

    def _failure(self, result: subprocess.CompletedProcess[str], folder: Path) -> CompilerError:
        return CompilerError(
            f"{shlex.join(self.compiler)} made no program (exit status {result.returncode})\n"
            f"{first_errors(result.stderr, folder)}".rstrip()
        )


def _command(option: str, text: str) -> tuple[str, ...]:
    if not isinstance(text, str):
        raise InputError(f"{option} takes a command as text, not a {type(text).__name__}")
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"cannot read {option}: {error}") from None
    if not words:
        raise InputError(f"{option} is empty")
    if not shutil.which(words[0]):
        raise InputError(f"{option} names {words[0]!r}, which was not found. Is it installed?")
    return tuple(words)


def _seconds() -> float:
    text = os.environ.get(_TIMEOUT_VARIABLE)
    with suppress(ValueError):
        if 0 < (seconds := float(text or _RUN_SECONDS)) < math.inf:
            return min(seconds, 1e6)  # The system's own limit on a wait is not far above.
    raise InputError(f"{_TIMEOUT_VARIABLE} must be a number of seconds, not {text!r}")


def _run(command: Sequence[str], folder: Path | None, seconds: float) -> tuple[int, str]:
    """The exit status and the output. An emulator may be a script, so its children end with it."""
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise InputError(f"it cannot be started ({error.strerror})") from None
    with process:
        try:
            text, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise TimeLimitError(
                f"the program did not end within {seconds:g} s. "
                f"If it is only slow, allow more seconds in {_TIMEOUT_VARIABLE}"
            ) from None
        finally:
            if process.returncode is None:
                if hasattr(os, "killpg"):
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
    return process.returncode, text
