"""Building an emitted C folder and running its ``main``, as its user would."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.ports import Ports
from graphwright.ir.types import is_numpy_dtype
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.runner import FunctionRunner, Runner
from graphwright.runtime.toolchain import find_toolchain, has_compiler


def start(folder: Path, ports: Ports) -> Runner:
    """Compile the C in ``folder``, and leave that folder as it is."""
    if not has_compiler():
        raise UnavailableError("no C compiler was found (install gcc or clang, or name one in CC)")
    toolchain = find_toolchain()
    flags = [flag for flag in toolchain.flags if flag not in ("-shared", "-fPIC")]
    work = Path(tempfile.mkdtemp(prefix="graphwright-"))
    folder, program = folder.absolute(), work / "model"

    def run(inputs: Sequence[Any]) -> list[Any]:
        return run_main([program, folder / "model.bin"], ports, inputs)

    weakref.finalize(run, shutil.rmtree, work, ignore_errors=True)
    with_main = replace(toolchain, flags=(*flags, str(folder / "model_main.c")))
    with_main.compile(folder / "model.c", program)
    return FunctionRunner(run, f"a build by {toolchain.name}")


def run_main(command: list[Path | str], ports: Ports, inputs: Sequence[Any]) -> list[Any]:
    """The outputs of a built ``main``. ``command`` goes as far as the weights."""
    with tempfile.TemporaryDirectory(prefix="graphwright-") as work:
        files = [Path(work, f"input{index}.npy") for index in range(len(inputs))]
        for file, array in zip(files, inputs):
            np.save(file, np.asarray(array, order="C"))
        result = subprocess.run(
            [*command, work, *files], capture_output=True, text=True, errors="replace"
        )
        if result.returncode:
            message = result.stderr.strip().removeprefix("error: ")
            raise InputError(message or f"the program ended with status {result.returncode}")
        outputs = [np.load(Path(work, f"{index}.npy")) for index in range(len(ports.outputs))]
    return [
        array if is_numpy_dtype(port.dtype) else array.view(port.dtype)
        for array, port in zip(outputs, ports.outputs)
    ]
