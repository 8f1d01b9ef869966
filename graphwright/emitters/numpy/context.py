"""Arrays and members as NumPy makes them, and the call of a copied kernel."""

from __future__ import annotations

from typing import Any

import numpy

from graphwright.emitters.numpy import layers
from graphwright.emitters.numpy.kernels import copied
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.context import MOST_WRITTEN_OUT, Context
from graphwright.emitters.program.literals import nested_numbers
from graphwright.emitters.program.tree import Expr
from graphwright.ir import Role, TensorType, Value
from graphwright.ir.types import BOOL, INT64, DType

np, nn = t.Library("np"), t.Library(layers.__name__)

_KEEP_DTYPE = """
    Conv ConvTranspose MaxPool AveragePool Sigmoid Div Mod BitShift ReduceMax ReduceMin TopK Unique
    GatherElements GatherND ScatterElements ScatterND NonZero Reshape Squeeze Unsqueeze Expand Tile
    Split Slice Pad SequenceAt OptionalGetElement"""
"""The ops whose kernels give the right dtype by themselves."""


class NumpyContext(Context):
    dialect = t.Dialect("NumPy", "np", nn, np.array, "copy", nn.ModuleDict)
    float32_layers = True

    def dtype(self, dtype: DType) -> Expr:
        return t.Global("np", "bool_" if dtype == BOOL else dtype.name)

    def make(self, factory: Expr, *arguments: Any, dtype: DType) -> Expr:
        if factory in (np.zeros, np.ones) and len(arguments) > 1:
            arguments = (arguments,)
        is_implied = dtype == INT64 and factory in (np.arange, np.array) and arguments != ([],)
        return factory(*arguments, dtype=None if is_implied else self.dtype(dtype))

    def shape_tensor(self, shape: Expr) -> Expr:
        return np.array(shape, dtype=np.int64)

    def tensor(self, value: Value) -> Expr:
        data = value.data if value.role is Role.LITERAL else None
        if data is not None and data.ndim == 1 and data.size <= MOST_WRITTEN_OUT:
            return self.let(self.from_numbers(nested_numbers(data), value.dtype))
        return super().tensor(value)

    def result(self, value: Value) -> Expr:
        """``value`` to hand out: never a member itself, nor one of NumPy's scalars."""
        array = super().result(value)
        may_be_scalar = isinstance(value.type, TensorType) and not value.type.shape
        return np.asarray(array) if may_be_scalar and value.data is None else array

    def stored_form(self, value: Value) -> tuple[str, str, Expr]:
        name = "weight" if value.role is Role.PARAMETER else "constant"
        return "parameter", name, np.zeros(tuple(value.shape), self.dtype(value.dtype))

    def call_kernel(self, *_: Any, **__: Any) -> Expr | list[Expr]:
        """The current node as a call of its op's kernel."""
        node, inputs = self.node, list(self.node.inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        defaults = node.op.attrs
        given = {
            key: self.dtype(x) if isinstance(x, numpy.dtype) else t.lift(x)
            for key, x in node.attrs.items()
            if repr(x) != repr(defaults[key])
        }
        call = copied(node.op.kernel)(*map(self.optional, inputs), **given)
        if node.kind in _KEEP_DTYPE.split():
            return call
        if node.op.outputs == 1:
            return self._as_declared(call, node.output)
        results = self.let(call, "results")
        return [self._as_declared(results[i], value) for i, value in enumerate(node.outputs)]

    def _as_declared(self, result: Expr, value: Value) -> Expr:
        is_array = isinstance(value.type, TensorType)
        return np.asarray(self.let(result), self.dtype(value.dtype)) if is_array else result
