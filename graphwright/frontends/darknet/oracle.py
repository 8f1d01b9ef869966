"""Running a Darknet model on OpenCV.

OpenCV has other defaults than Darknet, and passes over options that it lacks. So it gets a cfg
with every setting spelled out, and no layer that it would misread.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.frontends.darknet.cfg import Section
from graphwright.frontends.darknet.importer import HEADS, INPUT, Network
from graphwright.ir.types import Array
from graphwright.runtime.extras import UnsupportedError
from graphwright.runtime.frameworks import opencv
from graphwright.runtime.runner import Runner, RunOptions

_OPTIONS = {
    "net": "channels height width",
    "avgpool": "",
    "connected": "output activation",
    "convolutional": "filters groups size stride pad padding batch_normalize activation",
    "cost": "",
    "dropout": "probability",
    "maxpool": "size stride padding",
    "region": "num anchors classes softmax",
    "reorg": "stride",
    "route": "layers groups group_id",
    "sam": "from activation",
    "scale_channels": "from activation",
    "shortcut": "from alpha activation",
    "softmax": "",
    "upsample": "stride",
    "yolo": "num anchors mask classes scale_x_y new_coords",
}
"""The sections and options that OpenCV reads as Darknet does."""
_ACTIVATIONS = ("linear", "leaky", "relu", "logistic", "tanh", "swish", "mish")


def start(network: Network, weights: Path, wanted: Sequence[str], options: RunOptions) -> Runner:
    """``wanted`` has the names of results, each of which ends in the index of its layer."""
    places = [(stem, int(index)) for stem, _, index in (name.rpartition("_") for name in wanted)]
    lines = _spelled(network.net)
    count = max(index for _, index in places) + 1
    for section in network.layers[:count]:
        if section.kind in HEADS and (section.kind, section.index) not in places:
            lines.append("[dropout]")  # It keeps the numbering.
        elif lacking := _lacking(network, section):
            raise UnsupportedError(f"{opencv.NAME} lacks {lacking} ({section.label})")
        else:
            lines += _spelled(section)
    names = []
    for stem, index in places:
        if stem in HEADS:
            names += ["detection_out" if stem == "region" else f"yolo_{index}", f"permute_{index}"]
        elif stem in ("conv", "bn"):
            names.append(f"{stem}_{index}")
        else:  # OpenCV's own name for a layer's result depends on its options.
            lines += ["[route]", f"layers={index}"]
            names.append(f"identity_{count}")
            count += 1
    runner = opencv.start("Darknet", "\n".join(lines).encode(), weights, [INPUT], names, options)

    def run_one(image: Array) -> list[Array]:
        results, outputs = iter(runner.run([image[None]])), []
        for (stem, index), y in zip(places, results):
            if stem not in HEADS:  # OpenCV does not make an image of a connected layer's result.
                y = y[0] if y.ndim == 4 else y.reshape(network.shapes[index])
            elif stem == "region":
                y = _with_all_scores(y, next(results))
            else:
                y = _with_small_centres(y, next(results), network.layers[index].flag("new_coords"))
            outputs.append(y)
        return outputs

    def run(inputs: Sequence[Any]) -> list[Any]:
        """OpenCV's scale_channels takes no batch."""
        if not len(inputs[0]):
            raise ValueError(f"{opencv.NAME} takes no empty batch")
        return [np.stack(samples) for samples in zip(*map(run_one, inputs[0]))]

    return runner.wrapped(run)


def _spelled(section: Section) -> list[str]:
    known = _OPTIONS[section.kind].split()
    settings = {key: value for key, value in section.settings.items() if key in known}
    if section.kind in HEADS:
        settings |= {"thresh": 0, "nms_threshold": 0}
    return [f"[{section.kind}]", *(f"{key}={value}" for key, value in settings.items())]


def _lacking(network: Network, section: Section) -> str | None:
    """What keeps OpenCV from computing a layer as Darknet does."""
    if section.kind not in _OPTIONS:
        return "this layer"
    if unknown := section.changed.difference(_OPTIONS[section.kind].split()):
        return f"the option {min(unknown)}"
    if (activation := section.settings.get("activation", "linear")) not in _ACTIVATIONS:
        return f"the activation {activation}"
    pixels = network.shapes[section.index][1:]
    if section.kind == "softmax" and pixels not in ((), (1, 1)):
        return "a softmax over a whole image"
    if section.kind == "shortcut":
        first, *others = section.integers("from")
        if others or network.shapes[first % section.index][1:] != pixels:
            return "a shortcut from several layers, or from one of another height and width"
    return None


def _with_all_scores(rows: Array, raw: Array) -> Array:
    """OpenCV cannot be kept from suppressing a region's scores, so they come from its raw head."""
    logits = raw.reshape(rows.shape)[..., 5:]
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    scores = rows[..., 4:5] * powers / powers.sum(-1, keepdims=True)
    return np.concatenate([rows[..., :5], scores], -1)


def _with_small_centres(rows: Array, raw: Array, is_activated: bool) -> Array:
    """Restore the digits that OpenCV loses next to the edge, by adding and subtracting a half.

    No centre moves by more than that rounding, so OpenCV's decoding remains the reference.
    """
    offsets = raw.reshape(rows.shape)[..., :2]
    offsets = offsets if is_activated else np.exp(-np.logaddexp(0, -offsets))
    centres = offsets / np.array(raw.shape[2:0:-1], np.float32)
    is_rounded = np.abs(centres - rows[..., :2]) < np.finfo(np.float32).eps / 2
    return np.concatenate([np.where(is_rounded, centres, rows[..., :2]), rows[..., 2:]], -1)
