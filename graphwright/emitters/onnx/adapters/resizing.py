"""Resizing and sampling, which changed form between opsets, and run only in part."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.emitters.onnx.calls import NO_KERNEL, Call, Rebuild, adapter, require
from graphwright.ir import Node, constant, op
from graphwright.ir.ops.resizing import known_scales

_RESIZED_DTYPES = ("float16", "float32", "int32", "int8", "uint8")


def _is_runnable(node: Node) -> bool:
    """ONNX Runtime blends along the spatial axes of images only."""
    (x, _, scales, _), mode = node.inputs, node.attrs["mode"]
    if x.dtype.name not in _RESIZED_DTYPES or (mode == "cubic" and x.dtype.kind != "f"):
        return False
    if node.attrs["antialias"] and x.dtype == np.int8:
        return False  # It keeps the results between 0 and 255.
    if mode == "nearest" or not x.has_rank:
        return True
    if scales is None:
        gaps = (new - old for old, new in zip(x.shape, node.output.shape))
        changed = {axis for axis, gap in enumerate(gaps) if isinstance(gap, int) and gap}
    else:
        factors = known_scales(x, scales, node.attrs["axes"])
        changed = {axis for axis, factor in enumerate(factors) if factor not in (None, 1)}
    layouts = {2: [{0, 1}], 4: [{2, 3}]}
    if mode == "linear":
        layouts |= {3: [{0, 1, 2}], 4: [{2, 3}, {1, 2}], 5: [{2, 3, 4}]}
    return any(changed <= spatial for spatial in layouts.get(x.rank, []))


def _for_all_axes(node: Node) -> Any:
    """The same resize without the attribute ``axes``."""
    (x, _, scales, sizes), axes = node.inputs, node.attrs["axes"]
    given = {axis % x.rank: place for place, axis in enumerate(axes)}
    if scales is not None:
        scales = np.array(known_scales(x, scales, axes))
    else:
        sizes = [sizes.dims[given[i]] if i in given else n for i, n in enumerate(x.shape)]
    return op.Resize(x, None, scales, sizes, **node.attrs | {"axes": None})


def _spell_early(node: Node, call: Call, opset: int) -> None:
    """Upsample, and the first Resize: scales and asymmetric coordinates."""
    (x, _, scales, _), attrs = node.inputs, node.attrs
    reason = "this kind of resizing needs opset 11"
    require(scales is not None and attrs["mode"] != "cubic" and not attrs["antialias"], reason)
    require(attrs["coordinate_transformation_mode"] == "asymmetric" and not attrs["axes"], reason)
    grows = scales.known is not None and bool((scales.known >= 1).all())
    roundings = ("ceil_if_shrinking", "floor") if grows else ("ceil_if_shrinking",)
    require(attrs["mode"] == "linear" or attrs["nearest_mode"] in roundings, reason)
    call.inputs, call.attrs = [x, scales], {"mode": attrs["mode"]}
    if opset < 10:
        require(grows, "Upsample needs constant scales of at least 1")
        call.kind = "Upsample"
    if opset < 9:
        call.attrs["scales"] = tuple(call.inputs.pop().known.tolist())


@adapter("Resize")
def resize(node: Node, call: Call, opset: int) -> Rebuild | None:
    (_, roi, scales, sizes), attrs = node.inputs, node.attrs
    require(_is_runnable(node), NO_KERNEL)
    if opset < 18 and attrs["axes"] and roi is None and node.inputs[0].has_rank:
        is_fixed = (sizes.dims if scales is None else scales.known) is not None
        if is_fixed and attrs["keep_aspect_ratio_policy"] == "stretch":
            return lambda: _for_all_axes(node)
    if opset < 11:
        _spell_early(node, call, opset)
        return None
    require(attrs["nearest_mode"] != "ceil_if_shrinking", "only opset 10 rounds in this way")
    is_retired = attrs["coordinate_transformation_mode"] == "tf_half_pixel_for_nn"
    require(opset < 13 or not is_retired, "opset 13 dropped tf_half_pixel_for_nn")
    if opset < 13:
        call.inputs[1:3] = [x or constant(np.zeros(0, np.float32)) for x in (roi, scales)]
    return None


@adapter("GridSample")
def grid_sample(node: Node, call: Call, opset: int) -> None:
    (x, grid), mode = node.inputs, node.attrs["mode"]
    require(x.dtype == grid.dtype and x.dtype.name in ("float16", "float32"), NO_KERNEL)
    require(x.rank == 4 or (x.rank == 5 and mode != "cubic"), NO_KERNEL)
    if opset < 20:
        require(x.rank == 4, "volumes need opset 20")
        call.attrs["mode"] = mode if mode == "nearest" else f"bi{mode}"


@adapter("AffineGrid", "DepthToSpace", "SpaceToDepth")
def float_only(node: Node, _: Call, __: int) -> None:
    require(node.output.dtype.name in ("float16", "float32"), NO_KERNEL)
