"""Running an FX graph on graphwright's torch API, which records the nodes."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphwright.errors import GraphwrightError, UnsupportedError
from graphwright.frontends.torch.aten.complex_numbers import on_complex
from graphwright.frontends.torch.aten.registry import PLACEMENT, current_node, find, op_name
from graphwright.frontends.torch.aten.squeezing import as_traced, passing_squeezes
from graphwright.frontends.torch.export.tensors import numpy_dtype, our_dtype
from graphwright.ir import Dim, Origin, Scope, TensorType, dims
from graphwright.ir.builder import credited_to, current
from graphwright.ir.marks import gap
from graphwright.ir.names import scope_along
from graphwright.runtime.tensors.complex_numbers.tensor import ComplexTensor, is_complex
from graphwright.runtime.torch import Tensor

_FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n *(.*)')
_TORCH = str(Path(torch.__file__).parent)


class Interpreter:
    """Runs the graph modules of one program. ``classes`` names each module's class by its path.

    Given the ``sizes`` that torch's symbols stand for, it leaves a gap for an op that it lacks.
    """

    def __init__(self, classes: dict[str, str], sizes: dict[Any, Dim] | None = None) -> None:
        self._classes, self._sizes = classes, sizes

    def run(self, module: Any, *operands: Any) -> Any:
        """What the FX graph of ``module`` returns."""
        results = dict(zip(module.graph.find_nodes(op="placeholder"), operands, strict=True))

        def ours(x: Any) -> Any:
            if isinstance(x, torch.fx.Node):
                return results[x]
            if isinstance(x, list | tuple):
                return [ours(item) for item in x]
            return our_dtype(x) if isinstance(x, torch.dtype) else x

        for node in module.graph.nodes:
            if node.op == "get_attr":
                results[node] = functools.partial(self.run, module.get_submodule(node.target))
            elif node.op == "call_function":
                keywords = {k: ours(x) for k, x in node.kwargs.items() if k not in PLACEMENT}
                results[node] = self._call_or_skip(node, ours(node.args), keywords)
        return ours(module.graph.output_node().args[0])

    def _call(self, node: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        lowering = find(node.target)
        if lowering is None:
            raise refusal({node.target: node})
        scope = scope_of(node, self._classes) or current().origin.scope
        token = current_node.set(node)
        try:
            with credited_to(Origin(node.name, scope)):
                result = _adapted(node, lowering, arguments, keywords)(*arguments, **keywords)
            if result is None and node.users:
                raise UnsupportedError("this result, which serves training, is not computed")
            _compare(as_traced(result), node.meta.get("val"))
        except (GraphwrightError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            message = f"cannot convert {op_name(node.target)}: {cause}{source_line(node)}"
            raise UnsupportedError(message) from error
        finally:
            current_node.reset(token)
        return result

    def _call_or_skip(self, node: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """An op that may write to its operands, or alias them, cannot be left as a gap."""
        try:
            return self._call(node, arguments, keywords)
        except UnsupportedError as error:
            schema, fake = getattr(node.target, "_schema", None), node.meta.get("val")
            fakes = fake if isinstance(fake, list | tuple) else [fake]
            is_pure = schema is not None and not any(a.alias_info for a in schema.arguments)
            are_tensors = all(isinstance(x, torch.Tensor) and not x.is_complex() for x in fakes)
            if self._sizes is None or not (is_pure and are_tensors):
                raise
            types = [_type_of(x, self._sizes) for x in fakes]
            leaves = pytree.tree_leaves([arguments, keywords])
            operands = [x.value for x in leaves if isinstance(x, Tensor)]
            results = list(map(Tensor.from_value, gap(operands, types, str(error))))
            return results if fakes is fake else results[0]


def _adapted(node: Any, lowering: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """``lowering``, for complex numbers if the node has any, and else for squeezed operands."""
    fake = node.meta.get("val")
    gives_complex = isinstance(fake, torch.Tensor) and fake.is_complex()
    if not (gives_complex or is_complex([arguments, *keywords.values()])):
        return passing_squeezes(node.target, lowering)
    name, _, overload = node.target.__name__.partition(".")
    return on_complex(name, overload, lowering)


def _type_of(fake: Any, sizes: dict[Any, Dim]) -> TensorType:
    shape = (
        size if isinstance(size, int) else sizes.setdefault(size.node.expr, dims.fresh())
        for size in fake.shape
    )
    return TensorType(numpy_dtype(fake.dtype), tuple(shape))


def scope_of(node: Any, classes: dict[str, str]) -> tuple[Scope, ...]:
    """One level for each part of the innermost module's path. A key ends in ``@call``."""
    calls, path = {}, ""
    for key, (path, kind) in (node.meta.get("nn_module_stack") or {}).items():
        calls[path] = int(key.rpartition("@")[2]) if re.search(r"@\d+$", key) else 0
        classes.setdefault(path, str(kind).rpartition(".")[2])
    return scope_along(path.split(".") if path else [], classes, calls)


def refusal(missing: dict[Any, Any]) -> UnsupportedError:
    """The error for ops that have no lowering, each given with a node that calls it."""
    lines = sorted(
        op_name(target) + source_line(node).replace("\n ", " at")
        for target, node in missing.items()
    )
    return UnsupportedError("graphwright cannot convert these torch ops:\n  " + "\n  ".join(lines))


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
    elif isinstance(result, Tensor | ComplexTensor) and isinstance(fake, torch.Tensor):
        shape = (result if isinstance(result, Tensor) else as_traced(result.real)).layout_.shape
        pairs = zip(shape, fake.shape)
        differs = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
        if differs or len(shape) != fake.ndim or result.numpy_dtype != numpy_dtype(fake.dtype):
            raise UnsupportedError(
                f"it gives {result.dtype}{list(shape)}, but {fake.dtype}{list(fake.shape)} in torch"
            )
