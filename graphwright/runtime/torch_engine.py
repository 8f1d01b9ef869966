"""Running on real PyTorch: the torch engine, and the exchange of arrays that it rests on."""

from __future__ import annotations

import ast
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir import Graph
from graphwright.ir.types import is_float, is_numpy_dtype
from graphwright.runtime.extras import require


class TorchEngine:
    """Writes a graph as PyTorch source and runs that. Without ``threads``, torch chooses."""

    fallbacks: Sequence[str] = ()

    def __init__(self, graph: Graph, threads: int | None, device: str | None) -> None:
        from graphwright.emitters.pytorch import emit

        self._torch = require("torch")
        self._threads, self._device = threads, _usable_device(device or "cpu")
        self._single = len(graph.outputs) == 1
        with tempfile.TemporaryDirectory() as folder:
            emit(graph, Path(folder))
            with imported(Path(folder, "model.py")) as module:
                self._model = module.load().to(self._device)

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        torch = self._torch
        before = torch.get_num_threads()
        torch.set_num_threads(self._threads or before)
        try:
            with torch.no_grad(), self._device:
                result = self._model(*(to_torch(x, self._device) for x in inputs))
        except (RuntimeError, IndexError, ValueError) as error:
            raise InputError(f"PyTorch cannot run the model on these inputs: {error}") from error
        finally:
            torch.set_num_threads(before)
        return [to_numpy(y) for y in ([result] if self._single else result)]


def _usable_device(name: str) -> Any:
    torch = require("torch")
    try:
        torch.zeros(1, device=name).cpu()
    except Exception as error:  # Each backend that is absent has an error class of its own.
        reason = str(error).partition("\n")[0]
        raise InputError(f"PyTorch cannot use the device {name!r}: {reason}") from None
    return torch.device(name)


def to_torch(x: Any, device: Any = "cpu") -> Any:
    """A copy of an array, a sequence or an optional, as torch holds it."""
    if not isinstance(x, np.ndarray):
        return None if x is None else [to_torch(item, device) for item in x]
    torch = require("torch")
    if is_numpy_dtype(x.dtype):
        return torch.from_numpy(x.copy()).to(device)
    if not is_float(x.dtype):
        return torch.from_numpy(x.astype(np.int8)).to(device)
    return torch.from_numpy(x.astype(np.float32)).to(device, getattr(torch, x.dtype.name))


def to_numpy(y: Any) -> Any:
    """A copy of a tensor, a number, a sequence or an optional, as the engines hold it."""
    torch = require("torch")
    if y is None or isinstance(y, list | tuple):
        return None if y is None else [to_numpy(item) for item in y]
    y = torch.as_tensor(y)
    dtype = np.dtype(str(y.dtype).removeprefix("torch."))
    return np.array((y if is_numpy_dtype(dtype) else y.float()).numpy(force=True), dtype, order="C")


@contextmanager
def imported(path: Path, syntax: ast.Module | None = None) -> Iterator[Any]:
    """Run a Python file, or its ``syntax``, as a module, which can import its neighbours.

    Neither it nor they stay in ``sys.modules``: the next file may have neighbours of the same name.
    """
    module = ModuleType("graphwright_model_source")
    module.__file__ = str(path.absolute())
    folder, before = path.absolute().parent, set(sys.modules)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(folder))
    try:
        code = compile(syntax or path.read_bytes(), module.__file__, "exec")
        with _spelled_in_utf8(folder) as home:
            module.__file__ = str(home / path.name)
            exec(code, module.__dict__)
            yield module
    finally:
        sys.path.remove(str(folder))
        sys.modules.pop(module.__name__, None)
        for name in [name for name in sys.modules.keys() - before if _lies_in(name, folder)]:
            del sys.modules[name]


@contextmanager
def _spelled_in_utf8(folder: Path) -> Iterator[Path]:
    """``folder``, or a link to it if its path is not UTF-8, which safetensors demands."""
    if str(folder).isprintable():
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        (link := Path(scratch, "link")).symlink_to(folder)
        yield link


def _lies_in(name: str, folder: Path) -> bool:
    """Whether the module ``name`` was found through ``folder``."""
    top = name.partition(".")[0]
    spec = getattr(sys.modules.get(top), "__dict__", {}).get("__spec__")
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return str(folder / f"{top}.py") in places or str(folder / top) in places
