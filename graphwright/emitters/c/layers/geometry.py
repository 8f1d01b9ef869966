"""The structs of ``window.c``, which always speak of three spatial axes."""

from __future__ import annotations

from collections.abc import Sequence

from graphwright.emitters.c.layers.arguments import braces
from graphwright.emitters.c.layers.ops import window_size
from graphwright.emitters.c.layers.select import MAX_SPATIAL_AXES
from graphwright.emitters.c.writer import Writer
from graphwright.ir.dims import Dim
from graphwright.ir.graph import Node
from graphwright.ir.ops.windows import window_pads


def _axes(c: Writer, node: Node, sizes: Sequence[Dim], filler: int) -> str:
    """Kernels are quickest along the last axis, so those where nothing happens are left out."""
    kernel = window_size(node, node.attrs["window"])
    shapes = node.inputs[0].shape, node.output.shape
    axes = zip(sizes, kernel, *(shape[1:-1] for shape in shapes), *_pads(node), strict=True)
    kept = [size for size, *facts in axes if facts != [1, 1, 1, 0, 0]]
    return braces(c, [*[filler] * (MAX_SPATIAL_AXES - len(kept)), *kept])


def _pads(node: Node) -> tuple[list[Dim], list[Dim]]:
    sizes, attrs = node.inputs[0].shape[1:-1], node.attrs["window"]
    pads = window_pads(sizes, window_size(node, attrs), {"auto_pad": "NOTSET"} | attrs)
    return pads[: len(sizes)], pads[len(sizes) :]


def window(c: Writer, node: Node) -> str:
    attrs = node.attrs["window"]
    parts = window_size(node, attrs), attrs["strides"], attrs["dilations"]
    return f"{{{', '.join(_axes(c, node, sizes, 1) for sizes in parts)}}}"


def extent(c: Writer, node: Node) -> str:
    x, y = node.inputs[0].shape, node.output.shape
    sizes = (_axes(c, node, shape[1:-1], 1) for shape in (x, y))
    parts = c.dim(x[0]), *sizes, _axes(c, node, _pads(node)[0], 0)
    return f"{{{', '.join(parts)}}}"


def end_pads(c: Writer, node: Node) -> str:
    return _axes(c, node, _pads(node)[1], 0)


def filter_address(c: Writer, node: Node) -> str:
    """A gw_filter made from the weight's shape alone, so that it is fixed if the weight is."""
    groups, (first, second, *_) = node.attrs["window"]["group"], node.inputs[1].shape
    transposed = node.kind == "c.ConvTranspose"
    channels = (first, second * groups) if transposed else (second * groups, first)
    return f"&(gw_filter){{{', '.join(map(c.dim, channels))}, {groups}, {window(c, node)}}}"
