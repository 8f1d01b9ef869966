"""The types that a model declares for its inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import ModelProto, TensorShapeProto, TypeProto, ValueInfoProto

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.blocks import check_text
from graphwright.frontends.onnx.tensors import MAX_ITEMS, element_type
from graphwright.ir import dims
from graphwright.ir.dims import Dim
from graphwright.ir.names import size_name
from graphwright.ir.ops.rules import MAX_RANK
from graphwright.ir.state import METADATA_KEY, State, from_json
from graphwright.ir.types import OptionalType, SequenceType, TensorType, Type


def _label(dim: TensorShapeProto.Dimension) -> int | str | None:
    """A size, a name, or None for any of the ways to say "unknown"."""
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    name = dim.dim_param
    check_text(name)
    return None if name in ("", "-1", "None") or name.startswith("?") else name


def declared_dims(info: ValueInfoProto) -> tuple[int | str | None, ...] | None:
    """The sizes written for a tensor, if any are."""
    tensor = info.type.tensor_type
    return tuple(map(_label, tensor.shape.dim)) if tensor.HasField("shape") else None


def declared_type(proto: TypeProto) -> Type:
    """A type in which every size that is not a number is a fresh symbol."""
    match proto.WhichOneof("value"):
        case "sequence_type":
            return SequenceType(declared_type(proto.sequence_type.elem_type))
        case "optional_type":
            return OptionalType(declared_type(proto.optional_type.elem_type))
        case "tensor_type":
            tensor = proto.tensor_type
            labels = [_label(dim) for dim in tensor.shape.dim]
            if len(labels) > MAX_RANK or any(isinstance(n, int) and n > MAX_ITEMS for n in labels):
                raise ModelError(f"the declared shape {labels[:MAX_RANK]} is too large")
            shape = tuple(size if isinstance(size, int) else dims.fresh() for size in labels)
            return TensorType(
                element_type(tensor.elem_type), shape if tensor.HasField("shape") else None
            )
        case None:
            raise ModelError("no type is declared")
        case kind:
            raise UnsupportedError(f"values of {kind} are not supported")


def declared_state(model: ModelProto) -> list[State]:
    """The pairs that the metadata records, but for those of which a cut has taken a port."""
    inputs, outputs = ({x.name for x in side} for side in (model.graph.input, model.graph.output))
    return [
        pair
        for entry in model.metadata_props
        if entry.key == METADATA_KEY
        for pair in from_json(entry.value, f"the model's metadata {METADATA_KEY!r}")
        if pair.input in inputs and pair.output in outputs
    ]


def input_types(inputs: Sequence[ValueInfoProto]) -> list[Type]:
    """The types of a model's inputs. A named size is a symbol; each unnamed one gets its own."""
    taken = {label for info in inputs for label in map(str, declared_dims(info) or ())}

    def size(info: ValueInfoProto, axis: int, label: int | str | None) -> Dim:
        if label is None:
            label = size_name(info.name, axis, taken)
        return label if isinstance(label, int) else dims.symbol(label)

    types: list[Type] = []
    for info in inputs:
        try:
            type_ = declared_type(info.type)
        except (ModelError, UnsupportedError) as error:
            raise type(error)(f"the input {info.name!r}: {error}") from None
        labels = declared_dims(info)
        if isinstance(type_, TensorType) and labels is not None:
            type_ = TensorType(type_.dtype, tuple(size(info, *pair) for pair in enumerate(labels)))
        types.append(type_)
    return types
