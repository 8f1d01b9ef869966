"""Running on real PyTorch: the torch engine, and the exchange of arrays that it rests on."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir import Graph
from graphwright.ir.types import is_float, is_numpy_dtype
from graphwright.runtime.extras import require
from graphwright.runtime.importing import imported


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
