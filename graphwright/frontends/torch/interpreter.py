"""Running an FX graph on graphwright's torch API, which records the nodes."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphwright.errors import GraphwrightError, UnsupportedError
from graphwright.frontends.torch.registry import current_node, find, op_name
from graphwright.frontends.torch.tensors import numpy_dtype
from graphwright.ir import Origin, Scope, Value
from graphwright.ir.builder import as_value, current
from graphwright.runtime.tensors.core.dtypes import DTYPES
from graphwright.runtime.tensors.core.numbers import Symbolic
from graphwright.runtime.torch import Tensor

_PLACEMENT = {"device", "layout", "pin_memory", "memory_format", "non_blocking", "implicit"}
"""Keywords that change where a result is kept, but not its items."""
_FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n *(.*)')
_TORCH = str(Path(torch.__file__).parent)


def value_of(x: Any) -> Value:
    """A tensor or a number as a value of the current graph."""
    return x.value if isinstance(x, Tensor | Symbolic) else as_value(np.asarray(x))


class Interpreter:
    """Runs the graph modules of one program. ``classes`` names each module's class by its path."""

    def __init__(self, classes: dict[str, str]) -> None:
        self._classes = classes

    def run(self, module: Any, *operands: Any) -> Any:
        """What the FX graph of ``module`` returns."""
        results = dict(zip(module.graph.find_nodes(op="placeholder"), operands, strict=True))

        def ours(x: Any) -> Any:
            if isinstance(x, torch.fx.Node):
                return results[x]
            if isinstance(x, list | tuple):
                return [ours(item) for item in x]
            return DTYPES[numpy_dtype(x)] if isinstance(x, torch.dtype) else x

        for node in module.graph.nodes:
            if node.op == "get_attr":
                results[node] = functools.partial(self.run, module.get_submodule(node.target))
            elif node.op == "call_function":
                keywords = {k: ours(x) for k, x in node.kwargs.items() if k not in _PLACEMENT}
                results[node] = self._call(node, ours(node.args), keywords)
        return ours(module.graph.output_node().args[0])

    def _call(self, node: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        lowering, builder = find(node.target), current()
        assert lowering is not None
        outer, token = builder.origin, current_node.set(node)
        builder.origin = Origin(node.name, self._scope(node) or outer.scope)
        try:
            result = lowering(*arguments, **keywords)
            if result is None and node.users:
                raise UnsupportedError("this result, which serves training, is not computed")
            _compare(result, node.meta.get("val"))
        except (GraphwrightError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            message = f"cannot convert {op_name(node.target)}: {cause}{source_line(node)}"
            raise UnsupportedError(message) from error
        finally:
            builder.origin = outer
            current_node.reset(token)
        return result

    def _scope(self, node: Any) -> tuple[Scope, ...]:
        """One level for each part of the innermost module's path. A key ends in ``@call``."""
        calls, path = {}, ""
        for key, (path, kind) in (node.meta.get("nn_module_stack") or {}).items():
            calls[path] = int(key.rpartition("@")[2]) if re.search(r"@\d+$", key) else 0
            self._classes.setdefault(path, str(kind).rpartition(".")[2])
        parts = path.split(".") if path else []
        prefixes = (".".join(parts[: index + 1]) for index in range(len(parts)))
        return tuple(
            Scope(part, self._classes.get(prefix, ""), calls.get(prefix, 0))
            for part, prefix in zip(parts, prefixes)
        )


def source_line(node: Any) -> str:
    """The line of the model that made an FX node, as the end of a message."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(_TORCH)]
    return "\n  {}:{}: {}".format(*own[-1]) if own else ""


def _compare(result: Any, fake: Any) -> None:
    """Refuse a result whose type is not the one that torch worked out."""
    if isinstance(result, list | tuple) and isinstance(fake, list | tuple):
        for pair in zip(result, fake):
            _compare(*pair)
    elif isinstance(result, Tensor) and isinstance(fake, torch.Tensor):
        shape = result.layout_.shape
        pairs = zip(shape, fake.shape)
        differs = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
        if differs or len(shape) != fake.ndim or result.numpy_dtype != numpy_dtype(fake.dtype):
            raise UnsupportedError(
                f"it gives {result.dtype}{list(shape)}, but {fake.dtype}{list(fake.shape)} in torch"
            )
