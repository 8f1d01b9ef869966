"""What takes the place of a file's own names while it is traced.

A function that is still just what the emitter copied stands for its op. One that was edited, or
that uses one which was, is traced like any other code. The folder's manifest has the digest of each
copy, under the op or the entry of ``LAYERS`` that it means. ``released.json`` is that table for the
folders of release 0.1, and never changes.
"""

from __future__ import annotations

import ast
import builtins
import json
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.emitters.numpy.digests import definitions_in, digest
from graphwright.emitters.numpy.kernels import BROADCAST_SIZE, unedited_copies
from graphwright.frontends.emitted.numpy.arrays import Traced, is_traced, plain, value_of
from graphwright.frontends.emitted.numpy.functions import NumPy
from graphwright.ir import Value, bind, dims, op
from graphwright.ir.builder import results_of
from graphwright.ir.types import BOOL
from graphwright.outputs import manifest
from graphwright.runtime.tensors.core import numbers

RELEASED = Path(__file__).with_name("released.json")

LAYERS: dict[str, Callable[..., Value]] = {
    "linear": lambda x, weight, bias=None: op.Linear(x, weight, bias),
    "layer_norm": lambda x, weight, bias, eps=1e-5: op.LayerNormalization(
        x, weight, bias, epsilon=eps
    ),
    "rms_norm": lambda x, weight, eps=1e-5: op.RMSNormalization(x, weight, epsilon=eps),
    "batch_norm": lambda x, weight, bias, mean, variance, eps=1e-5: op.BatchNormalization(
        x, weight, bias, mean, variance, epsilon=eps
    ),
    "gelu": op.Gelu,
    "softmax": lambda x, axis=-1: op.Softmax(x, axis=axis),
    "attend": lambda query, key, value, mask=None, scale=None, is_causal=False: (
        op.ScaledDotProductAttention(query, key, value, mask, scale=scale, is_causal=is_causal)
    ),
}
"""The meanings of the emitter's own functions, which take other arguments than their ops."""
_COPYING = (*LAYERS, "Conv", "ConvTranspose", "MaxPool", "AveragePool")
"""Functions whose result is never a view of an operand."""


class RequireInPlaceOfRaise(ast.NodeTransformer):
    """Has ``if test: raise ValueError("...")`` become a check, where only a run knows ``test``."""

    NAME = "__graphwright_fails__"

    def visit_If(self, node: ast.If) -> ast.AST:
        match node:
            case ast.If(test, [ast.Raise(ast.Call(_, [ast.Constant(str()) as message]))], []):
                is_negated = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
                subject = test.operand if is_negated else test  # type: ignore[attr-defined]
                arguments = [subject, ast.Constant(is_negated), message]
                node.test = ast.Call(ast.Name(self.NAME, ast.Load()), arguments, [])
        return self.generic_visit(node)


def _fails(subject: Any, wanted: bool, message: str) -> bool:
    if not isinstance(subject, Traced | numbers.Symbolic):
        return bool(subject) != wanted
    truth = value_of(subject, BOOL)
    op.Check(truth if wanted else ~truth, message=message)
    return False


def stand_ins(tree: ast.Module, folder: Path) -> dict[str, Any]:
    """The new meaning of each name, for the file whose syntax is ``tree``."""
    definitions = definitions_in(tree)
    recorded = manifest.read(folder).get("kernels")
    # A file may have been copied without its manifest.
    tables = (
        [recorded]
        if recorded
        else [json.loads(RELEASED.read_bytes()), unedited_copies(definitions)]
    )
    known = {
        name: _stand_in(meaning)
        for table in tables
        for meaning, copies in table.items()
        for expected, name in copies.items()
        if name in definitions and digest(name, definitions) == expected
    }
    own = {name: meaning for name, meaning in _BUILTINS.items() if name not in definitions}
    return known | own | {"np": NumPy(), RequireInPlaceOfRaise.NAME: _fails}


def _stand_in(meaning: str) -> Callable[..., Any]:
    if meaning == BROADCAST_SIZE:
        return _broadcast_size
    return partial(_call, LAYERS.get(meaning) or partial(bind, meaning), meaning in _COPYING)


def _call(build: Callable[..., Any], copies: bool, *args: Any, **kwargs: Any) -> Any:
    def operand(x: Any) -> Any:
        if isinstance(x, Traced):
            return value_of(x) if copies else x.viewed()
        if isinstance(x, type) and issubclass(x, np.generic):
            return np.dtype(x)
        return value_of(x) if is_traced(x) or isinstance(x, np.ndarray) else x

    built = build(*map(operand, args), **{key: operand(x) for key, x in kwargs.items()})
    results = [Traced(value, is_alone=copies) for value in results_of(built)]
    return results if isinstance(built, list) else results[0]


def _broadcast_size(a: Any, b: Any) -> Any:
    first, second = numbers.as_dim(a), numbers.as_dim(b)
    if first is None or second is None:
        return b if a == 1 else a
    return numbers.number(dims.broadcast(first, second))


def _extreme(usual: Callable[..., Any], traced: Callable[..., Any], *items: Any, **how: Any) -> Any:
    is_symbolic = len(items) > 1 and not how and is_traced(items)
    return reduce(traced, map(plain, items)) if is_symbolic else usual(*items, **how)


def _isinstance(x: Any, kinds: Any) -> bool:
    """A traced array or number passes for what it would be."""
    if isinstance(x, numbers.Symbolic):
        return isinstance(x.dtype.type(0).item(), kinds)
    return isinstance(np.empty(0) if isinstance(x, Traced) else x, kinds)


_BUILTINS: dict[str, Any] = {
    "max": partial(_extreme, builtins.max, numbers.maximum),
    "min": partial(_extreme, builtins.min, numbers.minimum),
    "len": lambda x: x.shape[0] if isinstance(x, Traced) else len(x),
    "isinstance": _isinstance,
}
