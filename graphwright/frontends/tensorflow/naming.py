"""Module scopes and the names of weights, from the names of TensorFlow's nodes."""

from __future__ import annotations

from graphwright.ir import Origin, Scope

_MAX_LEVELS = 64


def origin_of(name: str) -> Origin:
    folders = [part for part in name.split("/")[:-1] if part][:_MAX_LEVELS]
    return Origin(name, tuple(Scope(part.replace(".", "_")) for part in folders))
