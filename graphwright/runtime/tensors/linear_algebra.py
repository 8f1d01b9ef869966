"""Products of vectors and matrices. Unlike item-by-item functions, most promote no dtype."""

from __future__ import annotations

import string
from typing import Any

from graphwright.ir import Value, guards, op
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.lowering import axis_of, lowered, promote
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.pointwise.arithmetic import scaled
from graphwright.runtime.tensors.pointwise.support import (
    in_place,
    is_number,
    refuse_bool,
    require_float,
)
from graphwright.runtime.tensors.reductions.totals import vector_norm

__all__ = [
    "addbmm", "addmm", "addmv", "baddbmm", "bmm", "cdist", "cross", "det", "dot", "einsum",
    "ger", "inner", "matmul", "mm", "mv", "outer", "tensordot", "trace",
]  # fmt: skip


def _require_alike(name: str, *operands: Value) -> None:
    if not all(isinstance(x, Value) for x in operands):
        raise TorchError(f"{name} needs tensors")
    if len({refuse_bool(x, name).dtype for x in operands}) > 1:
        kinds = " and ".join(x.dtype.name for x in operands)
        raise TorchError(f"{name} needs tensors of one dtype, not {kinds}")


def _product(name: str, a: Value, b: Value, ranks: tuple[int, int]) -> Value:
    _require_alike(name, a, b)
    if (a.rank, b.rank) != ranks:
        raise TorchError(
            f"{name} needs a {ranks[0]}-D and a {ranks[1]}-D tensor, not {a.rank}-D and {b.rank}-D"
        )
    if a.rank == 3:
        guards.same(b.shape[0], a.shape[0], "the batch size")
    return op.MatMul(a, b)


@method("matmul", "__matmul__")
@lowered
def matmul(input: Value, other: Value) -> Value:
    _require_alike("matmul", input, other)
    return op.MatMul(input, other)


@method()
@lowered
def dot(input: Value, tensor: Value) -> Value:
    return _product("dot", input, tensor, (1, 1))


@method()
@lowered
def mv(input: Value, vec: Value) -> Value:
    return _product("mv", input, vec, (2, 1))


@method()
@lowered
def mm(input: Value, mat2: Value) -> Value:
    return _product("mm", input, mat2, (2, 2))


@method()
@lowered
def bmm(input: Value, mat2: Value) -> Value:
    return _product("bmm", input, mat2, (3, 3))


def _added(input: Value, product: Value, beta: Any, alpha: Any) -> Value:
    """With a ``beta`` of 0, not even the NaNs of ``input`` count."""
    _require_alike("adding to a product", input, product)
    guards.broadcasts_to(input.shape, product.shape, "the added tensor")
    y = scaled(product, alpha)
    return y if is_number(beta, 0) else y + scaled(input, beta)


@method()
@lowered
def addmv(input: Value, mat: Value, vec: Value, *, beta: Any = 1, alpha: Any = 1) -> Value:
    return _added(input, _product("addmv", mat, vec, (2, 1)), beta, alpha)


@method()
@lowered
def addmm(input: Value, mat1: Value, mat2: Value, *, beta: Any = 1, alpha: Any = 1) -> Value:
    return _added(input, _product("addmm", mat1, mat2, (2, 2)), beta, alpha)


@method()
@lowered
def baddbmm(input: Value, batch1: Value, batch2: Value, *, beta: Any = 1, alpha: Any = 1) -> Value:
    return _added(input, _product("baddbmm", batch1, batch2, (3, 3)), beta, alpha)


@method()
@lowered
def addbmm(input: Value, batch1: Value, batch2: Value, *, beta: Any = 1, alpha: Any = 1) -> Value:
    total = op.ReduceSum(_product("addbmm", batch1, batch2, (3, 3)), [0], keepdims=False)
    return _added(input, total, beta, alpha)


@method("outer", "ger")
def outer(input: Tensor, vec2: Tensor) -> Any:
    if (input.ndim, vec2.ndim) != (1, 1):
        raise TorchError("outer needs two 1-D tensors")
    return input.unsqueeze(1) * vec2


@lowered
def einsum(equation: str, *operands: Any) -> Value:
    if not isinstance(equation, str):
        raise unsupported("graphwright's runtime needs the equation of einsum as a string")
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    return op.Einsum(*promote(*operands), equation=equation)


def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Any:
    pairs = zip(range(-dims, 0), range(dims)) if isinstance(dims, int) else zip(*dims, strict=True)
    left, right = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    for first, second in pairs:
        right[axis_of(second, b.ndim)] = left[axis_of(first, a.ndim)]
    kept = [letter for letter in left + right if (letter in left) != (letter in right)]
    return einsum("{},{}->{}".format(*map("".join, (left, right, kept))), a, b)


@method()
def inner(input: Any, other: Tensor) -> Any:
    return tensordot(input, other, ([-1], [-1])) if input.ndim and other.ndim else input * other


@method()
def trace(input: Tensor) -> Any:
    if input.ndim != 2:
        raise TorchError("trace needs a matrix")
    return input.diagonal().sum()


@method()
@lowered
def cross(input: Value, other: Value, dim: int | None = None) -> Value:
    """Without ``dim``, along the first axis of size 3."""
    _require_alike("cross", input, other)
    if dim is None:
        dim = next((axis for axis, size in enumerate(input.shape) if size == 3), -1)
        if not all(isinstance(size, int) for size in input.shape[: dim % input.rank]):
            raise unsupported("cross needs dim=, since a symbolic size before it might be 3")
    axis = axis_of(dim, input.rank)
    for x in (input, other):
        guards.same(x.rank, input.rank, "the rank of the second tensor")
        guards.same(x.shape[axis], 3, "the size of the crossed axis")
    a, b = ([op.Gather(x, i, axis=axis) for i in ([1, 2, 0], [2, 0, 1])] for x in (input, other))
    return a[0] * b[1] - a[1] * b[0]


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str | None = None) -> Any:
    """Always from the differences, which is the most exact of torch's modes."""
    return vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)


@method()
@lowered
def det(input: Value) -> Value:
    return op.Det(require_float(input, "det"))


ger = outer
method("addmm_")(in_place(addmm))
method("baddbmm_")(in_place(baddbmm))
