"""Finding what lasts from one call to the next: resource variables, and variable tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.tflite.calls import called
from graphwright.frontends.tflite.model import Model, Operator, Subgraph, Tensor

ACCESSES = ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")


@dataclass(eq=False)
class Variable:
    """``key`` is a resource's container and name, and None for a variable tensor.

    ``tensor`` is the variable tensor, or one that the resource is read into or assigned from. It
    is one of ``subgraph``.
    """

    name: str
    key: tuple[str, str] | None
    subgraph: Subgraph
    tensor: Tensor | None = None
    has_first_value: bool = False


class Variables:
    """Which variables each operator reads and writes, itself or in its subgraphs."""

    def __init__(self, model: Model, entry: Subgraph) -> None:
        self._model = model
        self._all: dict[object, Variable] = {}
        self._used: dict[Operator, list[Variable]] = {}
        self._written: dict[Operator, list[Variable]] = {}
        self._visit(entry, {})

    def used(self, operator: Operator) -> list[Variable]:
        return self._used.get(operator, [])

    def written(self, operator: Operator) -> list[Variable]:
        """CALL_ONCE counts as writing none: it gives the first values."""
        return self._written.get(operator, [])

    def state(self, operators: Iterable[Operator]) -> list[Variable]:
        """What these operators pass on to the next call, in the order of the file."""
        written = {variable for operator in operators for variable in self.written(operator)}
        return [x for x in self._all.values() if x in written and x.has_first_value]

    def _visit(self, subgraph: Subgraph, given: Mapping[Tensor, Variable]) -> list[Variable | None]:
        """Gives the resource that each output of the subgraph stands for, if any."""
        handles = dict(given)
        # With a free batch, a FILL makes a layer's variable tensors anew in each call.
        made = {*subgraph.inputs, *(y for operator in subgraph.operators for y in operator.outputs)}
        for operator in subgraph.operators:
            operands = [handles.get(x) if x else None for x in operator.inputs]
            results: Sequence[Variable | None] = ()
            if operator.kind == "VAR_HANDLE":
                container, name = (
                    operator.options.get(x) or "" for x in ("container", "shared_name")
                )
                new = Variable(name or "variable", (container, name), subgraph)
                results = [self._all.setdefault(new.key, new)]
            elif operator.kind in ACCESSES:
                self._access(operator, operands, subgraph)
            elif subgraphs := called(self._model, operator):
                results = self._call(operator, subgraphs, operands)
            else:
                tensors = [x for x in operator.inputs if x is not None and x.is_variable]
                held = [
                    self._all.setdefault(x, Variable(_label(operator, i), None, subgraph, x, True))
                    for i, x in enumerate(tensors)
                    if x not in made
                ]
                self._note(operator, held, held if is_recurrent(operator) else [])
            handles.update((y, x) for y, x in zip(operator.outputs, results) if x is not None)
        return [handles.get(tensor) for tensor in subgraph.outputs]

    def _access(
        self, operator: Operator, operands: Sequence[Variable | None], subgraph: Subgraph
    ) -> None:
        is_read = operator.kind == "READ_VARIABLE"
        tensors = [*operator.inputs[1:], *operator.outputs]
        if len(tensors) != 1 or len(operator.outputs) != is_read or tensors[0] is None:
            raise ModelError(f"{operator.kind} {operator.name!r} has the wrong operands")
        if not operands or (variable := operands[0]) is None:
            raise UnsupportedError(f"{operator.kind} {operator.name!r} has no VAR_HANDLE before it")
        if is_read or variable.tensor is None:
            variable.subgraph, variable.tensor = subgraph, tensors[0]
        self._note(operator, [variable], [] if is_read else [variable])

    def _call(
        self, operator: Operator, subgraphs: Sequence[Subgraph], operands: list[Variable | None]
    ) -> list[Variable | None]:
        passed = operands[1:] if operator.kind == "IF" else operands
        results = [
            self._visit(inner, {x: found for x, found in zip(inner.inputs, passed) if found})
            for inner in subgraphs
        ]
        if results[-1] != (passed if operator.kind == "WHILE" else results[0]):
            if any(results[-1]) or any(results[0]) or any(passed):
                raise UnsupportedError(f"{operator.kind} {operator.name!r} picks among variables")
            raise ModelError(f"{operator.kind} {operator.name!r} does not fit its subgraphs")
        inside = [inner for subgraph in subgraphs for inner in subgraph.operators]
        used, written = (
            list(dict.fromkeys(variable for inner in inside for variable in found(inner)))
            for found in (self.used, self.written)
        )
        if operator.kind == "CALL_ONCE":
            for variable in written:
                variable.has_first_value = True
        else:
            self._note(operator, used, written)
        return results[-1]

    def _note(self, operator: Operator, used: list[Variable], written: list[Variable]) -> None:
        if self._used.setdefault(operator, used) != used:
            raise UnsupportedError(
                f"{operator.kind} {operator.name!r} is run on other variables in each of its calls"
            )
        self._written[operator] = written


def is_recurrent(operator: Operator) -> bool:
    """Whether an operator updates those of its operands that are variable tensors."""
    return not operator.is_custom and operator.kind.endswith(("LSTM", "RNN", "SVDF"))


def _label(operator: Operator, place: int) -> str:
    """A variable tensor's own name tells only how the converter made its zeros."""
    layer = operator.kind.rpartition("_")[2].lower()
    return f"{layer}_{'hc'[place % 2]}" if layer == "lstm" else f"{layer}_state"
