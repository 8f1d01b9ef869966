"""The walk that converts operators, entering subgraphs and following what variables hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from graphwright.errors import GraphwrightError, ModelError, UnsupportedError
from graphwright.frontends.tflite import quantization
from graphwright.frontends.tflite.calls import CALLS, called
from graphwright.frontends.tflite.loops import While
from graphwright.frontends.tflite.model import Model, Operator, Subgraph, Tensor
from graphwright.frontends.tflite.operators.registry import convert
from graphwright.frontends.tflite.part import needed
from graphwright.frontends.tflite.variables import ACCESSES, Variable, Variables, is_recurrent
from graphwright.ir import Dim, Origin, Role, UnknownRank, Value, constant, guards, op
from graphwright.ir.builder import as_value, credited_to
from graphwright.ir.ops.control import branch, loop
from graphwright.ir.ops.positions import as_scalar, zeros
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import BOOL, FLOAT32, HALVES, is_float

Operands = list[Value | None]
"""None stands for an absent operand, and for a variable's handle."""


class Importer:
    """Appends nodes to the graph that is being built. ``held`` has each variable's value so far."""

    def __init__(self, model: Model, variables: Variables, held: Mapping[Variable, Value]) -> None:
        self.model, self.held, self._variables = model, dict(held), variables
        self._constants: dict[Tensor, Value] = {}
        self._widened: dict[Value, Value] = {}

    def run(
        self,
        operators: Sequence[Operator],
        given: Mapping[Tensor, Value | None],
        wanted: Sequence[Tensor],
    ) -> Operands:
        values = dict(given)
        for operator in operators:
            with _blaming(operator), credited_to(Origin(operator.name)):
                results = self._convert(operator, self._operands(operator, values))
            count = len(operator.outputs)
            values.update(zip(_updated(operator), results[count:]))
            for tensor, value in zip(operator.outputs, results):
                if value is not None and not value.name:
                    value.name = tensor.name
                if tensor not in given:  # A cut may start at one of several results.
                    values[tensor] = value
        return [self._value(tensor, values) for tensor in wanted]

    def _operands(self, operator: Operator, values: Mapping[Tensor, Value | None]) -> Operands:
        used = self._variables.used(operator)
        held = {x.tensor: self.held[x] for x in used if x.key is None}
        return [(held.get(x) or self._value(x, values)) if x else None for x in operator.inputs]

    def _value(self, tensor: Tensor, values: Mapping[Tensor, Value | None]) -> Value | None:
        if tensor in values:
            return values[tensor]
        if tensor not in self._constants:
            data = tensor.data
            if tensor.dtype is None:
                raise UnsupportedError(f"the type of {tensor.name!r:.200} is not supported")
            if data is None and 0 in tensor.shape:
                data = np.zeros(tensor.shape, tensor.dtype)
            if data is None:
                raise ModelError(f"nothing gives the tensor {tensor.name!r:.200} a value")
            self._constants[tensor] = constant(data, Role.BUFFER, tensor.name)
        return self._constants[tensor]

    def _convert(self, operator: Operator, operands: Operands) -> Sequence[Value | None]:
        if operator.kind in ACCESSES:
            return self._access(operator, operands)
        if operator.kind in CALLS:
            results = self._call(operator, operands)
        elif folded := self._folded(operator, operands):
            results = [folded]
        elif is_recurrent(operator):
            return self._recur(operator, operands)
        else:
            results = [*quantization.around(operator, operands, convert)]
        if len(results) != len(operator.outputs):
            raise ModelError(f"it has {len(results)} results, not {len(operator.outputs)}")
        return results

    def _folded(self, operator: Operator, operands: Operands) -> Value | None:
        """A weight that is stored sparse or at half size, as a plain constant."""
        x = operands[0] if operands else None
        if operator.kind == "DENSIFY":
            if x is None or x.data is None:
                raise ModelError("its operand is not a constant")
            return x
        if operator.kind != "DEQUANTIZE" or x is None or x.data is None or x.dtype not in HALVES:
            return None
        if x not in self._widened:
            self._widened[x] = constant(x.data.astype(FLOAT32), Role.BUFFER, x.name)
        return self._widened[x]

    def _recur(self, operator: Operator, operands: Operands) -> Operands:
        """To its converter, the variable tensors of a recurrent layer are further results."""
        outputs = [*operator.outputs, *_updated(operator)]
        results = quantization.around(replace(operator, outputs=outputs), operands, convert)
        named: dict[Tensor | None, Value] = dict(zip(outputs, results, strict=True))
        self.held.update((x, named[x.tensor]) for x in self._variables.written(operator))
        return [*results]

    def _access(self, operator: Operator, operands: Operands) -> Operands:
        if operator.kind == "VAR_HANDLE":
            return [None]
        (variable,) = self._variables.used(operator)
        if operator.kind == "READ_VARIABLE":
            (value,), declared = _present(self._contents([variable])), operator.outputs[0].shape
            if declared:  # LiteRT then copies that many items, whatever the variable holds.
                guards.same_sizes(value.shape, declared, f"the variable {variable.name!r}")
            return [value]
        (self.held[variable],) = _present(operands[1:])
        return []

    def _contents(self, variables: Sequence[Variable]) -> Operands:
        for variable in variables:
            if variable not in self.held:
                raise UnsupportedError(f"the variable {variable.name!r} has no first value")
        return [self.held[variable] for variable in variables]

    def _call(self, operator: Operator, operands: Operands) -> Operands:
        subgraphs = called(self.model, operator)
        if operator.kind == "IF":
            return self._if(operator, operands, *subgraphs)
        if operator.kind == "WHILE":
            return self._while(operator, operands, *subgraphs)
        return [] if operator.kind == "CALL_ONCE" else self.inline(subgraphs[0], operands)

    def inline(self, subgraph: Subgraph, operands: Operands) -> Operands:
        if len(operands) != len(subgraph.inputs):
            raise ModelError(f"a subgraph takes {len(subgraph.inputs)} inputs, not {len(operands)}")
        return self.run(subgraph.operators, dict(zip(subgraph.inputs, operands)), subgraph.outputs)

    def _if(self, operator: Operator, operands: Operands, *sides: Subgraph) -> Operands:
        written, before = self._variables.written(operator), self.held
        places = [i for i, y in enumerate(sides[0].outputs) if y.dtype is not None]

        def side(subgraph: Subgraph) -> Callable[[], list[Value]]:
            def trace() -> list[Value]:
                self.held = dict(before)
                results = self.inline(subgraph, operands[1:])
                return _present([results[i] for i in places] + self._contents(written))

            return trace

        results = branch(_truth(operands[:1]), *map(side, sides))
        self.held = before | dict(zip(written, results[len(places) :]))
        return _replaced([None] * len(sides[0].outputs), places, results)

    def _while(
        self, operator: Operator, operands: Operands, condition: Subgraph, body: Subgraph
    ) -> Operands:
        """What the body passes on unchanged is not carried, but read from outside."""
        written = self._variables.written(operator)
        ports = zip(condition.inputs, body.inputs, body.outputs, operands, strict=True)
        places = [i for i, (_, x, y, first) in enumerate(ports) if x is not y and first is not None]
        operands = [x and _unlearned(x) if i in places else x for i, x in enumerate(operands)]
        form = While(condition, body, operands)
        is_pure = not any(map(self._variables.used, condition.operators))
        if is_pure and (trips := form.trips()) is not None:
            return self._counted(body, operands, written, places, form, trips)
        going = _truth(self.inline(condition, operands))
        before = self.held

        def turn(_: Value, __: Value, *carried: Value) -> list[Value]:
            self.held = before | dict(zip(written, carried[len(places) :]))
            results = self.inline(body, _replaced(operands, places, carried))
            going = _truth(self.inline(condition, results))
            return _present([going, *(results[i] for i in places), *self._contents(written)])

        results = loop(None, going, [operands[i] for i in places] + self._contents(written), turn)
        self.held = before | dict(zip(written, results[len(places) :]))
        return _replaced(operands, places, results)

    def _counted(
        self,
        body: Subgraph,
        operands: Operands,
        written: list[Variable],
        places: list[int],
        form: While,
        trips: Dim,
    ) -> Operands:
        """A Loop whose index stands for the counters, and which stacks the rows of lists."""
        items = {i: item for i in places if (item := form.written_item(i, trips))}
        places = [i for i in places if i not in form.counters and i not in items]
        before, wanted = self.held, [*(body.outputs[i] for i in places), *items.values()]

        operators, _ = needed(body.operators, self._variables, body.inputs, [*wanted, *written])
        indices = [body.inputs[i] for i, first in form.counters.items() if not first]
        indices = [x for x in indices if x not in wanted and _only_gathers(x, operators)]

        def after(turns: Value) -> Operands:
            firsts = _present([operands[i] for i in form.counters])
            counters = [first + cast(turns, first.dtype) for first in firsts]
            return _replaced(operands, list(form.counters), counters)

        def turn(index: Value, going: Value, *carried: Value) -> list[Value]:
            self.held = before | dict(zip(written, carried[len(places) :]))
            given = dict(zip(body.inputs, _replaced(after(index), places, carried)))
            results = _present(self.run(operators, given | dict.fromkeys(indices, index), wanted))
            rows = [op.Squeeze(item, [0]) for item in results[len(places) :]]
            return [going, *results[: len(places)], *_present(self._contents(written)), *rows]

        count = as_value(trips, near=[x for x in operands if x is not None])
        results = loop(count, None, [operands[i] for i in places] + self._contents(written), turn)
        self.held = before | dict(zip(written, results[len(places) :]))
        stacks = zip(results[len(places) + len(written) :], _present([operands[i] for i in items]))
        lists = [op.Reshape(stack, list(first.shape)) for stack, first in stacks]
        return _replaced(after(count), [*places, *items], [*results[: len(places)], *lists])


