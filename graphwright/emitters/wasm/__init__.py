"""The WebAssembly target: the C target's program, compiled, and an ES module that runs it."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from graphwright.emitters import Lowered, WriteOptions
from graphwright.emitters.c import folder as c_target
from graphwright.emitters.templates import render
from graphwright.emitters.wasm import clang, javascript
from graphwright.errors import UnsupportedError
from graphwright.ir.graph import Graph
from graphwright.ir.ports import Ports

_MOST_WEIGHT_BYTES = 2**31
"""Half of what 32-bit WebAssembly can address. Packing and the activations need the rest."""
_FINGERPRINT = slice(16, 48)
"""Where it lies in ``model.bin``."""


@dataclass(frozen=True)
class WasmFolder(Lowered):
    c: c_target.CFolder
    ports: Ports


def spells(kind: str, options: WriteOptions) -> bool:
    return c_target.spells(kind, options)


def lower(graph: Graph, options: WriteOptions) -> WasmFolder:
    """The C for ``graph``. Only ``write`` needs a compiler."""
    lowered = c_target.lower_hosted(graph, options)
    size = sum(weight.nbytes for weight in lowered.program.weights)
    if size > _MOST_WEIGHT_BYTES:
        raise UnsupportedError(
            f"the weights take {size / 2**30:.1f} GiB in memory, and WebAssembly has room for "
            f"{_MOST_WEIGHT_BYTES // 2**30} GiB. Try --quantize int8-weights or int4-weights."
        )
    return WasmFolder(lowered, Ports.of(graph))


def write(lowered: WasmFolder, folder: Path) -> None:
    compiler = clang.find()
    with tempfile.TemporaryDirectory(prefix="graphwright-") as name:
        work = Path(name)
        c_target.write(lowered.c, work)
        with (work / "model.bin").open("rb") as file:
            fingerprint = file.read(_FINGERPRINT.stop)[_FINGERPRINT].decode()
        exports = render("wasm/exports.c.j2", fingerprint=fingerprint)
        (work / "exports.c").write_text(exports, "utf-8")
        clang.build(compiler, work / "exports.c", work / "model.wasm")
        for file_name in ("model.wasm", "model.bin"):
            shutil.move(work / file_name, folder / file_name)
    (folder / "model.wasm").chmod((folder / "model.bin").stat().st_mode)  # It is no executable.
    context = javascript.describe(lowered.ports)
    for file_name in ("model.js", "model.d.ts"):
        text = render(f"wasm/{file_name}.j2", fingerprint=fingerprint, **context)
        (folder / file_name).write_text(text, "utf-8")
