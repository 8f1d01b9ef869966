"""Reading and assigning variables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from graphwright.frontends.common.tf_ops import indexing, shaping
from graphwright.frontends.common.tf_ops.operands import int64
from graphwright.frontends.tensorflow.nodes import Node
from graphwright.frontends.tensorflow.registry import converter
from graphwright.ir import Value, op
from graphwright.ir.builder import as_value
from graphwright.ir.types import INT32, DType


@dataclass(eq=False)
class Variable:
    """``value`` is what it holds at the point that the conversion has reached."""

    node: Node
    value: Value
    is_written: bool = False

    @property
    def is_reference(self) -> bool:
        """Whether it is of TensorFlow 1's first kind, which ops take in the place of a tensor."""
        return self.node.op != "VarHandleOp"


def _value(item: Any) -> Value:
    return item.value if isinstance(item, Variable) else as_value(item)


@converter("ReadVariableOp")
def read(value: Value) -> Value:
    return value


@converter("VarIsInitializedOp", "IsVariableInitialized")
def is_initialised(_: Value) -> Value:
    return as_value(True)


@converter("VariableShape")
def variable_shape(value: Value, *, out_type: DType = INT32) -> Value:
    return shaping.shape(value, out_type)


@converter("ResourceGather")
def gather(table: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    shared = batch_dims + indices.rank * (batch_dims < 0)
    return indexing.gather(table, indices, shared, shared)


@converter("ResourceGatherNd")
def gather_nd(table: Value, indices: Value) -> Value:
    return indexing.gather_nd(table, indices)


@converter("AssignVariableOp", "Assign", tensors_only=False)
def assign(variable: Variable, new: Any) -> Variable:
    if not isinstance(variable, Variable):
        raise TypeError("the first operand is not a variable")
    variable.value, variable.is_written = _value(new), True
    return variable


@converter("AssignAddVariableOp", "AssignAdd", tensors_only=False)
def assign_add(variable: Variable, amount: Any) -> Variable:
    return assign(variable, variable.value + _value(amount))


@converter("AssignSubVariableOp", "AssignSub", tensors_only=False)
def assign_sub(variable: Variable, amount: Any) -> Variable:
    return assign(variable, variable.value - _value(amount))


def _scatter(variable: Variable, indices: Value, updates: Value, reduction: str) -> Variable:
    rows = op.Expand(updates, [*indices.shape, *variable.value.shape[1:]])
    places = op.Unsqueeze(int64(indices), [-1])
    return assign(variable, op.ScatterND(variable.value, places, rows, reduction=reduction))


@converter("ResourceScatterUpdate", tensors_only=False)
def scatter_update(variable: Variable, indices: Value, updates: Value) -> Variable:
    return _scatter(variable, indices, updates, "none")


@converter("ResourceScatterAdd", tensors_only=False)
def scatter_add(variable: Variable, indices: Value, updates: Value) -> Variable:
    return _scatter(variable, indices, updates, "add")
