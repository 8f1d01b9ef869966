"""Running a module on real PyTorch, and exchanging arrays with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.ir import TensorType
from graphwright.ir.ports import Ports
from graphwright.ir.types import dtype_named, is_float, is_numpy_dtype
from graphwright.runtime.containers import leaves, take_flat_ports
from graphwright.runtime.extras import require
from graphwright.runtime.importing import imported
from graphwright.runtime.runner import FunctionRunner, Runner, RunOptions, Watcher

NAME = "PyTorch"


def library() -> Any:
    return require("torch")


def load_emitted(file: Path) -> Any:
    """The module in an emitted ``model.py``, with its weights. It takes its inputs one by one."""
    library()
    with imported(file) as code:
        return take_flat_ports(code.load(), code)


def start(folder: Path, input_names: Sequence[str], options: RunOptions) -> Runner:
    """An emitted folder, set up for a benchmark: its inputs and outputs are not copied."""
    torch, model = library(), load_emitted(folder / "model.py")
    torch.set_num_threads(options.threads)

    def run(inputs: Sequence[Any]) -> list[Any]:
        with torch.inference_mode():
            result = model(*(to_torch(x, copy=False) for x in inputs))
        return to_numpy(result if isinstance(result, tuple) else [result], copy=False)

    return FunctionRunner(run, NAME)


class TorchRunner(Runner):
    """Calls ``model`` on the inputs in order, without gradients."""

    name = NAME

    def __init__(self, model: Callable[..., Any], ports: Ports, options: RunOptions) -> None:
        self._torch, self._model = library(), model
        self._outputs, self._device = ports.outputs, options.device or "cpu"
        self.fixes_noise = options.fixed_noise

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        from graphwright.runtime.frameworks.torch_noise import FixedNoise

        with self._torch.no_grad(), FixedNoise() if self.fixes_noise else nullcontext():
            result = self._model(*(to_torch(x, self._device) for x in inputs))
        if all(isinstance(port.type, TensorType) for port in self._outputs):
            return to_numpy(leaves(result))
        return to_numpy([result] if len(self._outputs) == 1 else result)

    @contextmanager
    def watch(self, see: Watcher) -> Iterator[None]:
        """The first module to be called is taken to be the model."""
        paths: dict[int, str] = {}

        def report(module: Any, items: Any, has_ended: bool) -> None:
            if not paths:
                paths.update((id(inner), path) for path, inner in module.named_modules())
            if id(module) in paths:
                arrays = [to_numpy(x) for x in leaves(items) if self._torch.is_tensor(x)]
                see(paths[id(module)], type(module).__name__, arrays, has_ended)

        hooks = self._torch.nn.modules.module
        with (
            hooks.register_module_forward_pre_hook(lambda m, args: report(m, args, False)),
            hooks.register_module_forward_hook(lambda m, _, result: report(m, result, True)),
        ):
            yield


def to_torch(x: Any, device: Any = "cpu", *, copy: bool = True) -> Any:
    """An array, a sequence or an optional, as torch holds it."""
    if not isinstance(x, np.ndarray):
        return None if x is None else [to_torch(item, device) for item in x]
    torch = library()
    if is_numpy_dtype(x.dtype):
        return torch.from_numpy(x.copy() if copy or not x.flags.writeable else x).to(device)
    if not is_float(x.dtype):
        return torch.from_numpy(x.astype(np.int8)).to(device)
    return torch.from_numpy(x.astype(np.float32)).to(device, getattr(torch, x.dtype.name))


def to_numpy(y: Any, *, copy: bool = True) -> Any:
    """A tensor, a number, a sequence or an optional, as the engines hold it."""
    if y is None or isinstance(y, list | tuple):
        return None if y is None else [to_numpy(item, copy=copy) for item in y]
    y = library().as_tensor(y)
    dtype = dtype_named(str(y.dtype).removeprefix("torch."))
    array = (y if is_numpy_dtype(dtype) else y.float()).numpy(force=True)
    return array.astype(dtype, "C" if copy else "K", copy=copy)
