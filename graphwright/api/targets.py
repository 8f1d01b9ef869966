"""The table of targets. It imports nothing heavy, because ``--help`` lists it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphwright.errors import InputError
from graphwright.outputs.seals import BLANK_SEAL

if TYPE_CHECKING:
    from graphwright.ir import Graph
    from graphwright.runtime.frameworks import Runner


@dataclass(frozen=True)
class Target:
    """A kind of output: a folder, or with a ``suffix`` one file, which ends in a blank seal.

    ``write(graph, path, **options)`` takes the keywords in ``options``. ``runner(path, graph)``
    runs what was written in its own framework.
    """

    name: str
    write: Callable[..., None]
    runner: Callable[[Path, Graph], Runner]
    suffix: str | None = None
    options: tuple[str, ...] = ()


def _write_pytorch(graph: Graph, folder: Path, flat: bool = False, half: bool = False) -> None:
    from graphwright.emitters.pytorch import emit

    emit(graph, folder, flat=flat, half=half)


def _run_pytorch(folder: Path, graph: Graph) -> Runner:
    from graphwright.runtime.frameworks import on_emitted_torch

    return on_emitted_torch(folder / "model.py", graph)


def _write_onnx(graph: Graph, path: Path, opset: int | None = None, half: bool = False) -> None:
    from onnx import ModelProto

    from graphwright.emitters import onnx

    onnx.emit(graph, path, opset=opset, half=half)
    # Protocol buffers merge when joined, so this sets one field without rewriting the file.
    with path.open("ab") as file:
        file.write(ModelProto(producer_version=BLANK_SEAL.decode()).SerializeToString())


def _run_onnx(path: Path, graph: Graph) -> Runner:
    from graphwright.runtime.frameworks import on_onnxruntime

    return on_onnxruntime(path, graph)


def _write_onnx_python(
    graph: Graph, folder: Path, opset: int | None = None, half: bool = False
) -> None:
    from graphwright.emitters.onnx_python import emit

    emit(graph, folder, opset=opset, half=half)


def _run_onnx_python(folder: Path, graph: Graph) -> Runner:
    from graphwright.frontends.onnx.source import on_emitted_script

    return on_emitted_script(folder / "model.py", graph)


def _write_ir(graph: Graph, path: Path, half: bool = False) -> None:
    from graphwright.emitters.half import stored
    from graphwright.ir import saved

    graph = graph.copy()
    for value in graph.constants:
        value.data = stored(value, half)
    saved.write(graph, path)
    with path.open("ab") as file:
        file.write(BLANK_SEAL)


def _run_ir(path: Path, graph: Graph) -> Runner:
    from graphwright.ir import saved
    from graphwright.runtime.frameworks import on_own_runtime

    # Our runtime is this file's own framework, and no stand-in for another.
    return replace(on_own_runtime(saved.read(path)), ours=False)


def _write_numpy(graph: Graph, folder: Path, **options: bool) -> None:
    from graphwright.emitters.numpy import emit

    emit(graph, folder, **options)


def _run_numpy(folder: Path, graph: Graph) -> Runner:
    from graphwright.runtime.frameworks import on_emitted_numpy

    return on_emitted_numpy(folder / "model.py", graph)


def _write_c(graph: Graph, folder: Path, half: bool = False) -> None:
    from graphwright.emitters.c.folder import emit

    emit(graph, folder, half=half)


def _run_c(folder: Path, graph: Graph) -> Runner:
    from graphwright.runtime.frameworks.cc import on_emitted_c

    return on_emitted_c(folder, graph)


def _write_torchsharp(graph: Graph, folder: Path, flat: bool = False) -> None:
    from graphwright.emitters.torchsharp import emit

    emit(graph, folder, flat=flat)


def _run_torchsharp(folder: Path, graph: Graph) -> Runner:
    from graphwright.runtime.frameworks.dotnet import on_emitted_torchsharp

    return on_emitted_torchsharp(folder, graph)


TARGETS = {
    target.name: target
    for target in (
        Target("pytorch", _write_pytorch, _run_pytorch, options=("flat", "half")),
        Target("numpy", _write_numpy, _run_numpy, options=("flat", "half")),
        Target("onnx", _write_onnx, _run_onnx, suffix=".onnx", options=("opset", "half")),
        Target("onnx-python", _write_onnx_python, _run_onnx_python, options=("opset", "half")),
        Target("ir", _write_ir, _run_ir, suffix=".gw", options=("half",)),
        Target("torchsharp", _write_torchsharp, _run_torchsharp, options=("flat",)),
        Target("c", _write_c, _run_c, options=("half",)),
    )
}

_SOURCE_SUFFIXES = {".c": "c", ".h": "c", ".cs": "torchsharp"}
_FILE_SUFFIXES = (
    *(".py", ".pt", ".pth", ".pt2", ".safetensors", ".onnxtxt", ".npz", ".npy", *_SOURCE_SUFFIXES),
    *(".keras", ".h5", ".hdf5", ".tflite", ".pb", ".ort", ".gguf", ".json", ".html"),
)


def choose_target(dest: Path, to: str | None, options: dict[str, Any]) -> Target:
    """The target called ``to``, or else the one that the name of ``dest`` suggests."""
    suffix = dest.suffix.lower()
    by_suffix = next((target for target in TARGETS.values() if target.suffix == suffix), None)
    if to is not None and to not in TARGETS:
        raise InputError(f"there is no target {to!r}. The targets are {', '.join(TARGETS)}")
    target = TARGETS[to] if to else by_suffix or TARGETS["pytorch"]
    if target.suffix is None and (by_suffix or suffix in _FILE_SUFFIXES) and not dest.is_dir():
        meant = f" --to {_SOURCE_SUFFIXES[suffix]}" if not to and suffix in _SOURCE_SUFFIXES else ""
        raise InputError(
            f"the {target.name} target writes a folder, and {dest} is named like a file. "
            f"Try {dest.with_suffix('')}{meant}"
        )
    if target.suffix is not None and by_suffix not in (None, target):
        raise InputError(
            f"{dest} would be read back as another format than {target.name}. "
            f"Try {dest.with_suffix(target.suffix)}"
        )
    for name in options.keys() - set(target.options):
        raise InputError(f"the {target.name} target has no option {name!r}")
    return target