def _updated(operator: Operator) -> list[Tensor]:
    return [x for x in operator.inputs if x is not None and x.is_variable]


def _only_gathers(tensor: Tensor, operators: Sequence[Operator]) -> bool:
    return all(
        x.kind == "GATHER" and x.inputs[0] is not tensor for x in operators if tensor in x.inputs
    )


def _unlearned(first: Value) -> Value:
    """The zeros that a loop starts from are no weight."""
    is_blank = first.data is not None and is_float(first.dtype) and not first.data.any()
    return zeros(first.shape, first) if is_blank else first


def _replaced(operands: Operands, places: Sequence[int], values: Sequence[Value]) -> Operands:
    new = dict(zip(places, values))
    return [new.get(place, old) for place, old in enumerate(operands)]


def _present(operands: Operands) -> list[Value]:
    if None in operands:
        raise ModelError("a tensor is needed where it has none, or a variable's handle")
    return [x for x in operands if x is not None]


def _truth(operands: Operands) -> Value:
    (condition,) = _present(operands)
    return as_scalar(cast(condition, BOOL))


@contextmanager
def _blaming(operator: Operator) -> Iterator[None]:
    label = f"{operator.kind} {operator.name[:200]!r}"
    try:
        yield
    except GraphwrightError as error:
        raise type(error)(f"{label}: {error}") from error
    except UnknownRank as error:
        raise ModelError(f"{label}: the rank of an operand is not known") from error
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
        raise ModelError(f"{label}: its operands and options do not fit ({error})") from error
