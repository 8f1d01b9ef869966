"""The table of targets. It imports nothing heavy, because ``--help`` lists it.

A target's module has these functions:

``lower(graph, options)``  gives a ``Lowered``, and leaves the graph as it is. Every refusal is
                           raised here, so that ``ops`` and ``convert`` cannot disagree.
``write(lowered, path)``   fills a folder that exists, or writes one file that ends in a blank seal.
``spells(kind, options)``  is optional, and says whether an op has a form of its own there.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphwright.outputs import metadata

if TYPE_CHECKING:
    from graphwright.ir import Graph


@dataclass(frozen=True)
class WriteOptions:
    """How to write a model. Each target takes some of these."""

    opset: int | None = None
    flat: bool = False
    half: bool = False
    name: str | None = None
    freestanding: bool = False


@dataclass(frozen=True, kw_only=True)
class Lowered:
    """The base of what ``lower`` gives: a model in the form that ``write`` takes."""

    remark: str = ""
    """What ``ops`` adds to "takes it"."""
    notes: tuple[str, ...] = ()
    """What ``convert`` adds to its report."""
    manifest: Mapping[str, Any] = field(default_factory=dict)
    """Further entries for the folder's manifest."""


@dataclass(frozen=True)
class SourceFolder(Lowered):
    """The text of a model's source, and its weights by key."""

    code: str
    weights: Mapping[str, Any]


@dataclass(frozen=True)
class Target:
    """A kind of output: a folder, or with a ``suffix`` one file."""

    name: str
    module: str
    opens_as: str
    """The format that reads and runs what was written."""
    suffix: str | None = None
    takes: tuple[str, ...] = ()
    """The options that it has."""
    code_suffixes: tuple[str, ...] = ()
    """Those of the code in its folder, for the hint when DEST is named like one such file."""
    listed: bool = True
    """``ops`` reports on it without being asked to."""
    widens_blocks: bool = False
    """Weights that are quantised in blocks become floats, so quantising them saves nothing."""
    metadata_file: bool = False
    """Its format has no place for the model's metadata and state, which go in files beside it."""

    def load(self) -> Any:
        return import_module(self.module)

    def emit(self, graph: Graph, path: Path, options: WriteOptions | None = None) -> Lowered:
        """Lower and write, straight to ``path``."""
        module = self.load()
        lowered: Lowered = module.lower(graph, options or WriteOptions())
        if self.suffix is None:
            path.mkdir(parents=True, exist_ok=True)
        module.write(lowered, path)
        if self.metadata_file:
            from graphwright.ir.metadata import Metadata  # The table itself imports nothing heavy.
            from graphwright.ir.state import to_json

            metadata.write(path, asdict(Metadata.of(graph)))
            if graph.state:
                (path / metadata.STATE_NAME).write_bytes(to_json(graph.state).encode())
        return lowered


TARGETS = {
    target.name: target
    for target in (
        Target(
            "pytorch", f"{__name__}.pytorch", "pytorch", takes=("flat", "half"), metadata_file=True
        ),
        Target("numpy", f"{__name__}.numpy", "numpy", takes=("flat", "half"), metadata_file=True),
        Target("onnx", f"{__name__}.onnx", "onnx", ".onnx", takes=("opset", "half")),
        Target(
            "onnx-python",
            f"{__name__}.onnx_python",
            "onnx-python",
            takes=("opset", "half"),
            listed=False,
        ),
        Target("ir", f"{__name__}.gw", "gw", ".gw", takes=("half",)),
        Target(
            "tflite", f"{__name__}.tflite", "tflite", ".tflite", takes=("half",), widens_blocks=True
        ),
        Target(
            "torchsharp",
            f"{__name__}.torchsharp",
            "torchsharp",
            takes=("flat",),
            code_suffixes=(".cs",),
            metadata_file=True,
            listed=False,
        ),
        Target(
            "c",
            f"{__name__}.c.folder",
            "c",
            takes=("half", "name", "freestanding"),
            code_suffixes=(".c", ".h"),
            metadata_file=True,
        ),
        Target(
            "wasm",
            f"{__name__}.wasm",
            "wasm",
            takes=("half",),
            code_suffixes=(".wasm", ".js"),
            metadata_file=True,
            listed=False,
        ),
    )
}
