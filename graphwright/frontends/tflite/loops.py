"""Recognising in a WHILE what TensorFlow's loops over a sequence become.

Those count up to a limit, and fill a list by copying all of it for each new item.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from graphwright.frontends.tflite.model import Operator, Subgraph, Tensor
from graphwright.ir import Dim, Value, dims


class While:
    """A WHILE on these operands. A place is an index among them."""

    def __init__(
        self, condition: Subgraph, body: Subgraph, operands: Sequence[Value | None]
    ) -> None:
        self._condition, self._body, self._operands = condition, body, operands
        self._makers = {y: x for x in (*condition.operators, *body.operators) for y in x.outputs}
        self.counters: dict[int, int] = {}
        """The first value at each place that goes up by one in every turn."""
        for place, (x, y, first) in enumerate(zip(body.inputs, body.outputs, operands)):
            is_number = first is not None and first.dtype.kind == "i" and x.quantization is None
            if first and is_number and first.scalar is not None and self._is_successor(y, x):
                self.counters[place] = first.scalar

    def trips(self) -> Dim | None:
        """The number of turns, if only limits on counters end the loop and those are known."""
        pending, counts = list(self._condition.outputs), []
        for tensor in pending:
            if len(pending) <= 2 * len(self._operands) and (
                both := self._of("LOGICAL_AND", tensor)
            ):
                pending += both
                continue
            places = self._condition.inputs
            pair = self._of("LESS", tensor)
            if len(pair) != 2 or pair[0] not in places or (limit := self._limit(pair[1])) is None:
                return None
            if (first := self.counters.get(places.index(pair[0]))) is None:
                return None
            counts.append(limit - first)
        return dims.maximum(reduce(dims.minimum, counts), 0) if counts else None

    def _limit(self, tensor: Tensor) -> Dim | None:
        if tensor not in self._condition.inputs:
            return _only_item(tensor)
        place = self._condition.inputs.index(tensor)
        given = self._operands[place]
        is_fixed = self._body.inputs[place] is self._body.outputs[place]
        is_integer = given is not None and given.dtype.kind == "i"
        return given.dims[0] if is_fixed and is_integer and given and given.dims else None

    def written_item(self, place: int, trips: Dim) -> Tensor | None:
        """The one row that each turn puts in the list at ``place``, if the turns fill all of it.

        Nothing else may read the list, so its first value does not matter.
        """
        body, first = self._body, self._operands[place]
        old, new = body.inputs[place], body.outputs[place]
        if first is None or not first.has_rank or first.shape[:1] != (trips,) or old.quantization:
            return None
        if (operands := self._of("DYNAMIC_UPDATE_SLICE", new))[:1] == [old]:
            (_, item, start), copies = operands, [new]
            fits = self._is_counter(self._row(start, 0))
        elif len(operands := self._of("CONCATENATION", new)) == 3:
            (head, item, tail), copies = operands, operands[::2]
            fits = not self._makers[new].options.get("axis") and self._split_at_counter(head, tail)
        else:
            return None
        readers = [x.outputs for x in body.operators if old in x.inputs]
        copied = {*copies, new}
        is_private = not any(
            copied.intersection(x.inputs) for x in body.operators if x is not self._makers[new]
        )
        is_read = any(self._condition.inputs[place] in x.inputs for x in self._condition.operators)
        is_returned_once = [y for y in body.outputs if y in copied or y is old] == [new]
        is_only_copied = len(readers) == len(copies) and all([y] in readers for y in copies)
        has_rows_shape = item.shape[:1] == (1,) and item.signature[1:] == old.signature[1:]
        checks = fits, is_private, not is_read, is_returned_once, is_only_copied, has_rows_shape
        return item if all(checks) else None

    def _split_at_counter(self, head: Tensor, tail: Tensor) -> bool:
        """Whether these are the rows before the counter's, and those after it."""
        before, after = self._of("SLICE", head), self._of("SLICE", tail)
        if len(before) != 3 or len(after) != 3:
            return False
        counter, successor = self._row(before[2], -1), self._row(after[1], 0)
        is_whole = _is_all(before[1], 0) and _is_all(after[2], -1)
        return is_whole and self._is_counter(counter) and self._is_successor(successor, counter)

    def _row(self, vector: Tensor, rest: int) -> Tensor | None:
        """The first item of a vector whose other items are all ``rest``."""
        parts = self._of("CONCATENATION", vector) or self._of("PACK", vector) or [vector]
        if not all(_is_all(part, rest) for part in parts[1:]):
            return None
        return (self._of("RESHAPE", parts[0]) or self._of("EXPAND_DIMS", parts[0]) or parts)[0]

    def _is_counter(self, tensor: Tensor | None) -> bool:
        counters = self.counters.items()
        return any(self._body.inputs[place] is tensor and not first for place, first in counters)

    def _is_successor(self, tensor: Tensor | None, of: Tensor | None) -> bool:
        terms = self._of("ADD", tensor)
        return any(a is of and b.shape == () and _is_all(b, 1) for a, b in zip(terms, terms[::-1]))

    def _of(self, kind: str, tensor: Tensor | None) -> list[Tensor]:
        """The operands of the operator that makes ``tensor``, if it is a plain one of this kind."""
        maker = self._makers.get(tensor) if tensor else None
        return [x for x in maker.inputs if x] if maker and _is_plain(maker, kind) else []


def _is_plain(operator: Operator, kind: str) -> bool:
    activation = operator.options.get("fused_activation_function", "NONE")
    return operator.kind == kind and activation == "NONE"


def _is_all(tensor: Tensor, number: int) -> bool:
    return tensor.data is not None and bool((tensor.data == number).all())


def _only_item(tensor: Tensor) -> int | None:
    data = tensor.data
    return (
        int(data.item()) if data is not None and data.size == 1 and data.dtype.kind == "i" else None
    )
