"""Naming and ordering the numbers of channels that the class of a mined block takes."""

from __future__ import annotations

from graphwright.emitters.names import Namespace
from graphwright.emitters.program import tree as t

_ORDER = ("in_channels", "width", "out_channels")


def name_widths(module: t.Class, calls: list[list[t.Expr]], inner: str) -> list[list[t.Expr]]:
    """Keep ``out_channels`` for what the last layer gives, and call those before it ``inner``.

    ``calls`` has the arguments of each instance, which are returned in their new order.
    """
    widths = [x for x in module.arguments if x.name.startswith("out_channels")]
    layers = (x for s in module.setup for x in s.value.walk() if isinstance(x, t.Call))
    given = [x for layer in layers if (x := _out_channels(layer))]
    stored = [statement.value for statement in module.setup]
    if not given or any(x in stored or x.name in module.defaults for x in widths):
        return calls
    names = Namespace(x.name for x in module.arguments if x not in widths)
    for width in widths:
        width.name = names.claim("out_channels" if width is given[-1] else inner)

    def rank(index: int) -> int:
        name = module.arguments[index].name.rstrip("_0123456789")
        return _ORDER.index(name) if name in _ORDER else len(_ORDER)

    order = sorted(range(len(module.arguments)), key=rank)
    module.arguments = [module.arguments[index] for index in order]
    module.annotations = [module.annotations[index] for index in order]
    return [[call[index] for index in order] for call in calls]


def _out_channels(call: t.Call) -> t.Expr | None:
    if isinstance(call.function, t.ClassName):
        names = [x.name for x in call.function.module.arguments]
        return call.arguments[names.index("out_channels")] if "out_channels" in names else None
    is_convolution = isinstance(call.function, t.Global) and "Conv" in call.function.name
    return call.arguments[1] if is_convolution and len(call.arguments) > 1 else None
