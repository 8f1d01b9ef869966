"""The layers between ``--input`` and ``--output``. A network is cut before it is imported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from graphwright.errors import InputError
from graphwright.frontends.caffe.network import Layer, Network, Top
from graphwright.ir.names import unknown_name, unused_name


@dataclass
class Part:
    inputs: dict[str, Top]
    layers: list[Layer]
    outputs: dict[str, Top]


def network_inputs(network: Network) -> dict[str, Top]:
    return {top.name: top for layer in network.layers if layer.is_input for top in layer.results}


def find(network: Network, names: Sequence[str], first: Mapping[str, Top]) -> dict[str, Top]:
    """What the names stand for: one of ``first``, a blob, a layer's results, or ``LAYER:N``."""
    layers = {layer.name: layer for layer in reversed(network.layers) if layer.tops}
    numbered = {f"{name}:{top.position}": top for name, x in layers.items() for top in x.results}
    found: dict[str, Top] = {}
    for name in names:
        if top := first.get(name) or network.blobs.get(name) or numbered.get(name):
            found[name] = top
        elif name not in layers:
            raise unknown_name(name, [*network.blobs, *layers])
        elif len(results := layers[name].results) == 1:
            found[name] = results[0]
        else:
            found |= {f"{name}:{top.position}": top for top in results}
    return found


def between(network: Network, starts: Mapping[str, Top], ends: Mapping[str, Top]) -> Part:
    """The part that computes ``ends`` from ``starts``, and from the inputs that it still needs."""
    given = set(starts.values())
    if len(given) != len(starts):
        raise InputError("two names for --input are one value: give only one of them")
    needed, layers = set(ends.values()), []
    for layer in reversed(network.layers):
        if not layer.is_input and any(x in needed and x not in given for x in layer.results):
            layers.append(layer)
            needed.update(layer.bottoms)
    own = {name: top for name, top in network_inputs(network).items() if top not in given}
    inputs = {name: top for name, top in (dict(starts) | own).items() if top in needed}
    taken = set(inputs)
    return Part(inputs, layers[::-1], {unused_name(name, taken): x for name, x in ends.items()})
