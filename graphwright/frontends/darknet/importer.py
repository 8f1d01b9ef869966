"""The walk that turns a cfg's layers into a graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from graphwright.errors import InputError, ModelError, UnsupportedError
from graphwright.frontends.common.refusals import blaming
from graphwright.frontends.common.shapes import ShapeSpec
from graphwright.frontends.darknet import heads, joins, layers
from graphwright.frontends.darknet.call import Call
from graphwright.frontends.darknet.cfg import Section
from graphwright.frontends.darknet.weights import Weights
from graphwright.ir import Dim, Graph, Origin, Scope, TensorType, Value, building, dims
from graphwright.ir.builder import credited_to
from graphwright.ir.limits import check_limits
from graphwright.ir.marks import gap
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.types import FLOAT32

INPUT = "data"
HEADS = ("yolo", "region", "Gaussian_yolo", "detection")

_AXES = ("batch", "channels", "height", "width")
_CONVERTERS: dict[str, Callable[[Call], Value]] = {
    "activation": layers.activation,
    "avgpool": layers.avgpool,
    "batchnorm": layers.batchnorm,
    "connected": layers.connected,
    "convolutional": layers.convolutional,
    "cost": layers.identity,
    "crop": layers.crop,
    "dropout": layers.dropout,
    "empty": layers.identity,
    "local_avgpool": layers.local_avgpool,
    "logistic": layers.logistic,
    "maxpool": layers.maxpool,
    "region": heads.region,
    "reorg": layers.reorg,
    "reorg3d": layers.reorg3d,
    "route": joins.route,
    "sam": joins.sam,
    "scale_channels": joins.scale_channels,
    "shortcut": joins.shortcut,
    "softmax": layers.softmax,
    "upsample": layers.upsample,
    "yolo": heads.yolo,
}


@dataclass(frozen=True)
class Network:
    """A graph, with what its oracle has to know of the cfg."""

    graph: Graph
    net: Section
    layers: Sequence[Section]
    shapes: Sequence[tuple[int, ...]]
    """For each layer but a head, the shape of a sample's result, with free sizes as declared."""


def load(
    name: str,
    sections: Sequence[Section],
    weights: Weights,
    shape: ShapeSpec | None,
    marked: Collection[str],
) -> Network:
    """The outputs are the heads and the last layer. ``marked`` names where it will be cut."""
    net, *body = sections
    graph = Graph(name)
    graph.is_layer_list = True
    with blaming(net.label):
        sizes, declared = _input_sizes(net, shape)
    data = graph.add_input(INPUT, TensorType(FLOAT32, sizes))
    last = max((x.index for x in body if x.kind != "cost"), default=0)
    results: list[Value | None] = []
    shapes, outputs, last_weighted = [], {}, "its header"
    with building(graph, near=[data]):
        for section in body:
            call, start = Call(section, data, results, weights, declared, marked), weights.position
            own_name, is_head = f"{section.kind}_{section.index}", section.kind in HEADS
            scope = Scope(own_name, section.kind.title().replace("_", ""))
            with blaming(section.label), credited_to(Origin(own_name, (scope,))):
                y = call.named(_convert(call), section.kind)
                shapes.append(() if is_head else tuple(map(call.as_declared, y.shape[1:])))
            results.append(None if is_head else y)
            if is_head or section.index == last:
                outputs[own_name] = y
            if weights.position > start:
                last_weighted = f"the last layer with weights, {section.label}"
    weights.check_used_up(last_weighted)
    graph.set_outputs(outputs.values(), outputs)
    check_limits(graph)
    simplify(graph)
    return Network(graph, net, body, shapes)


def _convert(call: Call) -> Value:
    section = call.section
    try:
        section.refuse("dontload", "dontloadscales", "numload")
        if section.kind not in _CONVERTERS:
            raise UnsupportedError("graphwright does not have this layer")
        return _CONVERTERS[section.kind](call)
    except UnsupportedError as error:
        if section.kind not in HEADS:
            raise
        reason = f"{error}. To stop before it, name the layer before with --output"
        if not call.marked:
            raise UnsupportedError(reason) from None
        return gap([call.input], [call.input.type], f"{section.label}: {reason}")[0]


def _input_sizes(net: Section, shape: ShapeSpec | None) -> tuple[tuple[Dim, ...], dict[str, int]]:
    """The input's sizes, and what the cfg declares for those that are free."""
    if missing := [key for key in _AXES[1:] if key not in net.options]:
        raise ModelError(f"it lacks the option {missing[0]}")
    declared = (1, *(net.integer(key, 1) for key in _AXES[1:]))
    shape = shape or ShapeSpec((None, *declared[1:]))
    if len(shape.dims) != 4 or shape.dims[1] != declared[1] or shape.dtype not in (None, FLOAT32):
        raise InputError(f"the input {INPUT!r} is float32 of batch,{declared[1]},height,width")
    given = [axis if size is None else size for axis, size in zip(_AXES, shape.dims)]
    free = {size: own for size, own in zip(given, declared) if isinstance(size, str)}
    return tuple(dims.symbol(size) if isinstance(size, str) else size for size in given), free
