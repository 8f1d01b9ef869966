"""Building an emitted C folder and running its ``main``, as its user would."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.ports import Ports
from graphwright.ir.types import is_numpy_dtype
from graphwright.outputs import c_files
from graphwright.runtime.cross import CrossToolchain, TimeLimitError
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.runner import FunctionRunner, Runner
from graphwright.runtime.toolchain import find_toolchain, has_compiler

_Call = Callable[[Sequence[Path], Path], object]
"""Runs a built ``main``, given its arguments and the folder for its outputs."""


def start(code: Path, ports: Ports, cross: CrossToolchain | None = None) -> Runner:
    """Compile a model's ``code`` with its ``main``, and leave their folder as it is."""
    if cross is None and not has_compiler():
        raise UnavailableError("no C compiler was found (install gcc or clang, or name one in CC)")
    code = code.absolute()
    main = code.with_name(f"{code.stem}_main.c")
    weights = [] if c_files.is_freestanding(code) else [code.with_suffix(".bin")]
    work = Path(tempfile.mkdtemp(prefix="graphwright-"))

    def run(inputs: Sequence[Any]) -> list[Any]:
        return _through_files(lambda out, files: call([*weights, out, *files], out), ports, inputs)

    weakref.finalize(run, shutil.rmtree, work, ignore_errors=True)
    if cross is not None:
        call = _giving_up(partial(cross.run, cross.build([code, main], work)))
        return FunctionRunner(run, cross.name)

    def call_here(paths: Sequence[Path], out: Path) -> None:
        _call([work / "model", *paths])

    toolchain, call = find_toolchain(), call_here
    flags = [flag for flag in toolchain.flags if flag not in ("-shared", "-fPIC")]
    replace(toolchain, flags=(*flags, str(main))).compile(code, work / "model")
    return FunctionRunner(run, f"a build by {toolchain.name}")


def run_main(command: list[Path | str], ports: Ports, inputs: Sequence[Any]) -> list[Any]:
    """The outputs of a built ``main``. ``command`` goes as far as the weights."""
    return _through_files(lambda out, files: _call([*command, out, *files]), ports, inputs)


def _call(command: Sequence[Path | str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        message = result.stderr.strip().removeprefix("error: ")
        raise InputError(message or f"the program ended with status {result.returncode}")


def _giving_up(call: _Call) -> _Call:
    """``call``, except that a program which has hung once is not waited for again."""
    hangs: list[TimeLimitError] = []

    def guarded(paths: Sequence[Path], out: Path) -> object:
        try:
            if not hangs:
                return call(paths, out)
        except TimeLimitError as error:
            hangs.append(error)
        raise hangs[0]

    return guarded


def _through_files(
    call: Callable[[Path, list[Path]], object], ports: Ports, inputs: Sequence[Any]
) -> list[Any]:
    """``call`` gets a new folder for the outputs, and the files of the inputs."""
    with tempfile.TemporaryDirectory(prefix="graphwright-") as work:
        files = [Path(work, f"input{index}.npy") for index in range(len(inputs))]
        for file, array in zip(files, inputs):
            np.save(file, np.asarray(array, order="C"))
        call(Path(work), files)
        outputs = [np.load(Path(work, f"{index}.npy")) for index in range(len(ports.outputs))]
    return [
        array if is_numpy_dtype(port.dtype) else array.view(port.dtype)
        for array, port in zip(outputs, ports.outputs)
    ]
