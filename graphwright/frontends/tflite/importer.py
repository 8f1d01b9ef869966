"""The walk that converts a subgraph's operators."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from graphwright.errors import GraphwrightError, ModelError
from graphwright.frontends.tflite import quantization
from graphwright.frontends.tflite.model import Model, Operator, Tensor
from graphwright.frontends.tflite.operators.registry import convert
from graphwright.ir import Origin, Role, UnknownRank, Value, constant
from graphwright.ir.builder import credited_to
from graphwright.ir.types import FLOAT16, FLOAT32


class Importer:
    """Appends the nodes of one model to the graph that is being built."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._constants: dict[Tensor, Value] = {}

    def run(
        self, operators: Sequence[Operator], given: Mapping[Tensor, Value], wanted: Sequence[Tensor]
    ) -> list[Value]:
        values = dict(given)
        for operator in operators:
            with _blaming(operator), credited_to(Origin(operator.name)):
                operands = [x and self._value(x, values) for x in operator.inputs]
                results = self._convert(operator, operands)
            for tensor, value in zip(operator.outputs, results):
                value.name = value.name or tensor.name
                values[tensor] = value
        return [self._value(tensor, values) for tensor in wanted]

    def _value(self, tensor: Tensor, values: Mapping[Tensor, Value]) -> Value:
        if tensor in values:
            return values[tensor]
        if tensor.data is None:
            raise ModelError(f"nothing gives the tensor {tensor.name!r} a value")
        if tensor not in self._constants:
            self._constants[tensor] = constant(tensor.data, Role.BUFFER, tensor.name)
        return self._constants[tensor]

    def _convert(self, operator: Operator, operands: list[Value | None]) -> list[Value]:
        x = operands[0] if operands else None
        if x is not None and x.data is not None:
            if operator.kind == "DENSIFY":
                return [x]
            if operator.kind == "DEQUANTIZE" and x.dtype == FLOAT16:
                return [constant(x.data.astype(FLOAT32), Role.BUFFER, x.name)]
        return quantization.around(operator, operands, convert)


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
