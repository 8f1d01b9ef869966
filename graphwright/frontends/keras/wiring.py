"""Which tensors go into which calls: one form for Sequential models and both kinds of node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from graphwright.errors import ModelError
from graphwright.frontends.keras.specs import CHAINS, Layer, members, name_of


@dataclass(frozen=True)
class Ref:
    """An output of a call of a layer. An ``index`` of None stands for all of its outputs."""

    layer: str
    call: int = 0
    index: int | None = 0

    @property
    def step(self) -> tuple[str, int]:
        return self.layer, self.call


@dataclass(frozen=True)
class Step:
    """A call, whose arguments hold a ``Ref`` for each tensor."""

    layer: Layer
    args: list[Any]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class Wiring:
    """``inputs`` and ``outputs`` are in Keras's flat order, each with the name that users know."""

    inputs: list[tuple[str, Ref]]
    outputs: list[tuple[str, Ref]]
    steps: dict[tuple[str, int], Step]

    def needed(self, outputs: Sequence[Ref]) -> list[tuple[str, int]]:
        """The steps that ``outputs`` depend on, in the file's order if they can run in it."""
        sources: dict[tuple[str, int], list[tuple[str, int]]] = {}
        given, pending = {ref.step for _, ref in self.inputs}, [ref.step for ref in outputs]
        while pending:
            if (key := pending.pop()) not in sources and key not in given:
                if key not in self.steps:
                    raise ModelError(f"the model reads {key[0]!r}, which no layer computes")
                refs = find([self.steps[key].args, self.steps[key].kwargs], Ref)
                sources[key] = [ref.step for ref in refs if ref.step not in given]
                pending += sources[key]
        listed = [key for key in self.steps if key in sources]
        place = {key: index for index, key in enumerate(listed)}
        if all(place[source] < place[key] for key in listed for source in sources[key]):
            return listed
        try:
            return list(TopologicalSorter({key: sources[key] for key in listed}).static_order())
        except CycleError as error:
            name, _ = error.args[1][0]
            raise ModelError(f"the model has a cycle: {name!r} depends on itself") from None

    def by_depth(self) -> list[tuple[str, int]]:
        """The steps as Keras 3 runs them: first those farthest from the outputs."""
        parents = {
            key: [ref.step for ref in find([step.args, step.kwargs], Ref) if ref.step in self.steps]
            for key, step in self.steps.items()
        }
        finished: dict[tuple[str, int], None] = {}
        entered = set()
        stack = [(ref.step, False) for _, ref in reversed(self.outputs) if ref.step in self.steps]
        while stack:
            key, is_entered = stack.pop()
            if is_entered:
                finished[key] = None
            elif key not in entered:
                entered.add(key)
                stack += [(key, True), *((parent, False) for parent in reversed(parents[key]))]
        depths: dict[tuple[str, int], int] = {}
        for key in reversed(finished):
            depth = depths.setdefault(key, 0)
            for parent in parents[key]:
                depths[parent] = max(depth + 1, depths.get(parent, 0))
        return sorted(depths, key=lambda key: -depths[key])


def find(nest: Any, kind: type) -> list[Any]:
    """The items of a class in nested lists and dicts, in the order in which Keras flattens them."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, list | tuple):
        return [found for item in nest for found in find(item, kind)]
    return [nest] if isinstance(nest, kind) else []


def substitute(nest: Any, change: Callable[[Any], Any]) -> Any:
    """``nest`` with ``change`` applied from the outside in, until it gives something new."""
    if (changed := change(nest)) is not nest:
        return changed
    if isinstance(nest, dict):
        return {key: substitute(item, change) for key, item in nest.items()}
    return [substitute(item, change) for item in nest] if isinstance(nest, list) else nest


def wire(model: Layer, version: int) -> Wiring:
    return _chain(model) if model.kind in CHAINS else _network(model, version)


def _chain(model: Layer) -> Wiring:
    layers = [layer for layer in model.children if layer.kind != "InputLayer"]
    first = model.children[0]
    name = first.name if first.kind == "InputLayer" else f"{first.name}_input"
    start = last = Ref(name, -1, None)
    steps = {}
    for index, layer in enumerate(layers):
        steps[layer.name, index] = Step(layer, [last], {})
        last = Ref(layer.name, index, None)
    return Wiring([(name, start)], [(last.layer, last)], steps)


def _network(model: Layer, version: int) -> Wiring:
    steps = {}
    for spec, layer in zip(members(model), model.children):
        for index, node in enumerate(spec["inbound_nodes"]):
            if (name_of(spec), index) in steps:
                raise ModelError(f"the layer {name_of(spec)!r} is defined twice")
            steps[name_of(spec), index] = Step(layer, *_arguments(node))
    inputs, outputs = (_ports(model.config[key]) for key in ("input_layers", "output_layers"))

    # A nested model may count its own definition as its first call. Keras 3 does so only among the
    # outputs. As every call is used, the highest number in use shows whether it has.
    calls = {name: index for (name, index), step in steps.items() if step.layer.is_model}
    inner = find([[step.args, step.kwargs] for step in steps.values()], Ref)
    outer = [ref for _, ref in outputs]
    shifted = {ref.layer for ref in inner + outer if ref.call > calls.get(ref.layer, ref.call)}
    if version == 3:
        functional = {name for name in calls if steps[name, 0].layer.kind not in CHAINS}
        shifted = functional - {ref.layer for ref in outer if ref.call == 0}

    def shift(item: Any) -> Any:
        is_shifted = isinstance(item, Ref) and item.layer in shifted
        return replace(item, call=item.call - 1) if is_shifted else item

    if version == 2:
        for key, step in steps.items():
            steps[key] = Step(step.layer, *substitute([step.args, step.kwargs], shift))
    return Wiring(inputs, [(name, shift(ref)) for name, ref in outputs], steps)


def _ports(listed: Any) -> list[tuple[str, Ref]]:
    nest = substitute(listed, _tensor)
    if isinstance(nest, dict) and all(isinstance(item, Ref) for item in nest.values()):
        return sorted(nest.items())
    return [(ref.layer, ref) for ref in find(nest, Ref)]


def _is_entry(item: Any) -> bool:
    """Whether this is Keras 2's ``[layer, call, output]``, perhaps with keyword arguments."""
    is_long_enough = isinstance(item, list) and len(item) in (3, 4)
    return is_long_enough and isinstance(item[0], str) and isinstance(item[1], int)


def _tensor(item: Any) -> Any:
    if isinstance(item, dict) and item.get("class_name") == "__keras_tensor__":
        return Ref(*item["config"]["keras_history"])
    if _is_entry(item):
        return item[2] if item[0] == "_CONSTANT_VALUE" else Ref(*item[:3])
    return item


def _arguments(node: Any) -> tuple[list[Any], dict[str, Any]]:
    if isinstance(node, dict) and node.keys() == {"args", "kwargs"}:
        return substitute(node["args"], _tensor), substitute(node["kwargs"], _tensor)
    kwargs: dict[str, Any] = {}

    def take(item: Any) -> Any:
        if _is_entry(item) and len(item) == 4:
            kwargs.update(substitute(item[3] or {}, _tensor))
        return _tensor(item)

    first = substitute(node, take)
    is_single = isinstance(first, list) and len(first) == 1 and isinstance(first[0], Ref)
    return [first[0] if is_single else first], kwargs
