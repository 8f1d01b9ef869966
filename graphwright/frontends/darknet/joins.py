"""The layers that read earlier ones by their indices."""

from __future__ import annotations

from collections.abc import Sequence

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.darknet.call import Call
from graphwright.frontends.darknet.layers import divided
from graphwright.ir import Dim, Value, op
from graphwright.ir.guards import same_sizes


def route(call: Call) -> Value:
    parts, groups = call.sources("layers"), call.section.integer("groups", 1)
    group = call.section.integer("group_id", 0, 0, groups - 1)
    if groups > 1:
        sizes = [divided(x.shape[1], groups, "a layer's channels", "groups") for x in parts]
        parts = [op.Slice(x, [group * n], [(group + 1) * n], [1]) for x, n in zip(parts, sizes)]
    return parts[0] if len(parts) == 1 else op.Concat(*parts, axis=1)


def shortcut(call: Call) -> Value:
    section, y = call.section, call.image
    section.refuse("weights_type", unless="none")
    alpha, beta = section.number("alpha", 1.0), section.number("beta", 1.0)
    others = call.sources("from")
    if alpha != 1:
        sizes = {tuple(map(call.as_declared, x.shape[1:])) for x in (y, *others)}
        if len(sizes) > 1:
            raise UnsupportedError("alpha is supported only between layers of one shape")
        y = y * alpha
    for other in others:
        other = _with_channels(_resampled(call, other, y.shape[2:]), call.as_declared(y.shape[1]))
        y = y + (other if beta == 1 else other * beta)
    return call.activated(y)


def _with_channels(x: Value, count: int) -> Value:
    """Only the channels that both sides have are added."""
    if (own := x.shape[1]) == count:
        return x
    assert isinstance(own, int)
    if own > count:
        return op.Slice(x, [0], [count], [1])
    return op.Pad(x, [0, 0, 0, 0, 0, count - own, 0, 0])


def _resampled(call: Call, x: Value, sizes: Sequence[Dim]) -> Value:
    """Every nth pixel of a larger image, or a smaller one spread out among zeros."""
    batch, channels, *own = x.shape
    if own == list(sizes):
        return x
    pairs = [(max(call.as_declared(a), 1), max(call.as_declared(b), 1)) for a, b in zip(own, sizes)]
    ratios = {(a // b, b // a) for a, b in pairs}
    if len(ratios) > 1:
        raise ModelError(f"it adds an image of {own} to one of {list(sizes)}, in other proportions")
    ((step, spread),) = ratios
    height, width = sizes
    is_fixed = all(isinstance(size, int) for size in (*own, *sizes))
    if is_fixed and step:
        return op.Slice(x, [0, 0], [height * step, width * step], [2, 3], [step, step])
    if step > 1:  # Darknet's step depends on the sizes, so free ones must keep the cfg's ratio.
        x = op.Reshape(x, [batch, channels, height, step, width, step])
        x = op.Slice(x, [0, 0], [1, 1], [3, 5])
    elif spread > 1:
        x = op.Pad(op.Unsqueeze(x, [3, 5]), [0, 0, spread - 1, spread - 1], None, [3, 5])
        x = op.Reshape(x, [batch, channels, own[0] * spread, own[1] * spread])
    if is_fixed:
        return op.Pad(x, [0, 0, height - x.shape[2], width - x.shape[3]], None, [2, 3])
    return op.Reshape(x, [batch, channels, height, width])


def scale_channels(call: Call) -> Value:
    x = _only_source(call)
    batch, channels, height, width = x.shape
    is_spatial = call.section.flag("scale_wh")
    return _gated(call, x, (batch, 1, height, width) if is_spatial else (batch, channels, 1, 1))


def sam(call: Call) -> Value:
    x = _only_source(call)
    return _gated(call, x, x.shape)


def _only_source(call: Call) -> Value:
    if len(sources := call.sources("from")) != 1:
        raise ModelError("from must hold one layer")
    return sources[0]


def _gated(call: Call, x: Value, shape: Sequence[Dim]) -> Value:
    """``x`` times the layer's input, which must have ``shape``."""
    gate = call.image
    same_sizes(gate.shape, shape, "its input")
    return call.activated(x * (gate if gate.shape == shape else op.Reshape(gate, list(shape))))
