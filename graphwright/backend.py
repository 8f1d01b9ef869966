"""ONNX's backend interface, on graphwright's runtime.

Give this module wherever a backend is wanted, as in ``BackendTest(graphwright.backend)``. As the
interface asks, each function takes and ignores keywords that are meant for other backends.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TypeProto, defs, helper
from onnx.backend.base import BackendRep, namedtupledict

from graphwright.api.compilation import compile
from graphwright.api.sources import SourceLike, load
from graphwright.errors import InputError
from graphwright.ir import Graph

__all__ = ["prepare", "run_model", "run_node", "supports_device"]


class _Prepared(BackendRep):
    """A compiled model behind the interface's ``run``."""

    def __init__(self, graph: Graph, engine: str | None, threads: int | None) -> None:
        self._model = compile(graph, engine, threads)
        self._names = list(graph.output_names)
        self._outputs = namedtupledict("Outputs", self._names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, by position or name, for a dict, a list, or the only input's array."""
        if isinstance(inputs, Mapping):
            by_name = self._model.run(inputs)
            return self._outputs(*(by_name[name] for name in self._names))
        results = self._model(*_listed(inputs))
        return self._outputs(*([results] if len(self._names) == 1 else results))


def supports_device(device: str) -> bool:
    """Whether ``device`` is the CPU."""
    return device in ("CPU", "CPU:0")


def prepare(
    model: SourceLike,
    device: str = "CPU",
    *,
    engine: str | None = None,
    threads: int | None = None,
    **kwargs: Any,
) -> BackendRep:
    """Compile ``model`` to be run many times. ``engine`` and ``threads`` are as in ``compile``."""
    if not supports_device(device):
        raise InputError(f"graphwright runs on the device 'CPU', not on {device!r}")
    return _Prepared(load(model), engine, threads)


def run_model(
    model: SourceLike, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    """``prepare`` a model and run it once."""
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: Any = None,
    *,
    opset_version: int | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Run one node, on a dict or on a list with an item for each input that the node names.

    ``opset_version`` defaults to the newest. ``outputs_info`` is not needed.
    """
    if not isinstance(inputs, Mapping):
        names, given = [name for name in node.input if name], _listed(inputs)
        if len(given) != len(names):
            raise InputError(f"the {node.op_type} node has {len(names)} inputs, not {len(given)}")
        inputs = dict(zip(names, given))
    return run_model(_model_of(node, inputs, opset_version), inputs, device, **kwargs)


def _listed(inputs: Any) -> Sequence[Any]:
    return inputs if isinstance(inputs, list | tuple) else [inputs]


def _model_of(node: NodeProto, inputs: Mapping[str, Any], opset: int | None) -> ModelProto:
    graph = helper.make_graph(
        [node],
        node.op_type,
        [helper.make_value_info(name, _type_of(name, x)) for name, x in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    versions = {"": defs.onnx_opset_version()}
    if defs.has(node.op_type, node.domain):
        newest = defs.get_schema(node.op_type, node.domain).since_version
        versions.setdefault(node.domain, newest)
    versions[node.domain] = opset or versions.get(node.domain, 1)
    imports = [helper.make_opsetid(*pair) for pair in versions.items()]
    return helper.make_model(graph, opset_imports=imports)


def _type_of(name: str, value: Any) -> TypeProto:
    """The type of an array or a list of arrays. None and [] have no dtype, so they get float32."""
    if value is None:
        return helper.make_optional_type_proto(_tensor_type(name, np.dtype(np.float32), None))
    if isinstance(value, list) and all(isinstance(x, np.ndarray | np.generic) for x in value):
        dtype = value[0].dtype if value else np.dtype(np.float32)
        ranks = {x.ndim for x in value}
        shape = [None] * ranks.pop() if len(ranks) == 1 else None
        return helper.make_sequence_type_proto(_tensor_type(name, dtype, shape))
    array = np.asarray(value)
    return _tensor_type(name, array.dtype, array.shape)


def _tensor_type(name: str, dtype: np.dtype[Any], shape: Any) -> TypeProto:
    try:
        code = helper.np_dtype_to_tensor_dtype(np.dtype(object) if dtype.kind in "SUT" else dtype)
    except (KeyError, ValueError):
        raise InputError(f"the input {name!r} is {dtype}, which ONNX does not have") from None
    return helper.make_tensor_type_proto(code, shape)
