"""The types of a part's inputs: as the file declares them, or as ``--shape`` says."""

from __future__ import annotations

from typing import Any, NamedTuple

from graphwright.errors import InputError
from graphwright.frontends.common.shapes import ShapeSpec
from graphwright.frontends.tensorflow.cutting import PLACEHOLDERS, Whole
from graphwright.frontends.tensorflow.nodes import Ref, source_of
from graphwright.frontends.tensorflow.tensors import dtype_of, sizes_of
from graphwright.ir import TensorType, dims
from graphwright.ir.names import size_name
from graphwright.ir.types import BOOL, DType


class Declared(NamedTuple):
    """Either may be unknown."""

    dtype: DType | None
    sizes: tuple[int | str | None, ...] | None


def declared(whole: Whole, ref: Ref) -> Declared:
    node = whole.nodes[ref.node]
    dtype = sizes = None
    if node.op in PLACEHOLDERS:
        dtype, sizes = node.attr("dtype"), node.attr("shape")
        if sizes is None and (default := default_of(whole, ref)) is not None:
            sizes = () if default.ndim == 0 else None
    elif ref.port < len(shapes := node.attr("_output_shapes", ())):
        sizes = shapes[ref.port]
    for info in whole.model.inputs.values():
        if Ref.parse(info.name) == ref:
            dtype = dtype_of(info.dtype) if dtype is None else dtype
            if sizes is None and info.HasField("tensor_shape"):
                sizes = sizes_of(info.tensor_shape)
    # A flag such as is_training is often declared with no shape.
    return Declared(dtype, () if sizes is None and dtype == BOOL else sizes)


def default_of(whole: Whole, ref: Ref) -> Any:
    """The array that TensorFlow uses if the input is not fed, if that is a constant."""
    node = whole.nodes[ref.node]
    if node.op != "PlaceholderWithDefault":
        return None
    source = whole.nodes[source_of(whole.nodes, node.inputs[0]).node]
    return source.attr("value") if source.op == "Const" else None


def input_type(name: str, known: Declared, given: ShapeSpec | None, taken: set[str]) -> TensorType:
    """Each free size without a name gets a new one, since nothing says that two are equal."""
    dtype, sizes = known
    if given is not None:
        if dtype is not None and given.dtype is not None and given.dtype != dtype:
            raise InputError(f"the input {name!r} is {dtype}, and cannot become {given.dtype}")
        if sizes and len(sizes) != len(given.dims):
            raise InputError(f"the input {name!r} has {len(sizes)} axes, not {len(given.dims)}")
        dtype, sizes = given.dtype if dtype is None else dtype, given.dims
    if dtype is None or sizes is None:
        what, example = ("shape", "") if dtype is not None else ("type", ":float32")
        raise InputError(
            f"the {what} of {name!r} is not known. Give it as in --shape {name}=batch,64{example}"
        )
    labels = list(sizes)
    if len(labels) > 1 and labels[0] is None and "batch" not in taken:
        taken.add("batch")
        labels[0] = "batch"
    named = (size_name(name, axis, taken) if n is None else n for axis, n in enumerate(labels))
    return TensorType(dtype, tuple(dims.symbol(n) if isinstance(n, str) else n for n in named))
