"""The sizes that a cache has in the calls of a stream."""

from __future__ import annotations

from collections.abc import Mapping

from graphwright.ir import Dim, Graph, dims


def cache_sizes(graph: Graph) -> dict[str, Dim]:
    """The symbols that are 0 in the first call, each with what it is in the next."""
    pairs = {pair.input: pair for pair in graph.state}
    outputs = dict(zip(graph.output_names, graph.outputs))
    shaped = [x for x in graph.inputs if x.has_rank]
    given = {
        name for x in shaped if x.name not in pairs for n in x.shape for name in dims.symbols(n)
    }
    found = {}
    for value in shaped:
        pair = pairs.get(value.name)
        if pair is not None and pair.first is None:
            result = outputs[pair.output]
            for old, new in zip(value.shape, result.shape if result.has_rank else value.shape):
                found |= dict.fromkeys(dims.symbols(old) - given, new)
    return found


def next_sizes(caches: Mapping[str, Dim], sizes: Mapping[str, int]) -> dict[str, int]:
    """What the call after one at ``sizes`` fixes, if it adds one item to each cache that grows."""
    fixed: dict[str, int] = {}
    for name, new in caches.items():
        if isinstance(size := dims.substitute(new, sizes), int):
            others, grows = dims.symbols(new) - caches.keys(), name in dims.symbols(new)
            fixed |= {name: size, **{other: 1 if grows else sizes[other] for other in others}}
    return fixed
