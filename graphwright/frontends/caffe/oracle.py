"""OpenCV as the reference, for the layers that it computes as Caffe does.

It gets the user's caffemodel, and the layers of the part with their settings as they were written.
Each result has a blob of its own there, so that none is overwritten before it is fetched.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.frontends.caffe import prototxt
from graphwright.frontends.caffe.cutting import Part
from graphwright.frontends.caffe.layers import CONVERTERS
from graphwright.frontends.caffe.network import Top
from graphwright.frontends.caffe.prototxt import Message, quoted
from graphwright.frontends.caffe.registry import Call
from graphwright.ir.names import unused_name
from graphwright.ir.types import Array
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.frameworks import opencv
from graphwright.runtime.runner import Runner, RunOptions

_KINDS = """AbsVal Axpy BatchNorm BNLL Concat Convolution ConvolutionDepthwise Crop Deconvolution
    DepthwiseConvolution DetectionOutput Dropout Eltwise ELU Exp Flatten InnerProduct LRN MVN
    Normalize Permute Pooling Power PReLU PriorBox ReLU ReLU6 Reshape ROIPooling Scale Sigmoid Slice
    Softmax Split TanH"""
_CONVOLUTIONS = ("Convolution", "DepthwiseConvolution")
_DEFAULTS: dict[str, Message] = {
    "DetectionOutput": {
        "share_location": ["true"],
        "background_label_id": ["0"],
        "code_type": ["CORNER"],
    },
    "LRN": {"alpha": ["1"]},
    "Pooling": {"pool": ["MAX"]},
    "Normalize": {"across_spatial": ["true"], "eps": ["1e-10"]},
    "PriorBox": {"flip": ["true"], "clip": ["false"], "variance": ["0.1"]},
}
"""Defaults in caffe.proto that OpenCV lacks, or has otherwise."""


def start(part: Part, calls: Sequence[Call], weights: Path | None, options: RunOptions) -> Runner:
    for call in calls:
        if reason := _obstacle(call):
            raise UnavailableError(f"{opencv.NAME} {reason} (layer {call.layer.name!r})")
    if not set(part.inputs.values()).isdisjoint(part.outputs.values()):
        raise UnavailableError(f"{opencv.NAME} cannot give an input as an output")
    taken = {call.layer.name for call in calls if call.taken}
    names = {
        call.layer: call.layer.name if call.taken else unused_name(f"graphwright_{number}", taken)
        for number, call in enumerate(calls)
    }
    blobs = {top: f"graphwright_input_{number}" for number, top in enumerate(part.inputs.values())}
    inputs = list(blobs.values())
    layers = [_layer(call, names[call.layer], blobs) for call in calls]
    # OpenCV counts the parts of a Slice by those that are read.
    sliced = [top for layer in layers if layer["type"] == [quoted("Slice")] for top in layer["top"]]
    layers += map(_reader, sliced)
    text = "\n".join(prototxt.lines({"input": list(map(quoted, inputs)), "layer": layers}))
    ends = list(part.outputs.values())
    # OpenCV makes a layer of each top of a convolution, and gives it the top's name.
    wanted = [
        (blobs[top], 0) if top.layer.kind in _CONVOLUTIONS else (names[top.layer], top.position)
        for top in ends
    ]
    runner = opencv.start("Caffe", text.encode(), weights or b"", inputs, wanted, options)

    def run(arrays: Sequence[Any]) -> list[Any]:
        results = runner.run([np.asarray(array, np.float32) for array in arrays])
        return [
            _detections(y, len(arrays[0])) if top.layer.kind == "DetectionOutput" else y
            for top, y in zip(ends, results)
        ]

    return runner.wrapped(run)


def _obstacle(call: Call) -> str:
    layer = call.layer
    if layer.kind not in _KINDS.split():
        return f"does not have Caffe's {layer.kind}"
    if call.opencv_differs:
        return f"differs from Caffe for {call.opencv_differs}"
    if call.weights.borrows(layer, call.taken):
        return "does not share weights between layers"
    if any(top.layer.kind == "DetectionOutput" for top in layer.bottoms):
        return "pads the detections that are read here"
    return ""


def _layer(call: Call, name: str, blobs: dict[Top, str]) -> Message:
    layer, block = call.layer, CONVERTERS[call.layer.kind].block
    made = [f"graphwright_blob_{len(blobs)}_{top.position}" for top in layer.results]
    for top, blob in zip(layer.results, made):
        blobs.setdefault(top, blob)
    settings = _DEFAULTS.get(layer.kind, {}) | prototxt.get(layer.fields, block, dict, {})
    if mode := settings.pop("round_mode", None):  # OpenCV knows it only by a fork's name.
        settings.setdefault("ceil_mode", ["true" if mode[0] in ("CEIL", "0") else "false"])
    kind = "Convolution" if layer.kind in _CONVOLUTIONS else layer.kind
    return {
        "name": [quoted(name)],
        "type": [quoted(kind)],
        "bottom": [quoted(blobs[top]) for top in layer.bottoms],
        "top": list(map(quoted, made)),
        block: [settings] if settings else [],
    }


def _reader(blob: str) -> Message:
    name = quoted(blob.strip('"') + "_copy")
    return {"name": [name], "type": [quoted("Identity")], "bottom": [blob], "top": [name]}


def _detections(padded: Array, batch: int) -> Array:
    """OpenCV's rows as Caffe has them: by label, with no zeros after them, and -1 for none."""
    rows = padded.reshape(-1, 7)
    rows = rows[rows[:, 1:].any(axis=1)]
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    if not len(rows):
        rows = np.full((batch, 7), -1, np.float32)
        rows[:, 0] = np.arange(batch)
    return rows[None, None]
