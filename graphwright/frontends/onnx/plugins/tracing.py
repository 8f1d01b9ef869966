"""What a custom op's function sees: tensors, and ONNX's standard operators at one opset.

Neither is the IR's own, so that a plug-in depends on the standard alone.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
from onnx import AttributeProto, NodeProto, defs, helper, numpy_helper

from graphwright.errors import PluginError
from graphwright.frontends.common.plugins import Definition, blaming
from graphwright.frontends.onnx.attributes import Schema, find_schema
from graphwright.frontends.onnx.blocks import Step
from graphwright.ir.builder import as_value, bind
from graphwright.ir.graph import UnknownRank, Value
from graphwright.ir.types import FLOAT32, INT64, DType, is_float

Inputs = Sequence[Value | None]
ImportNode = Callable[[NodeProto, int, Inputs], list[Value]]
"""Appends a standard node, as of an opset, and gives its outputs."""


@dataclass(frozen=True)
class Use:
    """A custom node that was read, what it was given, and how to expand it again."""

    step: Step
    inputs: Inputs
    expand: Callable[[Inputs], list[Value]]


def _operator(kind: str, reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Tensor:
        values = [_value(x, operands[0].dtype) for x in operands]
        return Tensor(bind(kind, *(values[::-1] if reflected else values)))

    return method


class Tensor:
    """A value that the model will compute. It refuses to pass for one that Python has now."""

    __array_ufunc__ = None

    def __init__(self, value: Value) -> None:
        self._value = value

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def shape(self) -> tuple[int | Tensor, ...]:
        """An integer for each fixed size, and an int64 scalar for each that varies."""
        try:
            sizes = self._value.shape
        except UnknownRank:
            raise PluginError("the number of axes is not known. Give it with --shape") from None
        return tuple(n if isinstance(n, int) else Tensor(as_value(n)) for n in sizes)

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", True)
    __pow__, __rpow__ = _operator("Pow"), _operator("Pow", True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__ = _operator("And"), _operator("Or")
    __neg__, __invert__ = _operator("Neg"), _operator("Not")
    __eq__ = _operator("Equal")

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __bool__(self) -> NoReturn:
        raise PluginError("a tensor has no value until the model runs. Choose with op.Where")

    def __repr__(self) -> str:
        return f"<tensor {self._value.type}>"


def _value(operand: Any, dtype: DType | None = None) -> Value:
    """``operand`` as a value. Python's numbers take ``dtype``, if it can hold them."""
    if isinstance(operand, Tensor):
        return operand._value
    if isinstance(operand, np.ndarray | np.generic):
        return as_value(operand.copy())
    if isinstance(operand, list | tuple) and any(isinstance(x, Tensor) for x in operand):
        shared = next(x.dtype for x in operand if isinstance(x, Tensor))
        items = [bind("Reshape", _value(x, shared), [-1]) for x in operand]
        return bind("Concat", *items, axis=0)
    numbers = np.array(operand)
    if numbers.dtype.kind not in "biuf":
        raise PluginError(f"{operand!r:.80} is not a tensor, an array or a number")
    if dtype is not None and not is_float(dtype) and (numbers.astype(dtype) != numbers).any():
        raise PluginError(f"{operand!r:.80} does not fit in {dtype}. Use op.Cast first")
    return as_value(operand, dtype)


class _Operators:
    """``op.Name(*inputs, **attributes)`` for each standard operator."""

    def __init__(self, opset: int, import_node: ImportNode) -> None:
        self._opset, self._import_node = opset, import_node

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        schema = find_schema("", op_type, self._opset)
        if schema is None:
            raise PluginError(f"opset {self._opset} of ONNX has no operator {op_type}")
        return partial(self._call, schema)

    def _call(self, schema: Schema, /, *given: Any, outputs: int = 0, **attrs: Any) -> Any:
        definition = schema.definition
        inputs = _operands(definition, given)
        count = outputs or attrs.get("num_outputs") or definition.min_output
        node = helper.make_node(
            definition.name,
            ["" if value is None else f"input_{i}" for i, value in enumerate(inputs)],
            [definition.name.lower() + (f"_{i}" if i else "") for i in range(count)],
        )
        node.attribute.extend(_attribute(schema, k, v) for k, v in attrs.items() if v is not None)
        results = [Tensor(value) for value in self._import_node(node, self._opset, inputs)]
        return results[0] if count == 1 else tuple(results)


def _operands(definition: defs.OpSchema, given: Sequence[Any]) -> list[Value | None]:
    """A number takes the dtype of the tensor that the standard says it must match."""
    if len(given) > definition.max_input:
        raise PluginError(f"{definition.name} takes at most {definition.max_input} inputs")
    slots = [definition.inputs[min(i, len(definition.inputs) - 1)] for i in range(len(given))]
    dtypes = {"tensor(float)": FLOAT32, "tensor(int64)": INT64}
    dtypes |= {slot.type_str: x.dtype for slot, x in zip(slots, given) if hasattr(x, "dtype")}
    return [None if x is None else _value(x, dtypes.get(s.type_str)) for s, x in zip(slots, given)]


def _attribute(schema: Schema, name: str, attr: Any) -> AttributeProto:
    wanted: Any = schema.types.get(name)
    if isinstance(attr, np.dtype | type):
        attr = helper.np_dtype_to_tensor_dtype(np.dtype(attr))
    elif isinstance(attr, np.ndarray) and wanted == AttributeProto.TENSOR:
        attr = numpy_helper.from_array(attr)
    elif wanted == AttributeProto.FLOAT:
        attr = float(attr)
    return helper.make_attribute(name, attr, attr_type=wanted)


def expand(
    definition: Definition,
    import_node: ImportNode,
    attrs: dict[str, Any],
    needed: int,
    inputs: Inputs,
) -> list[Value]:
    """Append the nodes that a definition stands for. It must give ``needed`` outputs or more."""
    op = _Operators(definition.opset, import_node)
    tensors = [None if value is None else Tensor(value) for value in inputs]
    while tensors and tensors[-1] is None:
        tensors.pop()
    function = definition.function
    with blaming(*definition.place):
        try:
            inspect.signature(function).bind(op, *tensors, **attrs)
        except TypeError as error:
            raise PluginError(
                f"{function.__name__} must take op, then the node's {len(tensors)} input(s), "
                f"then its attributes {sorted(attrs)}: {error}"
            ) from None
        returned = function(op, *tensors, **attrs)
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        if returned is None or len(results) < needed:
            count = "nothing" if returned is None else len(results)
            raise PluginError(f"{function.__name__} must return {needed} output(s), not {count}")
        return [_value(result) for result in results]
