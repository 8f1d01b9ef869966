"""Running an emitted WebAssembly folder in Node.js, through its own ``model.js``."""

from __future__ import annotations

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.emitters.templates import render
from graphwright.emitters.wasm.javascript import ARRAYS
from graphwright.errors import InputError
from graphwright.ir.ports import Ports
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.runner import FunctionRunner, Runner

_OLDEST_VERSION = 18
_LONGEST_MESSAGE = 1500


def find_node() -> str:
    """The program of a Node.js that is new enough."""
    node = shutil.which("node")
    if node is None:
        raise UnavailableError("Node.js was not found (install it, so that node is on the PATH)")
    version = subprocess.run([node, "--version"], capture_output=True, text=True).stdout
    major = version.removeprefix("v").partition(".")[0]
    if not major.isdecimal() or int(major) < _OLDEST_VERSION:
        raise UnavailableError(f"{node} is not Node.js {_OLDEST_VERSION} or later")
    return node


def start(folder: Path, ports: Ports) -> Runner:
    """Run the model in ``folder``, and leave that folder as it is."""
    node, folder = find_node(), folder.absolute()
    # As .mjs, the code is a module in every version, whatever a package.json above it says.
    scripts = {
        "model.mjs": (folder / "model.js").read_bytes(),
        "run.mjs": render("wasm/run.mjs").encode(),
    }

    def run(inputs: Sequence[Any]) -> list[Any]:
        arrays = [np.asarray(x, order="C") for x in inputs]
        request = {
            "shapes": [x.shape for x in arrays],
            "arrays": [ARRAYS[x.dtype.name] for x in arrays],
        }
        with tempfile.TemporaryDirectory(prefix="graphwright-") as name:
            work = Path(name)
            for file, text in scripts.items():
                (work / file).write_bytes(text)
            for index, array in enumerate(arrays):
                array.tofile(work / f"input{index}")
            result = subprocess.run(
                [node, "run.mjs", folder],
                cwd=work,
                input=json.dumps(request),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
            if result.returncode:
                message = result.stderr.strip()[:_LONGEST_MESSAGE]
                raise InputError(message or f"Node.js ended with status {result.returncode}")
            shapes = json.loads((work / "shapes.json").read_bytes())
            return [
                np.fromfile(work / f"output{index}", port.dtype).reshape(shape)
                for index, (port, shape) in enumerate(zip(ports.outputs, shapes))
            ]

    return FunctionRunner(run, "Node.js")
