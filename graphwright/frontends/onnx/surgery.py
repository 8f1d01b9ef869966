"""Cutting and reshaping a ``ModelProto`` in place, before it is imported.

At that point every value still has its name, and an operator that is cut off is never looked at.
The result is an ONNX model too, so ONNX Runtime can serve as its reference.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
)

from graphwright.errors import InputError
from graphwright.frontends.onnx.declarations import declared_dims
from graphwright.frontends.onnx.tensors import element_type
from graphwright.ir.names import unused_name
from graphwright.ir.types import DType

Description: TypeAlias = "tuple[Sequence[int | str | None] | None, DType | None]"
"""The sizes and the dtype of a tensor, as far as they are known."""


def input_names(model: ModelProto) -> list[str]:
    """An input that has an initializer is only a weight."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [info.name for info in model.graph.input if info.name not in weights]


def name_values(model: ModelProto, renamed: Mapping[str, str], copied: Mapping[str, str]) -> None:
    """Give values new names, which are the keys. Those in ``copied`` keep their old ones too."""
    graph = model.graph
    new = {old: name for name, old in renamed.items()}
    if len(new) < len(renamed):
        raise InputError(f"two of {', '.join(map(repr, renamed))} are one value: give only one")
    if any(old != name for old, name in new.items()):
        outputs = {info.name: info.name for info in graph.output}
        copied = {**outputs, **copied}
        for inner in graphs(graph):
            for node in inner.node:
                node.input[:] = [new.get(name, name) for name in node.input]
                node.output[:] = [new.get(name, name) for name in node.output]
            for info in [*inner.value_info, *(() if inner is graph else inner.output)]:
                info.name = new.get(info.name, info.name)
    for name, old in copied.items():
        if name != new.get(old, old):
            graph.node.append(helper.make_node("Identity", [new.get(old, old)], [name]))


def reach(
    model: ModelProto, inputs: Collection[str], outputs: Sequence[str]
) -> tuple[set[str], set[int]]:
    """The values and nodes between ``inputs`` and ``outputs``, which default to the model's."""
    graph = model.graph
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output}
    needed, kept = set(), set()
    pending = list(outputs) or [info.name for info in graph.output]
    while pending:
        name = pending.pop()
        needed.add(name)
        if name and name not in inputs and name in producers and producers[name] not in kept:
            kept.add(producers[name])
            pending += _reads(graph.node[producers[name]])
    return needed, kept


def cut(
    model: ModelProto,
    inputs: Mapping[str, Description],
    outputs: Sequence[str],
    checks: Sequence[str] = (),
) -> None:
    """Make ``inputs`` inputs and ``outputs``, if any, the outputs; drop all that is not needed.

    ``checks`` are the results of further nodes to keep.
    """
    graph = model.graph
    if outputs:
        set_outputs(model, outputs)
    needed, kept = reach(model, inputs, [*(info.name for info in graph.output), *checks])
    taken = all_names(graph)
    for index in reversed(range(len(graph.node))):
        if index not in kept:
            del graph.node[index]
    for node in graph.node:
        node.output[:] = [unused_name(n, taken) if n in inputs else n for n in node.output]
    wanted = needed - inputs.keys()
    _keep(graph.initializer, lambda tensor: tensor.name in wanted)
    _keep(graph.sparse_initializer, lambda tensor: tensor.values.name in wanted)
    _keep(graph.value_info, lambda info: info.name in wanted)
    remaining = [info for info in graph.input if info.name in wanted]
    del graph.input[:]
    graph.input.extend([value_info(name, *inputs[name]) for name in inputs] + remaining)


def set_outputs(model: ModelProto, names: Sequence[str]) -> None:
    """Return these values. The types of new outputs are left to inference."""
    present = {info.name: info for info in model.graph.output}
    infos = [present.get(name, ValueInfoProto(name=name)) for name in dict.fromkeys(names)]
    del model.graph.output[:]
    model.graph.output.extend(infos)


