"""The rarer ops on images, where torch has a function for them."""

from __future__ import annotations

from typing import Any

from graphwright.emitters.program.context import on_floats
from graphwright.emitters.program.literals import number, per_axis, unless
from graphwright.emitters.program.tree import Expr
from graphwright.emitters.pytorch.context import F, TorchContext, in_full_precision
from graphwright.emitters.pytorch.spellings.windows import is_symmetric
from graphwright.ir import Node, Value, dims
from graphwright.ir.types import FLOAT32

_SAMPLING_MODES = {"linear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}


class Vision(TorchContext):
    @staticmethod
    def supports_LRN(node: Node) -> bool:
        """torch centres an even window differently."""
        return in_full_precision(node) and node.attrs["size"] % 2 == 1 and node.inputs[0].rank >= 3

    def emit_LRN(self, x: Value, *, size: int, **attrs: float) -> Expr:
        alpha, beta, bias = (number(attrs[key], FLOAT32) for key in ("alpha", "beta", "bias"))
        return F.local_response_norm(
            self.tensor(x), size, alpha=alpha, beta=unless(0.75, beta), k=unless(1, bias)
        )

    @staticmethod
    def supports_Col2Im(node: Node) -> bool:
        return on_floats(node) and len(node.attrs["strides"]) == 2 and is_symmetric(node.attrs)

    def emit_Col2Im(self, x: Value, image_shape: Value, block_shape: Value, **attrs: Any) -> Expr:
        return F.fold(
            self.tensor(x),
            self.integer_list(image_shape),
            self.integer_list(block_shape),
            dilation=unless(1, per_axis(attrs["dilations"])),
            padding=unless(0, per_axis(attrs["pads"][:2])),
            stride=unless(1, per_axis(attrs["strides"])),
        )

    @staticmethod
    def supports_GridSample(node: Node) -> bool:
        """torch reflects before it rounds, which sends ties the other way about an edge."""
        (x, grid), attrs = node.inputs, node.attrs
        if x.dtype != grid.dtype or not in_full_precision(node):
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
        """With aligned corners, torch puts a lone item in the middle, ONNX Runtime at the end."""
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
