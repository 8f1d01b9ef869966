"""The maps of ai.onnx.ml. The IR has none, so ZipMap's list of maps stays a matrix."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto

from graphwright.errors import UnsupportedError
from graphwright.frontends.onnx.tensors import element_type
from graphwright.ir.labels import Label
from graphwright.ir.types import FLOAT32

DOMAIN = "ai.onnx.ml"
_KEEP_COLUMNS = ("Identity", "Cast", "Normalizer")


def zipped_outputs(model: ModelProto) -> dict[str, list[Label]]:
    """The labels of each output that a ZipMap makes, in the order of its columns."""
    return _labels_from(model, ["ZipMap"])


def labelled_outputs(model: ModelProto) -> dict[str, list[Label]]:
    """As ``zipped_outputs``, and also for the scores that come straight from a classifier."""
    classifiers = ["LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier"]
    return _labels_from(model, ["ZipMap", *classifiers])


def _labels_from(model: ModelProto, op_types: Sequence[str]) -> dict[str, list[Label]]:
    found: dict[str, list[Label]] = {}
    for node in model.graph.node:
        if node.domain == DOMAIN and node.op_type in op_types:
            # Without probabilities, an SVM has a score for each pair of classes.
            if node.op_type != "SVMClassifier" or any(
                a.name == "prob_a" and a.floats for a in node.attribute
            ):
                scores = node.output[:1] if node.op_type == "ZipMap" else node.output[1:2]
                found |= dict.fromkeys(scores, _labels(node))
        elif node.op_type in _KEEP_COLUMNS and node.input and node.input[0] in found:
            found |= dict.fromkeys(node.output, found[node.input[0]])
    return {info.name: found[info.name] for info in model.graph.output if info.name in found}


def _labels(node: NodeProto) -> list[Label]:
    lists = [a for a in node.attribute if a.name[:11] == "classlabels"]
    texts: list[Label] = [text.decode(errors="replace") for a in lists for text in a.strings]
    return texts or [number for a in lists for number in a.ints]


def refuse_map_inputs(model: ModelProto) -> None:
    """Refuse a model that takes a map, and say how to start it after the node that reads that."""
    maps = {info.name for info in model.graph.input if info.type.HasField("map_type")}
    readers = [node for node in model.graph.node if maps.intersection(node.input) and node.output]
    options = []
    for node in readers:
        if (node.domain, node.op_type) not in ((DOMAIN, "DictVectorizer"), (DOMAIN, "CastMap")):
            return
        options.append(f"--input {shlex.quote(node.output[0])}")
        shape = f"{node.output[0]}={_vector_description(model, node)}"
        options.append(f"--shape {shlex.quote(shape)}")
    if readers:
        raise UnsupportedError(
            f"the input {readers[0].input[0]!r} is a map, and graphwright takes only tensors. "
            f"Start the model after its {readers[0].op_type}, and pass the values as rows, "
            f"in that node's order of keys: {' '.join(options)}"
        )


def _vector_description(model: ModelProto, node: NodeProto) -> str:
    """The sizes and dtype of what a DictVectorizer or a CastMap gives, as --shape takes them."""
    attrs = {attribute.name: attribute for attribute in node.attribute}
    if node.op_type == "CastMap":
        kind = attrs["cast_to"].s if "cast_to" in attrs else b"TO_FLOAT"
        dtype = {b"TO_INT64": "int64", b"TO_STRING": "object"}.get(kind, "float32")
        is_sparse = "map_form" in attrs and attrs["map_form"].s == b"SPARSE" and "max_map" in attrs
        return f"batch,{attrs['max_map'].i if is_sparse else 'keys'}:{dtype}"
    width = sum(len(attribute.strings) + len(attribute.ints) for attribute in attrs.values())
    types = (x.type.map_type.value_type for x in model.graph.input if x.name in node.input)
    return f"batch,{width}:{element_type(next(types).tensor_type.elem_type)}"


def as_matrices(results: Sequence[Any], labels: Sequence[Sequence[Label] | None]) -> list[Any]:
    """ONNX Runtime's results, with a matrix for each list of maps that has ``labels``."""

    def matrix(rows: Sequence[Mapping[Label, float]], keys: Sequence[Label]) -> Any:
        return np.array([[row[key] for key in keys] for row in rows], FLOAT32).reshape(
            -1, len(keys)
        )

    return [matrix(y, keys) if keys else y for y, keys in zip(results, labels, strict=True)]
