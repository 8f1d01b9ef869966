"""A ModelProto as the calls of ``onnx.helper`` that make it, with a function for each graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from graphwright.emitters.names import Namespace, identifier
from graphwright.emitters.onnx.storage import MAX_FILE_BYTES
from graphwright.emitters.program import tree as t
from graphwright.emitters.program.printer import source
from graphwright.emitters.templates import render
from graphwright.emitters.weights import DTYPE_CODES
from graphwright.errors import UnsupportedError
from graphwright.ir.types import STRING, Array, DType, is_float, is_numpy_dtype

_DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


def storage_dtype(dtype: DType) -> DType:
    """``dtype`` if safetensors can give it to NumPy, or else the unsigned one of its size."""
    if is_numpy_dtype(dtype) and dtype.name in DTYPE_CODES:
        return dtype
    if dtype.itemsize > 8:
        raise UnsupportedError(f"safetensors cannot hold a weight of the dtype {dtype}")
    return np.dtype(f"u{dtype.itemsize}")


def script_source(
    model: onnx.ModelProto, inline: Mapping[str, Array], weights: Mapping[str, Array]
) -> str:
    """The script for a model with no initializers. It spells ``inline`` and loads ``weights``."""
    script = _Script()
    script.define(model.graph, "main_graph")
    constants = _dict({name: script.array(array) for name, array in inline.items()})
    views = {k: _code_of(x.dtype) for k, x in weights.items() if storage_dtype(x.dtype) != x.dtype}
    settings = {"ir_version": model.ir_version, "producer_name": model.producer_name}
    settings |= _filled(model, "doc_string", "domain", "model_version")
    opsets = [t.Code("helper.make_opsetid")(x.domain, x.version) for x in model.opset_import]
    build = t.Code("helper.make_model")(t.Code("main_graph")(), opset_imports=opsets, **settings)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    props = t.Code("helper.set_model_props")(t.Code("model"), _dict(metadata))
    size = model.ByteSize() + sum(x.nbytes + len(name) + 64 for name, x in weights.items())
    return render(
        "onnx_python/model.py.jinja",
        uses_numpy=script.uses_numpy,
        constants=inline and source("CONSTANTS = ", constants, 0),
        views=views and source("VIEWS = ", _dict(views), 0),
        functions=script.functions,
        build=source("model = ", build),
        metadata=metadata and source("", props),
        is_large=size > MAX_FILE_BYTES,
    )


class _Script:
    """Collects the functions, each after those of its subgraphs."""

    def __init__(self) -> None:
        self.functions: list[str] = []
        self.uses_numpy = False
        self._names = Namespace()

    def define(self, graph: onnx.GraphProto, wanted: str) -> t.Expr:
        """Add a function that makes ``graph``, and return the call of it."""
        name = self._names.claim(wanted)
        parts = {
            "inputs": [_port(port) for port in graph.input],
            "outputs": [_port(port) for port in graph.output],
            "nodes": [self._node(node) for node in graph.node],
        }
        arguments = t.Code("nodes"), graph.name, t.Code("inputs"), t.Code("outputs")
        made = t.Code("helper.make_graph")(*arguments, **_filled(graph, "doc_string"))
        body = [source(f"{part} = ", items) for part, items in parts.items()]
        lines = [f"def {name}() -> onnx.GraphProto:", *body, source("return ", made)]
        self.functions.append("\n".join(lines))
        return t.Code(name)()

    def _node(self, node: onnx.NodeProto) -> t.Expr:
        attrs = {attr.name: self._attribute(node, attr) for attr in node.attribute}
        attrs |= _filled(node, "doc_string", "domain")
        ports = list(node.input), list(node.output)
        return t.Code("helper.make_node")(node.op_type, *ports, name=node.name, **attrs)

    def _attribute(self, node: onnx.NodeProto, attr: AttributeProto) -> Any:
        match attr.type:
            case AttributeProto.INT:
                is_dtype = attr.name in _DTYPE_ATTRIBUTES and attr.i
                return _code(attr.i) if is_dtype else attr.i
            case AttributeProto.INTS:
                return list(attr.ints)
            case AttributeProto.FLOAT:
                return _float(np.float32(attr.f))
            case AttributeProto.FLOATS:
                return [_float(np.float32(item)) for item in attr.floats]
            case AttributeProto.STRING:
                return attr.s.decode()
            case AttributeProto.STRINGS:
                return [item.decode() for item in attr.strings]
            case AttributeProto.TENSOR:
                return t.Code("numpy_helper.from_array")(self.array(numpy_helper.to_array(attr.t)))
            case AttributeProto.TYPE_PROTO:
                return _type(attr.tp)
            case AttributeProto.GRAPH:
                return self.define(attr.g, f"{identifier(node.name, 'node', 30)}_{attr.name}")
        raise UnsupportedError(f"cannot write the attribute {attr.name} of {node.op_type}")

    def array(self, array: Array) -> t.Expr:
        self.uses_numpy = True
        if array.dtype == STRING:
            dtype: t.Expr = t.Code("object")
        elif is_numpy_dtype(array.dtype):
            dtype = t.Code(f"np.{array.dtype.type.__name__}".replace("np.bool", "np.bool_"))
        else:
            dtype = t.Code("helper.tensor_dtype_to_np_dtype")(_code_of(array.dtype))
        if array.size == 0:
            return t.Code("np.zeros")(list(array.shape), dtype)
        return t.Code("np.array")(_items(array), dtype)


def _filled(proto: Any, *fields: str) -> dict[str, Any]:
    """Those of the fields that are not empty."""
    return {name: value for name in fields if (value := getattr(proto, name))}


def _items(array: Array) -> Any:
    if array.ndim:
        return [_items(array[index, ...]) for index in range(len(array))]
    return _float(array[()]) if is_float(array.dtype) else array.item()


def _float(number: Any) -> t.Expr:
    """The shortest decimal that gives ``number`` again in its own dtype."""
    short = float(str(number))
    return t.lift(short if type(number)(short) == number else float(number))


def _code(code: int) -> t.Expr:
    return t.Code(f"onnx.TensorProto.{TensorProto.DataType.Name(code)}")


def _code_of(dtype: DType) -> t.Expr:
    return _code(helper.np_dtype_to_tensor_dtype(dtype))


def _port(port: onnx.ValueInfoProto) -> t.Expr:
    if port.type.HasField("tensor_type"):
        return t.Code("helper.make_tensor_value_info")(port.name, *_tensor(port.type.tensor_type))
    return t.Code("helper.make_value_info")(port.name, _type(port.type))


def _type(type_: onnx.TypeProto) -> t.Expr:
    kind = type_.WhichOneof("value")
    inner = getattr(type_, str(kind))
    arguments = _tensor(inner) if kind == "tensor_type" else [_type(inner.elem_type)]
    return t.Code(f"helper.make_{kind}_proto")(*arguments)


def _tensor(type_: onnx.TypeProto.Tensor) -> Iterable[Any]:
    sizes = [
        d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in type_.shape.dim
    ]
    return _code(type_.elem_type), sizes if type_.HasField("shape") else None


def _dict(items: Mapping[str, Any]) -> t.Expr:
    return t.Dict(tuple(t.Pair(key, t.lift(value)) for key, value in items.items()))
