"""Choosing what of a file is read: a signature, and the operators between the ends of a cut."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from graphwright.errors import InputError, ModelError
from graphwright.frontends.common.cutting import refuse_unread
from graphwright.frontends.tflite.model import Model, Operator, Signature, Subgraph, Tensor
from graphwright.frontends.tflite.variables import Variable, Variables

_USUAL_SIGNATURE = "serving_default"


@dataclass(frozen=True)
class Part:
    """Some operators of one subgraph, with named ports. ``state`` is what they update."""

    subgraph: Subgraph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    operators: list[Operator]
    state: list[Variable]


def entry_point(model: Model, key: str | None) -> Signature:
    """The signature ``key``, with all of its subgraph's ports in that subgraph's order."""
    signatures = model.signatures
    if key is None and len(signatures) > 1 and _USUAL_SIGNATURE not in signatures:
        listed = ", ".join(map(repr, signatures))
        raise InputError(f"{model.title} has the signatures {listed}. Pick one with --signature")
    if key is not None and key not in signatures:
        listed = ", ".join(map(repr, signatures)) or "none"
        raise InputError(f"{model.title} has no signature {key!r}. It has {listed}")
    usual = signatures.get(_USUAL_SIGNATURE if key is None else key)
    chosen = usual or next(iter(signatures.values()), Signature(model.subgraphs[0], {}, {}))
    subgraph, taken = chosen.subgraph, set[str]()
    if len(set(subgraph.inputs)) != len(subgraph.inputs):
        raise ModelError(f"{model.title} lists one tensor as two of its inputs")
    inputs = _named(subgraph.inputs, chosen.inputs, "input", taken)
    return Signature(subgraph, inputs, _named(subgraph.outputs, chosen.outputs, "output", taken))


def _named(
    tensors: Sequence[Tensor], keys: dict[str, Tensor], side: str, taken: set[str]
) -> dict[str, Tensor]:
    names: dict[Tensor, list[str]] = {}
    for key, tensor in reversed(keys.items()):
        names.setdefault(tensor, []).append(key)
    ports = {}
    for place, tensor in enumerate(tensors):
        name = names[tensor].pop() if names.get(tensor) else tensor.name
        ports[numbered(name or f"{side}_{place}", taken)] = tensor
    return ports


def numbered(name: str, taken: set[str]) -> str:
    """``name``, with a number after it if it is taken. It is added to ``taken``."""
    unique, number = name, 0
    while unique in taken:
        number = number + 1 if number < 100 else max(number + 1, len(taken))
        unique = f"{name}_{number}"
    taken.add(unique)
    return unique


def tensors_by_name(entry: Signature) -> dict[str, Tensor]:
    """All that a cut can name. A tensor of fused operators has their names, joined by ``;``."""
    tensors = [tensor for tensor in reversed(entry.subgraph.tensors) if tensor.dtype is not None]
    found = {tensor.name.partition(";")[0]: tensor for tensor in tensors}
    return found | {tensor.name: tensor for tensor in tensors} | entry.inputs | entry.outputs


def select(
    entry: Signature, variables: Variables, starts: Sequence[str] = (), ends: Sequence[str] = ()
) -> Part:
    """The part between these tensors, which keeps the state that it reads."""
    tensors = tensors_by_name(entry)
    inputs = {name: tensors[name] for name in starts}
    outputs = {name: tensors[name] for name in ends} or entry.outputs
    if len(set(inputs.values())) != len(inputs):
        raise InputError(f"two of {', '.join(map(repr, inputs))} are one value: give --input one")
    operators, read = entry.subgraph.operators, set(entry.inputs.values())
    if starts or ends:
        operators, read = needed(operators, variables, set(inputs.values()), outputs.values())
        refuse_unread(starts, [name for name, tensor in inputs.items() if tensor in read])
    old = read - set(inputs.values())
    inputs |= {name: tensor for name, tensor in entry.inputs.items() if tensor in old}
    return Part(entry.subgraph, inputs, outputs, operators, variables.state(operators))


def needed(
    operators: Sequence[Operator],
    variables: Variables,
    given: Collection[Tensor],
    wanted: Iterable[Tensor | Variable],
) -> tuple[list[Operator], set[Tensor]]:
    """The operators that ``wanted`` depend on, in this call or a later one, and what they read."""
    makers: dict[Tensor | Variable, list[Operator]] = {}
    for operator in operators:
        results: list[Tensor | Variable] = [*operator.outputs, *variables.written(operator)]
        for made in results:
            makers.setdefault(made, []).append(operator)
    kept = {operator for operator in operators if operator.kind == "CALL_ONCE"}
    seen: set[Tensor | Variable] = set()
    pending: list[Tensor | Variable] = list(wanted)
    while pending:
        if (item := pending.pop()) not in seen:
            seen.add(item)
            for operator in () if item in given else makers.get(item, ()):
                kept.add(operator)
                pending += [*filter(None, operator.inputs), *variables.used(operator)]
    read = {item for item in seen if isinstance(item, Tensor)}
    return [operator for operator in operators if operator in kept], read
