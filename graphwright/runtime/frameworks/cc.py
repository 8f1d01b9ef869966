"""Building an emitted C folder and running its ``main``, as its user would."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir import Graph
from graphwright.ir.types import is_numpy_dtype
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.frameworks import Inputs, Runner
from graphwright.runtime.toolchain import find_toolchain, has_compiler


def on_emitted_c(folder: Path, graph: Graph) -> Runner:
    """Compile the C of ``graph``, which is in ``folder``, and leave that folder as it is."""
    if not has_compiler():
        raise UnavailableError("no C compiler was found (install gcc or clang, or name one in CC)")
    toolchain = find_toolchain()
    flags = [flag for flag in toolchain.flags if flag not in ("-shared", "-fPIC")]
    work = Path(tempfile.mkdtemp(prefix="graphwright-"))
    folder, program = folder.absolute(), work / "model"

    def run(inputs: Inputs) -> list[Any]:
        return run_main([program, folder / "model.bin"], graph, inputs)

    weakref.finalize(run, shutil.rmtree, work, ignore_errors=True)
    with_main = replace(toolchain, flags=(*flags, str(folder / "model_main.c")))
    with_main.compile(folder / "model.c", program)
    return Runner(f"a build by {toolchain.name}", run)


def run_main(command: list[Path | str], graph: Graph, inputs: Inputs) -> list[Any]:
    """The outputs of a built ``main``. ``command`` goes as far as the weights."""
    with tempfile.TemporaryDirectory(prefix="graphwright-") as work:
        files = [Path(work, f"input{index}.npy") for index in range(len(graph.inputs))]
        for file, value in zip(files, graph.inputs):
            np.save(file, np.asarray(inputs[value.name], order="C"))
        result = subprocess.run(
            [*command, work, *files], capture_output=True, text=True, errors="replace"
        )
        if result.returncode:
            message = result.stderr.strip().removeprefix("error: ")
            raise InputError(message or f"the program ended with status {result.returncode}")
        outputs = [np.load(Path(work, f"{index}.npy")) for index in range(len(graph.outputs))]
    return [
        array if is_numpy_dtype(value.dtype) else array.view(value.dtype)
        for array, value in zip(outputs, graph.outputs)
    ]
