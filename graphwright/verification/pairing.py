"""Pairing the inputs and outputs of two models, and refusing those that cannot be compared."""

from __future__ import annotations

from graphwright.errors import InputError
from graphwright.ir import Type
from graphwright.ir.ports import pair_names
from graphwright.ir.types import is_float, is_integer, tensor_of
from graphwright.text import one_line
from graphwright.verification.sides import Side


def pair(reference: Side, candidate: Side) -> list[str]:
    """Make ``candidate`` take and give what ``reference`` does. Says what paired by position."""
    first, second = reference.ports, candidate.ports
    if len(first.inputs) != len(second.inputs):
        raise _refusal("take different numbers of inputs", reference, candidate)
    if len(first.outputs) != len(second.outputs):
        problem = "give different numbers of outputs. Choose those to compare with --output"
        raise _refusal(problem, reference, candidate)

    own_names = candidate.input_names
    partners = [first.inputs[index] for index in pair_names(own_names, reference.input_names)]
    for partner, value in zip(partners, second.inputs):
        if not _can_share(partner.type, value.type):
            problem = f"cannot take the same input {partner.name!r}"
            raise _refusal(problem, reference, candidate)
    candidate.input_names = [value.name for value in partners]
    candidate.order = pair_names(first.output_names, second.output_names)

    notes = []
    for kind, pairs in (
        ("inputs", zip(candidate.input_names, own_names)),
        ("outputs", zip(first.output_names, (second.output_names[i] for i in candidate.order))),
    ):
        if renamed := [f"{a!r} with {b!r}" for a, b in pairs if a != b]:
            notes.append(f"{kind} were paired by position: {', '.join(renamed)}")
    return notes


def _can_share(first: Type, second: Type) -> bool:
    """Whether one array can feed both, if it is cast between widths."""
    a, b = tensor_of(first), tensor_of(second)
    is_castable = any(kind(a.dtype) and kind(b.dtype) for kind in (is_float, is_integer))
    if type(first) is not type(second) or not (is_castable or a.dtype == b.dtype):
        return False
    if a.shape is None or b.shape is None:
        return True
    return len(a.shape) == len(b.shape) and not any(
        isinstance(m, int) and isinstance(n, int) and m != n for m, n in zip(a.shape, b.shape)
    )


def _refusal(problem: str, *sides: Side) -> InputError:
    lines = [f"{sides[0].label} and {sides[1].label} {problem}"]
    for side in sides:
        ports = side.ports
        inputs = ", ".join(f"{value.name!r} {value.type}" for value in ports.inputs)
        outputs = ", ".join(map(repr, ports.output_names))
        lines.append(f"{side.label} takes {inputs or 'nothing'} and gives {outputs}")
    return InputError("\n  ".join(map(one_line, lines)))
