"""The layers that Caffe runs in its TEST phase, and which result each of them reads."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.caffe.prototxt import Message, get
from graphwright.frontends.common.refusals import blaming
from graphwright.ir.types import Ints

Messages = tuple[Message, ...]
Names = tuple[str, ...]

DATA_LAYERS = ("Data", "ImageData", "HDF5Data", "MemoryData", "WindowData", "AnnotatedData")
"""Those that read a data set. Their results become inputs."""

_OLD_KINDS = """AbsVal Accuracy ArgMax BNLL Concat ContrastiveLoss Convolution Data Deconvolution
    Dropout DummyData EuclideanLoss Eltwise Exp Flatten HDF5Data HDF5Output HingeLoss Im2col
    ImageData InfogainLoss InnerProduct LRN MemoryData MultinomialLogisticLoss MVN Pooling Power
    ReLU Sigmoid SigmoidCrossEntropyLoss Silence Softmax Split Slice TanH WindowData Threshold"""
_BY_ENUM = {kind.upper(): kind for kind in _OLD_KINDS.split()} | {"SOFTMAXLOSS": "SoftmaxWithLoss"}
_NET_FIELDS = "name input input_shape input_dim force_backward state debug_info layer layers"
_SHARE_MEMORY = ("Split", "Flatten", "Reshape")


class Top(NamedTuple):
    """One result of a layer. An in-place layer makes a new one under the same blob name."""

    layer: Layer
    position: int

    @property
    def name(self) -> str:
        return self.layer.tops[self.position]


@dataclass(eq=False)
class Layer:
    name: str
    kind: str
    fields: Message
    tops: Names
    bottoms: list[Top] = field(default_factory=list)
    shared: Names = ()
    """For each blob of weights, the name under which other layers share it, or ""."""
    fault: str = ""
    """Why it cannot be converted, whatever its kind."""

    @property
    def results(self) -> list[Top]:
        return [Top(self, position) for position in range(len(self.tops))]

    @property
    def is_input(self) -> bool:
        return self.kind == "Input" or self.kind in DATA_LAYERS


@dataclass
class Network:
    name: str
    layers: list[Layer]
    blobs: dict[str, Top]
    """What each blob holds after a whole run."""
    outputs: dict[str, Top]
    """The blobs that no layer reads, or else the silenced ones. Caffe sorts them by name."""


def network_of(net: Message) -> Network:
    if unknown := net.keys() - _NET_FIELDS.split():
        if net.keys() & {"net", "train_net", "base_lr"}:
            raise ModelError("it describes a solver, not a network")
        raise UnsupportedError(f"the field {min(unknown)} is not supported")
    if "layer" in net and "layers" in net:
        raise ModelError("it has both `layer` and the old `layers`, which Caffe refuses too")
    layers, state = _declared_inputs(net), get(net, "state", dict, {})
    key = "layers" if "layers" in net else "layer"
    for number, fields in enumerate(get(net, key, Messages), 1):
        with blaming(f"layer {number}"):
            name = get(fields, "name", str, "")
        with blaming(f"layer {name!r}"):
            if _is_included(fields, state):
                layers.append(_layer(name, fields, is_old=key == "layers"))
    if all(layer.is_input for layer in layers):
        raise ModelError("it has no layers that compute in the TEST phase")
    return Network(get(net, "name", str, ""), layers, *_wire(layers))


def _declared_inputs(net: Message) -> list[Layer]:
    """An Input layer for each top-level ``input``."""
    names, sizes = get(net, "input", Names), net.get("input_dim", [])
    shapes = net.get("input_shape", [])
    if sizes and shapes:
        raise ModelError("it has both input_dim and input_shape")
    if len(sizes) not in (0, 4 * len(names)) or len(shapes) not in (0, len(names)):
        raise ModelError("each input needs one input_shape, or four of input_dim")
    shapes = shapes or [{"dim": sizes[start : start + 4]} for start in range(0, len(sizes), 4)]
    return [
        Layer(name, "Input", {"input_param": [{"shape": shapes[index : index + 1]}]}, (name,))
        for index, name in enumerate(names)
    ]


def _layer(name: str, fields: Message, *, is_old: bool) -> Layer:
    tops = get(fields, "top", Names)
    if not is_old:
        shared = tuple(get(spec, "name", str, "") for spec in get(fields, "param", Messages))
        kind = get(fields, "type", str, "")
    elif "layer" in fields:
        raise UnsupportedError("it has Caffe's first format. Run upgrade_net_proto_text on it")
    else:
        shared, kind = get(fields, "param", Names), " ".join(map(str, fields.get("type", [])))
        kind = _BY_ENUM.get(kind.replace("_", ""), kind)
    if not kind:
        raise ModelError("it has no type")
    return Layer(name, kind, fields, tops, shared=shared)


def _is_included(fields: Message, state: Message) -> bool:
    level, stages = get(state, "level", int, 0), set(get(state, "stage", Names))

    def holds(rule: Message) -> bool:
        if unknown := rule.keys() - {"phase", "min_level", "max_level", "stage", "not_stage"}:
            raise UnsupportedError(f"the field {min(unknown)} of a rule is not supported")
        return (
            get(rule, "phase", Literal["TRAIN", "TEST"], "TEST") == "TEST"
            and get(rule, "min_level", int, level) <= level <= get(rule, "max_level", int, level)
            and stages.issuperset(get(rule, "stage", Names))
            and stages.isdisjoint(get(rule, "not_stage", Names))
        )

    include, exclude = get(fields, "include", Messages), get(fields, "exclude", Messages)
    if include and exclude:
        raise ModelError("it has both include and exclude rules")
    return any(map(holds, include)) if include else not any(map(holds, exclude))


def _wire(layers: list[Layer]) -> tuple[dict[str, Top], dict[str, Top]]:
    """Fill in each layer's bottoms, and give the last result in each blob, and the unread ones."""
    blobs: dict[str, Top] = {}
    unread: set[str] = set()
    memory: dict[Top, Top] = {}
    overwritten: dict[Top, Layer] = {}
    for layer in layers:
        with blaming(f"layer {layer.name!r}"):
            bottoms = get(layer.fields, "bottom", Names)
            for name in bottoms:
                if name not in blobs:
                    raise ModelError(f"no layer before it makes {name!r} in the TEST phase")
                layer.bottoms.append(blobs[name])
                if writer := overwritten.get(memory[blobs[name]]):
                    layer.fault = f"{writer.name!r} overwrites the memory of {name!r} in place"
            unread.difference_update(bottoms)
            for top in layer.results:
                is_in_place = bottoms[top.position : top.position + 1] == (top.name,)
                if top.name in blobs and not is_in_place:
                    raise ModelError(f"the blob {top.name!r} is made twice")
                is_view = layer.kind in _SHARE_MEMORY or (is_in_place and layer.kind == "Dropout")
                memory[top] = memory[layer.bottoms[0]] if is_view and bottoms else top
                if is_in_place and not is_view:
                    overwritten[memory[blobs[top.name]]] = layer
                blobs[top.name] = top
            unread.update(() if layer.is_input else layer.tops)
    silenced = {top.name for layer in layers if layer.kind == "Silence" for top in layer.bottoms}
    return blobs, {name: blobs[name] for name in sorted(unread or silenced)}


def declared_shape(top: Top) -> Ints | None:
    """The shape that the prototxt gives to an input, if it gives one."""
    fields = top.layer.fields
    if top.layer.kind == "MemoryData" and top.position == 0:
        settings = get(fields, "memory_data_param", dict, {})
        keys = ("batch_size", "channels", "height", "width")
        return tuple(get(settings, key, int, 0) for key in keys)
    shapes = get(get(fields, "input_param", dict, {}), "shape", Messages)
    if len(shapes) not in (0, 1, len(top.layer.tops)):
        raise ModelError("an Input layer needs one shape, or one for each top")
    return get(shapes[top.position % len(shapes)], "dim", Ints) if shapes else None
