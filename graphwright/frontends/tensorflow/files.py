"""Reading a frozen graph or a SavedModel, and choosing its signature."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from graphwright.errors import InputError, ModelError, UnsupportedError
from graphwright.files import check_file, first_bytes, guess_kind
from graphwright.frontends.common.refusals import catching_damage
from graphwright.frontends.tensorflow import SAVED_MODEL, SAVED_MODEL_START
from graphwright.frontends.tensorflow.nodes import Library, Nodes, Ref
from graphwright.frontends.tensorflow.protos import GraphDef, SavedModel, as_dict

MAX_BYTES = 2**31 - 1
"""Protobuf's own limit."""
_DEFAULT = "serving_default"
_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, DecodeError)


@dataclass(frozen=True)
class Model:
    """A graph. A frozen one has only the first five fields."""

    title: str
    path: Path
    nodes: Nodes
    library: Library
    producer: int
    inputs: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, Ref] = field(default_factory=dict)
    """The signature's ports. An input is a ``TensorInfo``."""
    restore: str = ""
    initialisers: tuple[str, ...] = ()
    """The nodes that loading runs: one to read the checkpoint, and then the others."""

    @property
    def checkpoint(self) -> Path:
        return self.path.parent / "variables" / "variables"


def reporting_damage(title: str) -> AbstractContextManager[None]:
    return catching_damage(title, "a TensorFlow model", _DAMAGE)


def read(path: Path, signature: str | None = None) -> Model:
    title = path.absolute().name
    path = path / SAVED_MODEL if path.is_dir() else path
    check_file(path)
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ModelError(f"{path} has {size:,} bytes, and protobuf's limit is {MAX_BYTES:,}")
    is_saved = path.name == SAVED_MODEL and not first_bytes(path).startswith(b"\n")
    is_saved = is_saved or first_bytes(path).startswith(SAVED_MODEL_START)
    with reporting_damage(title):
        try:
            proto = (SavedModel if is_saved else GraphDef).FromString(path.read_bytes())
        except DecodeError:
            raise ValueError(f"it is not a whole binary protobuf{guess_kind(path)}") from None
        if is_saved:
            return _saved_model(title, path, proto, signature)
        if signature is not None:
            raise InputError(f"{title} is a frozen graph, which has no signatures")
        return _model(title, path, proto)


def _model(title: str, path: Path, graph: Any, *saved: Any) -> Model:
    if not graph.node:
        raise ValueError("it has no nodes")
    library = Library(graph.library.function)
    return Model(title, path, library.nodes(graph.node), library, graph.versions.producer, *saved)


def _saved_model(title: str, path: Path, proto: Any, name: str | None) -> Model:
    if not proto.meta_graphs:
        raise ValueError("it holds no graph")
    tags = [list(meta.meta_info_def.tags) for meta in proto.meta_graphs]
    best = max(range(len(tags)), key=lambda i: ("serve" in tags[i], -len(tags[i])))
    meta = proto.meta_graphs[best]
    signatures = as_dict(meta.signature_def)
    lists = as_dict(meta.collection_def)
    first = [x for key in _INIT_COLLECTIONS if key in lists for x in lists[key].node_list.value]
    if (initialiser := signatures.pop(_INIT_SIGNATURE, None)) is not None:
        first += [port.value.name for port in initialiser.outputs]
    if name is None and signatures:
        name = next(iter(signatures)) if len(signatures) == 1 else _DEFAULT
    inputs, outputs = {}, {}
    if name is not None:
        if name not in signatures:
            listed = ", ".join(map(repr, sorted(signatures))) or "none"
            raise InputError(f"{title} has no signature {name!r}. --signature takes: {listed}")
        inputs = _ports(signatures[name].inputs)
        outputs = {key: Ref.parse(x.name) for key, x in _ports(signatures[name].outputs).items()}
    restore = Ref.parse(meta.saver_def.restore_op_name).node
    initialisers = tuple(Ref.parse(x).node for x in first)
    return _model(title, path, meta.graph_def, inputs, outputs, restore, initialisers)


def _ports(entries: Any) -> dict[str, Any]:
    """A map has no order, so they are sorted, with ``output_2`` before ``output_10``."""
    ports = as_dict(entries)
    for key, info in ports.items():
        if not info.name:
            raise UnsupportedError(f"the port {key!r} is sparse or ragged, which is not supported")
    order = sorted(ports, key=lambda key: re.sub("[0-9]+", lambda x: x[0].zfill(9), key))
    return {key: ports[key] for key in order}
