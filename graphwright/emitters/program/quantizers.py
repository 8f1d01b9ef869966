"""Making a layer of each quantiser whose scale would otherwise be an argument of its class."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphwright.emitters.program import tree as t
from graphwright.emitters.program import unify
from graphwright.emitters.structure.sections import MOST_MEMBERS
from graphwright.ir import Role, constant
from graphwright.ir.types import FLOAT32


def store_scales(modules: Sequence[t.Class]) -> bool:
    """Rewrite ``modules``, which differ only in numbers, and say whether any line changed."""
    first = modules[0]
    if t.helpers.quantize in first.globals:
        return False  # The codes that it returns need the same scales as numbers.
    places: dict[tuple[tuple[t.Expr, ...], ...], list[tuple[t.Statement, ...]]] = {}
    for twins in zip(*(t.walk(module.body) for module in modules)):
        settings = tuple(_settings(statement.value) for statement in twins)
        if all(settings) and len(set(settings)) > 1:
            places.setdefault(settings, []).append(twins)
    if len(first.setup) + len(places) > MOST_MEMBERS:
        return False
    for settings, users in places.items():
        for module, own, statements in zip(modules, settings, zip(*users)):
            member = _add_quantizer(module, *own)
            for statement in statements:
                statement.value = member(statement.value.children[1])
    return bool(places)


def _settings(call: t.Expr) -> tuple[t.Expr, ...]:
    """What follows the tensor in a call of ``fake_quantize`` with one scale and zero point."""
    match call:
        case t.Call(t.Global("helpers", "fake_quantize"), (_, t.Literal(), t.Literal(), *_)):
            return call.arguments[1:]
    return ()


def _add_quantizer(module: t.Class, *settings: t.Expr) -> t.Member:
    numbers = (np.asarray(x.value, FLOAT32) for x in settings if isinstance(x, t.Literal))
    buffers = {slot: constant(x, Role.BUFFER) for slot, x in zip(("scale", "zero_point"), numbers)}
    return unify.add_layer(module, "quantizer", t.helpers.Quantizer(*settings[2:]), buffers)
