"""The arguments that several kernels take, as C initialisers."""

from __future__ import annotations

from collections.abc import Iterable

from graphwright.emitters.c.scalars import literal
from graphwright.emitters.c.text import bare
from graphwright.emitters.c.views import View
from graphwright.emitters.c.writer import Writer
from graphwright.ir import dims
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node, Value
from graphwright.ir.types import FLOAT32


def is_float32(node: Node) -> bool:
    return node.output.dtype == FLOAT32


def braces(c: Writer, sizes: Iterable[Dim]) -> str:
    """The initialiser of an array, or of a struct of sizes."""
    return "{" + (", ".join(bare(c.dim(n)) for n in sizes) or "0") + "}"


def struct(ctype: str, **fields: object) -> str:
    """A compound literal, with a line for each field if they are many. None leaves a field zero."""
    given = [f".{name} = {bare(str(x))}" for name, x in fields.items() if x is not None]
    separator, lead = (",\n    ", "\n    ") if len(given) > 5 else (", ", "")
    return f"({ctype}){{{lead}{separator.join(given) or 0}}}"


def as_matrix(view: View) -> View | None:
    """The view with all its leading axes as one, if strides can say that."""
    return view.reshaped([dims.product(view.shape[:-1]), view.shape[-1]])


def left_rows(c: Writer, a: Value) -> tuple[str, Dim]:
    """A pointer to the rows of a product's left side, and how far apart they are."""
    rows = as_matrix(c.view(a))
    if rows is not None and rows.strides[1] == 1:
        return c.pointer(rows), rows.strides[0]
    return c.dense(a), a.shape[-1]


def output_and_epilogue(c: Writer, node: Node) -> tuple[str, str]:
    """The result's pointer and its gw_epilogue. Call this after reading the other operands.

    The result overwrites the residual, unless the kernel also reads that as a factor.
    """
    x, weight, bias, residual, *others = node.inputs
    operands = {"bias": bias, "residual": residual}
    fields = {name: c.dense(value) for name, value in operands.items() if value is not None}
    if (activation := node.attrs["activation"]) is not None:
        fields["activation"] = activation.name
        if activation.alpha or activation.beta:
            fields |= {"alpha": literal(activation.alpha), "beta": literal(activation.beta)}
        if activation.is_affine:
            scale, shift = literal(activation.scale), literal(activation.shift)
            fields |= {"affine": "true", "scale": scale, "shift": shift}
    y = c.output(node.output, reuse=[] if residual in (x, weight, bias, *others) else [residual])
    return y, struct("gw_epilogue", **fields)
