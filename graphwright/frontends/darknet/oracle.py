"""Running a Darknet model on OpenCV.

OpenCV has other defaults than Darknet, and passes over options that it lacks. So it gets a cfg
with every setting spelled out, and no layer that it would misread.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.frontends.darknet import restoring
from graphwright.frontends.darknet.cfg import Section
from graphwright.frontends.darknet.importer import HEADS, INPUT, Network
from graphwright.ir.types import Array
from graphwright.runtime.extras import NoKernelError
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
            raise NoKernelError(f"{opencv.NAME} lacks {lacking} ({section.label})")
        else:
            lines += _spelled(section)
    groups = []  # For each result, OpenCV's names for it and for what ``restoring`` needs.
    for stem, index in places:
        if stem == "region":
            groups.append(["detection_out", f"permute_{index}"])
        elif stem == "yolo":
            before = _logits(network.layers[index - 1]) if index else []
            groups.append([f"yolo_{index}", f"permute_{index}", *before])
        elif stem in ("conv", "bn"):
            groups.append([f"{stem}_{index}"])
        else:  # OpenCV's own name for a layer's result depends on its options.
            lines += ["[route]", f"layers={index}"]
            groups.append([f"identity_{count}", *_logits(network.layers[index])])
            count += 1
    names = [name for group in groups for name in group]
    runner = opencv.start("Darknet", "\n".join(lines).encode(), weights, [INPUT], names, options)

    @np.errstate(all="ignore")
    def run_one(image: Array) -> list[Array]:
        results, outputs = dict(zip(names, runner.run([image[None]]))), []
        for (stem, index), group in zip(places, groups):
            y, *more = map(results.__getitem__, group)
            if stem == "region":
                y = restoring.region(y, *more)
            elif stem == "yolo":
                y = restoring.yolo(network.layers[index], y, image, *more)
            else:  # OpenCV does not make an image of a connected layer's result.
                y = y[0] if y.ndim == 4 else y.reshape(network.shapes[index])
                y = restoring.logistic(y, *more) if more else y
            outputs.append(y)
        return outputs

    def run(inputs: Sequence[Any]) -> list[Any]:
        """OpenCV's scale_channels takes no batch."""
        if not len(inputs[0]):
            raise ValueError(f"{opencv.NAME} takes no empty batch")
        return [np.stack(samples) for samples in zip(*map(run_one, inputs[0]))]

    return runner.wrapped(run)


def _logits(section: Section) -> list[str]:
    """OpenCV's name for what goes into the layer's logistic activation, if it has one."""
    if section.settings.get("activation") != "logistic":
        return []
    stems = {"convolutional": "conv", "connected": "fullyConnected"}
    stem = "bn" if "batch_normalize" in section.changed else stems.get(section.kind, section.kind)
    return [f"{stem}_{section.index}"]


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