def declared(model: ModelProto, name: str) -> Description:
    """What the file says of a value's type."""
    graph = model.graph
    infos = (info for info in [*graph.input, *graph.output, *graph.value_info] if info.name == name)
    info = next(infos, ValueInfoProto())
    code = info.type.tensor_type.elem_type
    return declared_dims(info), element_type(code) if code else None


def reshape_inputs(model: ModelProto, shapes: Mapping[str, Description]) -> None:
    """Give inputs other sizes. A named size that changes does so in the other inputs too."""
    graph = model.graph
    names = input_names(model)
    infos = {info.name: info for info in graph.input if info.name in names}
    changes: dict[str, int | str | None] = {}
    for name, (sizes, dtype) in shapes.items():
        if name not in infos or not infos[name].type.HasField("tensor_type"):
            listed = ", ".join(map(repr, infos))
            raise InputError(f"the model has no tensor input {name!r}. Its inputs are {listed}")
        old_sizes, old_dtype = declared(model, name)
        if dtype is not None and dtype != old_dtype:
            raise InputError(f"the input {name!r} is {old_dtype}, and cannot become {dtype}")
        if old_sizes is not None and sizes is not None:
            if len(sizes) != len(old_sizes):
                raise InputError(f"the input {name!r} has {len(old_sizes)} axes, not {len(sizes)}")
            sizes = [a if b is None and isinstance(a, str) else b for a, b in zip(old_sizes, sizes)]
            changes |= {a: b for a, b in zip(old_sizes, sizes) if isinstance(a, str) and a != b}
        infos[name].type.CopyFrom(value_info(name, sizes, old_dtype).type)
    for name in infos.keys() - shapes.keys():
        sizes, dtype = declared(model, name)
        if sizes:
            sizes = [changes.get(size, size) if isinstance(size, str) else size for size in sizes]
            infos[name].type.CopyFrom(value_info(name, sizes, dtype).type)
    for inner in graphs(graph):
        del inner.value_info[:]
        for info in inner.output:
            if info.type.HasField("tensor_type"):
                info.type.tensor_type.ClearField("shape")


def external_files(model: ModelProto) -> set[str]:
    """The locations of the model's external data."""
    return {e.value for t in tensors(model) for e in t.external_data if e.key == "location"}


def op_types(model: ModelProto) -> set[str]:
    """The operators in the model's graphs and functions."""
    holders = [*graphs(model.graph), *model.functions]
    return {node.op_type for holder in holders for node in holder.node}


def tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every tensor, starting with the initializers of the main graph."""
    for graph in graphs(model.graph):
        yield from graph.initializer
        yield from (attribute.t for node in graph.node for attribute in node.attribute)


def value_info(
    name: str, sizes: Sequence[int | str | None] | None, dtype: DType | None
) -> ValueInfoProto:
    element = TensorProto.UNDEFINED if dtype is None else helper.np_dtype_to_tensor_dtype(dtype)
    return helper.make_tensor_value_info(name, element, sizes)


def _subgraphs(node: NodeProto) -> list[GraphProto]:
    return [g for a in node.attribute for g in ([a.g] if a.HasField("g") else a.graphs)]


def graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for subgraph in _subgraphs(node):
            yield from graphs(subgraph)


def defined(graph: GraphProto) -> set[str]:
    """The names of a graph's own values."""
    names = {name for node in graph.node for name in node.output}
    names.update(info.name for info in graph.input)
    names.update(tensor.name for tensor in graph.initializer)
    return names - {""}


def all_names(graph: GraphProto) -> set[str]:
    return {name for inner in graphs(graph) for name in defined(inner)}


def _reads(node: NodeProto) -> set[str]:
    """The names that a node reads, with those that its subgraphs capture."""
    names = set(node.input)
    for graph in _subgraphs(node):
        inner = {info.name for info in graph.output}.union(*map(_reads, graph.node))
        names |= inner - defined(graph)
    return names


def _keep(items: Any, wanted: Callable[[Any], bool]) -> None:
    for index in reversed(range(len(items))):
        if not wanted(items[index]):
            del items[index]
