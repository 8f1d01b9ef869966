"""Resize, wherever ``F.interpolate`` gives the same numbers."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from graphwright.emitters.program.context import on_floats
from graphwright.emitters.program.literals import number, per_axis, size_expression, unless
from graphwright.emitters.program.tree import Expr, Literal, helpers
from graphwright.emitters.pytorch.context import F, TorchContext
from graphwright.ir import Dim, Node, Value, dims
from graphwright.ir.ops.resampling import Axis
from graphwright.ir.ops.resizing import known_scales, named_axes, scaled_size
from graphwright.ir.types import FLOAT32, FLOAT64

_LINEAR_MODES = {3: "linear", 4: "bilinear", 5: "trilinear"}
_PROBED_SIZE = 1 << 14
"""The size on which roundings are compared, for an axis whose size varies."""
_LARGEST_FACTOR = 64
_SIZE_BLIND = ("asymmetric", "half_pixel", "tf_half_pixel_for_nn")
"""The modes in which coordinates follow from the scale alone."""


def _is_image_resize(node: Node) -> bool:
    """Whether only the spatial axes change, and by scales or sizes that torch can be given."""
    (x, roi, scales, sizes), attrs = node.inputs, node.attrs
    if not on_floats(node) or roi is not None or x.rank not in _LINEAR_MODES:
        return False
    if node.output.shape[:2] != x.shape[:2] or 0 in x.shape[1:] + node.output.shape:
        return False
    if sizes is not None:
        return bool(attrs["keep_aspect_ratio_policy"] == "stretch")
    factors = known_scales(x, scales, attrs["axes"])
    return factors[:2] == [1, 1] and None not in map(scaled_size, x.shape, factors)


def _factors(node: Node) -> list[Any]:
    """The scale of each spatial axis, or None where it varies with the sizes."""
    x, _, scales, _ = node.inputs
    if scales is not None:
        return known_scales(x, scales, node.attrs["axes"])[2:]
    pairs = list(zip(x.shape, node.output.shape))[2:]
    return [_ratio(new, old) for old, new in pairs]


def _ratio(new: Dim, old: Dim) -> Any:
    if isinstance(new, int) and isinstance(old, int):
        return np.float32(new) / np.float32(old)
    quotient = dims.exact_quotient(new, old)
    return np.float32(quotient) if isinstance(quotient, int) else None


def _is_plain(factor: Any) -> bool:
    """Whether a scale is a small whole number, or one over a power of two."""
    if factor is None:
        return False
    numerator, denominator = float(factor).as_integer_ratio()
    return min(numerator, denominator) == 1 and numerator <= _LARGEST_FACTOR


def _takes_scales(node: Node) -> bool:
    """Whether torch is given ``scale_factor`` and not ``size``."""
    is_nearest = node.attrs["mode"] == "nearest"
    return node.inputs[2] is not None and (not is_nearest or all(map(_is_plain, _factors(node))))


def _rounds_alike(node: Node, index: int, shift: float) -> bool:
    """Whether torch, which multiplies where ONNX divides, picks the same items along an axis."""
    old, new = node.inputs[0].shape[index], node.output.shape[index]
    factor, transform = _factors(node)[index - 2], node.attrs["coordinate_transformation_mode"]
    if not (isinstance(old, int) and isinstance(new, int)):
        if node.inputs[2] is not None and not _takes_scales(node):
            return False
        if not _is_plain(factor) or transform not in _SIZE_BLIND:
            return bool(factor == 1)
        old, new = _PROBED_SIZE, int(_PROBED_SIZE * factor)
    axis = Axis(index, np.float32(old), new, factor)
    step = 1 / factor if _takes_scales(node) else np.float32(old) / np.float32(new)
    picked = axis.indices((np.arange(new, dtype=FLOAT32) + shift) * step)
    wanted = axis.nearest(axis.coordinates(transform), node.attrs["nearest_mode"])
    return np.array_equal(picked, wanted)


def _nearest_mode(node: Node) -> str | None:
    for mode, shift in (("nearest", 0.0), ("nearest-exact", 0.5)):
        if all(_rounds_alike(node, index, shift) for index in range(2, node.output.rank)):
            return mode
    return None


def _is_floored_to_size(node: Node) -> bool:
    """Whether this is what torch exports for ``F.interpolate(x, size)``."""
    keys = ("mode", "coordinate_transformation_mode", "nearest_mode")
    is_floored = [node.attrs[key] for key in keys] == ["nearest", "asymmetric", "floor"]
    return is_floored and node.inputs[3] is not None and _is_image_resize(node)


def _scales_alike(old: Dim, new: Dim, factor: Any) -> bool:
    """Whether torch gets the same size from a scale, and does not skip an axis that keeps it."""
    if isinstance(old, int):
        return int(old * number(factor)) == new and (new != old or factor == 1)
    return not 1 < factor < 1.5


def _may_collapse(node: Node) -> list[int]:
    """The axes that may shrink to one item."""
    sizes = enumerate(zip(node.inputs[0].shape[2:], node.output.shape[2:]), start=2)
    return [i for i, (old, new) in sizes if not (dims.at_least(new, 2) or dims.at_least(new, old))]


def _blending_mode(node: Node) -> str | None:
    (x, _, scales, _), attrs = node.inputs, node.attrs
    transform, antialias = attrs["coordinate_transformation_mode"], attrs["antialias"]
    if transform == "pytorch_half_pixel" and not (antialias and _may_collapse(node)):
        transform = "half_pixel"
    if transform != "half_pixel" and (transform != "align_corners" or antialias):
        return None
    axes = zip(x.shape[2:], node.output.shape[2:], _factors(node))
    if scales is not None and not all(_scales_alike(*axis) for axis in axes):
        return None
    if antialias and not (
        x.rank == 4 and x.dtype in (FLOAT32, FLOAT64) and attrs["exclude_outside"]
    ):
        return None
    if attrs["mode"] == "linear":
        return _LINEAR_MODES[x.rank]
    kernel = (-0.5, True) if antialias else (-0.75, False)
    is_same = (attrs["cubic_coeff_a"], attrs["exclude_outside"]) == kernel
    return "bicubic" if x.rank == 4 and is_same else None


def _interpolation_mode(node: Node) -> str | None:
    """The mode in which ``F.interpolate`` computes a Resize, if there is one."""
    if not _is_image_resize(node):
        return None
    return _nearest_mode(node) if node.attrs["mode"] == "nearest" else _blending_mode(node)


class Resizing(TorchContext):
    @staticmethod
    def supports_Resize(node: Node) -> bool:
        return _interpolation_mode(node) is not None or _is_floored_to_size(node)

    def _new_size(self, axis: int) -> Expr:
        x, _, scales, sizes = self.node.inputs
        if isinstance(size := self.node.output.shape[axis], int):
            return Literal(size)
        if scales is not None:
            scaled = scaled_size(dims.symbol("size"), _factors(self.node)[axis - 2])
            assert scaled is not None
            return size_expression(scaled, lambda _: self.size(x, axis))
        named = named_axes(x, self.node.attrs["axes"])
        return self.integers(sizes)[named.index(axis)] if axis in named else self.size(x, axis)

    def emit_Resize(self, x: Value, *_: Value | None, **attrs: Any) -> Expr:
        node, y, blends = self.node, self.tensor(x), attrs["mode"] != "nearest"
        new_size = cache(self._new_size)
        target: dict[str, Any]
        if _takes_scales(node):
            factors = [int(f) if f.is_integer() else number(f) for f in _factors(node)]
            target = {"scale_factor": per_axis(factors)}
        else:
            target = {"size": tuple(map(new_size, range(2, x.rank)))}
        if (mode := _interpolation_mode(node)) is None:
            return helpers.resize_nearest(y, target["size"])
        if blends and attrs["coordinate_transformation_mode"] == "pytorch_half_pixel":
            for axis in _may_collapse(node):
                y = self.let(helpers.first_if_single(y, axis, new_size(axis)))
        aligns = attrs["coordinate_transformation_mode"] == "align_corners"
        return F.interpolate(
            y,
            **target,
            mode=mode,
            align_corners=aligns if blends else None,
            antialias=unless(False, blends and bool(attrs["antialias"])),
        )
