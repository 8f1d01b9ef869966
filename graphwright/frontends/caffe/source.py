"""A prototxt and its caffemodel as a source."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from graphwright.errors import InputError, ModelError
from graphwright.files import check_file
from graphwright.frontends.caffe import oracle, prototxt
from graphwright.frontends.caffe.cutting import between, find, network_inputs
from graphwright.frontends.caffe.importer import build, refusal
from graphwright.frontends.caffe.network import Top, declared_shape, network_of
from graphwright.frontends.caffe.weights import Weights
from graphwright.frontends.common.cutting import refuse_unread
from graphwright.frontends.common.refusals import blaming, check_input_names
from graphwright.frontends.common.shapes import ShapeSpec, by_input
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.ir import TensorType, dims
from graphwright.ir.names import size_name
from graphwright.ir.passes.simplify import simplify
from graphwright.ir.types import FLOAT32
from graphwright.runtime.runner import Runner, RunOptions

_NETWORK, _WEIGHTS = ".prototxt", ".caffemodel"


class CaffeSource(Source):
    """``--shape`` may change any size of an input, as Caffe's ``reshape`` may."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        text, self._stored = _files(path, options.weights)
        self.label, self.files = path.name, [text, *filter(None, [self._stored])]
        fields = prototxt.read(text)
        with blaming(text.name):
            self._network = network = network_of(fields)
        own = network_inputs(network)
        starts = find(network, options.inputs, own)
        ends = find(network, options.outputs, {}) or network.outputs
        if not ends:
            raise ModelError(f"{text.name} has no outputs. Choose some with --output")
        self._part = part = between(network, starts, ends)
        refuse_unread(options.inputs, part.inputs)
        if error := refusal(part, text.name):
            raise error
        shapes = by_input(options.shapes, list(starts or part.inputs))
        check_input_names(sorted(shapes.keys() - own.keys() - starts.keys()), part.inputs)
        hint = f"there is no {text.with_suffix(_WEIGHTS)}. Give its caffemodel with --weights"
        self._weights = Weights(network, self._stored, hint)
        types = {name: self._type(name, top, shapes) for name, top in part.inputs.items()}
        self._weights.values.clear()
        self.graph, self._calls = build(network.name, part, types, self._weights)
        simplify(self.graph)
        self.dropped = own.keys() - part.inputs.keys()
        self.notes = list(dict.fromkeys(note for call in self._calls for note in call.notes))
        for name, top in part.inputs.items():
            if starts and name not in starts:
                self.notes.append(f"the outputs also need {name!r}, which stays an input")
            if top.layer.is_input and "transform_param" in top.layer.fields:
                self.notes.append(f"{name!r} is the data after its layer's transform_param")

    def _type(self, name: str, top: Top, shapes: Mapping[str, ShapeSpec]) -> TensorType:
        """That of an input: as given, as declared, or as the layers before it make it."""
        if given := shapes.get(name):
            return given.tensor_type(name)
        unknown = InputError(
            f"the shape of {name!r} is not known. Give it as in --shape {name}=1,3,224,224"
        )
        if top.layer.is_input:
            with blaming(f"input {name!r}"):
                shape = declared_shape(top)
            if shape is None or min(shape, default=1) < 1:
                raise unknown
            return TensorType(FLOAT32, shape)
        before = between(self._network, {}, {name: top})
        if refusal(before, ""):
            raise unknown
        types = {label: self._type(label, x, shapes) for label, x in before.inputs.items()}
        made = build("", before, types, self._weights)[0].outputs[0].shape
        taken: set[str] = set()
        free = (
            n
            if isinstance(n, int) or (n.name and not dims.depends_on_data(n))
            else dims.symbol(size_name(name, axis, taken))
            for axis, n in enumerate(made)
        )
        return TensorType(FLOAT32, tuple(free))

    @property
    def loads_in_worker(self) -> bool:
        return True

    def runner(self, options: RunOptions) -> Runner:
        return oracle.start(self._part, self._calls, self._stored, options)


def _files(path: Path, weights: Path | None) -> tuple[Path, Path | None]:
    """The prototxt and the caffemodel. A network with no weights needs only the first."""
    check_file(path)
    if path.suffix.lower() == _NETWORK:
        beside = path.with_suffix(_WEIGHTS)
        return path, weights or (beside if beside.exists() else None)
    if weights is not None:
        raise InputError(f"{path} holds weights itself. With --weights, give the prototxt")
    text = path.with_suffix(_NETWORK)
    if not text.exists():
        others = sorted(path.parent.glob(f"*{_NETWORK}"), key=lambda x: ("deploy" not in x.name, x))
        raise ModelError(
            f"{path} needs its network, and there is no {text.name} beside it. "
            f"Give both, as in: {others[0] if others else 'deploy.prototxt'} --weights {path}"
        )
    return text, path


def companions(path: Path) -> list[str]:
    return [path.with_suffix(_NETWORK).name] if path.suffix.lower() == _WEIGHTS else []


def open(spec: str, options: ReadOptions) -> Source:
    return CaffeSource(Path(spec), options)
