"""Convert the smallest model of each family in torchvision to ONNX, and compare with PyTorch."""

from __future__ import annotations

import argparse
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torchvision import models

import graphwright as gw
from benchmarks.corpus import TOLERANCE, difference, open_session

SHARE = 0.9


def families() -> list[str]:
    """A family is one of torchvision's modules. Those in ``quantization`` repeat the others."""
    chosen: dict[str, str] = {}
    names = models.list_models(exclude="quantized_*")
    for name in sorted(names, key=lambda x: models.get_model_weights(x).DEFAULT.meta["num_params"]):
        chosen.setdefault(models.get_model_builder(name).__module__, name)
    return sorted(chosen.values())


def _kind(name: str) -> str:
    return models.get_model_builder(name).__module__.split(".")[2]


def draw_inputs(name: str, batch: int) -> dict[str, Any]:
    def images(*sizes: int) -> Any:
        """Smooth ones, since noise gives every place of a feature map the same statistics."""
        coarse = torch.rand(batch, 3, *(max(size // 16, 2) for size in sizes))
        mode = "bilinear" if len(sizes) == 2 else "trilinear"
        return torch.nn.functional.interpolate(coarse, sizes, mode=mode)

    side = getattr(models.get_model_weights(name).DEFAULT.transforms(), "crop_size", [160])[0]
    match _kind(name):
        case "detection":
            return {"images": images(200, 260)}
        case "optical_flow":
            return {"image1": images(128, 160), "image2": images(128, 160)}
        case "video":
            return {"x": images(16, side, side)}
    return {"x": images(side, side)}


def build(name: str) -> Any:
    """With drawn weights and measured statistics, so that every layer matters to the result."""
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", "The default weight initialization")
    options: dict[str, Any] = {}
    if _kind(name) in ("detection", "segmentation"):
        options = {"weights_backbone": None, "num_classes": 4}
    if _kind(name) == "detection":
        options |= {"detections_per_img": 10, "box_detections_per_img": 10}
        options |= {"rpn_post_nms_top_n_test": 40}
    model = models.get_model(name, **options).eval().requires_grad_(False)
    if _kind(name) == "detection":
        model.transform.min_size, model.transform.max_size = (256,), 352
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.conv._ConvNd | torch.nn.Linear):
            layer.weight.normal_(0, layer.weight[0].numel() ** -0.5)
            if layer.bias is not None:
                layer.bias.normal_(0, 0.1)
    for key, weight in model.named_parameters():
        if key.endswith("layer_scale"):
            weight.fill_(0.3)

    def measure(norm: Any, inputs: Any) -> None:
        """Centring each channel would magnify rounding, until PyTorch differs from itself."""
        power = inputs[0].square().mean()
        norm.running_mean.normal_(0, 0.1).mul_(power.sqrt())
        norm.running_var.uniform_(0.8, 1.6).mul_(power)

    norms = [x for x in model.modules() if hasattr(x, "running_var") and x.running_var is not None]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    if hooks:
        model(*draw_inputs(name, 1).values())
    for hook in hooks:
        hook.remove()
    return model


def check(name: str, folder: Path) -> tuple[str, str]:
    """A detector gets a batch of 1. Others have a free batch, and are run on 1 and 2 rows."""
    model, is_fixed = build(name), _kind(name) == "detection"
    names = model.forward.__code__.co_varnames[1:]
    data = {key: x.numpy() for key, x in zip(names, draw_inputs(name, 1).values())}
    shapes = {} if is_fixed else {key: ("batch", *x.shape[1:]) for key, x in data.items()}
    try:
        gw.convert(model, folder / "model.onnx", data=data, shapes=shapes, verify=False)
    except gw.GraphwrightError as error:
        return "refused", str(error)
    session, gaps = open_session(folder / "model.onnx", 2), []
    for batch in (1, 1 if is_fixed else 2):
        inputs = draw_inputs(name, batch).values()
        expected = [y.numpy() for y in pytree.tree_leaves(model(*inputs))]
        assert all(y.size and np.isfinite(y).all() for y in expected), "this would prove nothing"
        actual = session.run(None, {key: x.numpy() for key, x in zip(data, inputs)})
        gaps += [difference(*pair) for pair in zip(actual, expected, strict=True)]
    return "right" if max(gaps) <= TOLERANCE else "wrong", f"{max(gaps):.1e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="torchvision's names (default: one of each family)"
    )
    counts: Counter[str] = Counter()
    for name in parser.parse_args().names or families():
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            outcome, detail = check(name, Path(folder))
        counts[outcome] += 1
        print(f"{name:<40} {outcome:<8} {time.perf_counter() - start:4.0f} s  {detail}", flush=True)
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in ("right", "refused", "wrong")))
    return int(counts["wrong"] > 0 or counts["right"] < SHARE * counts.total())


if __name__ == "__main__":
    raise SystemExit(main())
