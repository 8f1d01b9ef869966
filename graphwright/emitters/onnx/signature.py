"""The declared types of a graph's inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
from onnx import helper

from graphwright.ir import Dim, Graph, SequenceType, TensorType, Type, dims
from graphwright.ir.types import tensor_of

Label = int | str | None


def declare(name: str, type_: Type, labels: Sequence[Label] | None) -> onnx.ValueInfoProto:
    return helper.make_value_info(name, type_proto(type_, labels))


def type_proto(type_: Type, labels: Sequence[Label] | None) -> onnx.TypeProto:
    if isinstance(type_, TensorType):
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(type_.dtype), labels)
    if isinstance(type_, SequenceType):
        return helper.make_sequence_type_proto(type_proto(type_.element, labels))
    return helper.make_optional_type_proto(type_proto(type_.element, labels))


def model_inputs(graph: Graph) -> list[onnx.ValueInfoProto]:
    shapes = (tensor_of(value.type).shape for value in graph.inputs)
    return [
        declare(value.name, value.type, None if shape is None else list(map(dims.label, shape)))
        for value, shape in zip(graph.inputs, shapes)
    ]


def model_outputs(graph: Graph) -> list[onnx.ValueInfoProto]:
    """The inferred sizes, under the names that the source gave them unless those are stale."""
    meanings: dict[str, Dim] = {
        name: dims.symbol(name)
        for value in graph.inputs
        for size in tensor_of(value.type).shape or ()
        for name in dims.symbols(size)
    }

    def label(size: Dim, declared: Label) -> Label:
        if isinstance(size, int) or not isinstance(declared, str):
            return dims.label(size)
        return (
            declared if _may_equal(size, meanings.setdefault(declared, size)) else dims.label(size)
        )

    infos = []
    for name, value in zip(graph.output_names, graph.outputs):
        shape, declared = tensor_of(value.type).shape, graph.output_dims.get(name)
        labels: list[Label] | None
        if shape is None:
            names = [size if isinstance(size, str) else None for size in declared or ()]
            labels = None if declared is None else list(names)
        elif declared is None or len(declared) != len(shape) or value in graph.inputs:
            labels = list(map(dims.label, shape))
        else:
            labels = list(map(label, shape, declared))
        infos.append(declare(name, value.type, labels))
    return infos


def _may_equal(a: Dim, b: Dim) -> bool:
    """False if sample sizes tell the two apart. Sizes that depend on data cannot be sampled."""
    names = sorted(dims.symbols(a) | dims.symbols(b))
    if a == b or any(map(dims.is_fresh, names)):
        return True
    samples = ({name: unit * (i + 1) for i, name in enumerate(names)} for unit in (32, 37))
    return all(dims.substitute(a, sizes) == dims.substitute(b, sizes) for sizes in samples)
