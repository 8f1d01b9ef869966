"""Resizing and sampling, wherever torch's functions give the same numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.emitters.pytorch.context import Context
from graphwright.emitters.pytorch.literals import number, per_axis, unless
from graphwright.emitters.pytorch.spellings.shared import on_floats
from graphwright.emitters.pytorch.tree import Expr, F
from graphwright.ir import Dim, Node, Value, dims, op
from graphwright.ir.ops.resampling import Axis
from graphwright.ir.ops.resizing import known_scales, scaled_size
from graphwright.ir.types import FLOAT32, FLOAT64

_LINEAR_MODES = {3: "linear", 4: "bilinear", 5: "trilinear"}
_SAMPLING_MODES = {"linear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}
_PROBED_SIZE = 1 << 14
"""The size on which roundings are compared, for an axis that grows by a whole factor."""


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


def _rounds_alike(old: Dim, new: Dim, factor: Any, shift: float, attrs: dict[str, Any]) -> bool:
    """Whether torch picks the same items. It multiplies by the inverse scale, where ONNX divides."""
    if factor == 1:
        return True
    if not (isinstance(old, int) and isinstance(new, int)):
        if factor is None or not (factor.is_integer() and factor <= 64):
            return False
        old, new = _PROBED_SIZE, _PROBED_SIZE * int(factor)
    axis = Axis(0, np.float32(old), new, factor)
    places = axis.coordinates(attrs["coordinate_transformation_mode"])
    picked = (np.arange(new, dtype=FLOAT32) + shift) * (np.float32(old) / np.float32(new))
    return np.array_equal(axis.nearest(places, attrs["nearest_mode"]), axis.indices(picked))


def _nearest_mode(node: Node) -> str | None:
    old, new = node.inputs[0].shape[2:], node.output.shape[2:]
    transform = node.attrs["coordinate_transformation_mode"]
    if transform == "align_corners" and not all(isinstance(size, int) for size in old):
        return None
    for mode, shift in (("nearest", 0.0), ("nearest-exact", 0.5)):
        if all(_rounds_alike(*axis, shift, node.attrs) for axis in zip(old, new, _factors(node))):
            return mode
    return None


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
    if transform == "pytorch_half_pixel" and not _may_collapse(node):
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


class Resizing(Context):
    @staticmethod
    def supports_Resize(node: Node) -> bool:
        return _interpolation_mode(node) is not None

    @staticmethod
    def lower_Resize(node: Node) -> Value | None:
        """pytorch_half_pixel is half_pixel, except that an axis of one new item takes the first."""
        (x, _, _, sizes), attrs = node.inputs, node.attrs
        if attrs["coordinate_transformation_mode"] != "pytorch_half_pixel" or attrs["antialias"]:
            return None
        if attrs["mode"] == "nearest" or not (sizes and sizes.dims and _is_image_resize(node)):
            return None
        if axes := _may_collapse(node):
            ends = [x.shape[axis] * (node.output.shape[axis] - 1) + 1 for axis in axes]
            x = op.Slice(x, [0] * len(axes), ends, axes)
        plain = attrs | {"coordinate_transformation_mode": "half_pixel"}
        return op.Resize(x, None, None, sizes, **plain)

    def emit_Resize(
        self, x: Value, _: None, scales: Value | None, sizes: Value | None, **attrs: Any
    ) -> Expr:
        mode, factors = _interpolation_mode(self.node), _factors(self.node)
        blends, extent = attrs["mode"] != "nearest", self.node.output.shape[2:]
        if sizes is not None:
            named = [axis % x.rank for axis in attrs["axes"] or range(x.rank)]
            given = dict(zip(named, self.integers(sizes)))
            spatial = range(2, x.rank)
            target = {"size": tuple(given.get(axis) or self.size(x, axis) for axis in spatial)}
        elif blends or all(factor.is_integer() for factor in factors):
            plain = [int(factor) if factor.is_integer() else number(factor) for factor in factors]
            target = {"scale_factor": per_axis(plain)}
        else:
            whole = (self.size(x, axis) * int(factor) for axis, factor in enumerate(factors, 2))
            target = {"size": tuple(n if isinstance(n, int) else w for n, w in zip(extent, whole))}
        aligns = attrs["coordinate_transformation_mode"] == "align_corners"
        return F.interpolate(
            self.tensor(x),
            **target,
            mode=mode,
            align_corners=aligns if blends else None,
            antialias=unless(False, blends and bool(attrs["antialias"])),
        )

    @staticmethod
    def supports_GridSample(node: Node) -> bool:
        """torch reflects before it rounds, which sends ties the other way about an edge."""
        (x, grid), attrs = node.inputs, node.attrs
        if x.dtype != grid.dtype or x.dtype not in (FLOAT32, FLOAT64):
            return False
        if (attrs["mode"], attrs["padding_mode"]) == ("nearest", "reflection"):
            return x.rank in (4, 5) and bool(attrs["align_corners"])
        return x.rank == 4 or (x.rank == 5 and attrs["mode"] != "cubic")

    def emit_GridSample(
        self, x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: bool
    ) -> Expr:
        return F.grid_sample(
            self.tensor(x),
            self.tensor(grid),
            mode=unless("bilinear", _SAMPLING_MODES[mode]),
            padding_mode=unless("zeros", padding_mode),
            align_corners=bool(align_corners),
        )

    @staticmethod
    def supports_AffineGrid(node: Node) -> bool:
        """With aligned corners, torch puts a lone item in the middle and ONNX at the start."""
        spatial = node.output.shape[1:-1]
        has_corners = all(dims.at_least(size, 2) for size in spatial)
        return len(spatial) <= 3 and (has_corners or not node.attrs["align_corners"])

    def emit_AffineGrid(self, theta: Value, size: Value, *, align_corners: bool) -> Expr:
        sizes = self.integer_list(size)
        return F.affine_grid(self.tensor(theta), sizes, align_corners=bool(align_corners))

    @staticmethod
    def supports_DepthToSpace(node: Node) -> bool:
        return bool(node.attrs["mode"] == "CRD")

    supports_SpaceToDepth = supports_DepthToSpace

    def emit_DepthToSpace(self, x: Value, *, blocksize: int, **_: Any) -> Expr:
        return F.pixel_shuffle(self.tensor(x), blocksize)

    def emit_SpaceToDepth(self, x: Value, *, blocksize: int, **_: Any) -> Expr:
        return F.pixel_unshuffle(self.tensor(x), blocksize)
