"""Searching, counting, distinct items and running extremes."""

from __future__ import annotations

from graphwright.emitters.program.literals import from_end, unless
from graphwright.emitters.program.tree import Assign, Expr, Unpack
from graphwright.emitters.pytorch.context import TorchContext, in_full_precision, torch
from graphwright.ir import Node, Value
from graphwright.ir.types import BOOL, FLOAT32, FLOAT64


class Counting(TorchContext):
    def emit_CumMax(self, x: Value, *, axis: int) -> Expr:
        return self.tensor(x).method(self.node.kind.lower(), from_end(axis, x))

    emit_CumMin = emit_CumMax

    def _dense(self, x: Value) -> Expr:
        """``searchsorted`` warns about a view."""
        is_view = x.producer is not None and x.producer.op.selects
        return self.tensor(x).method("contiguous") if is_view else self.tensor(x)

    supports_SearchSorted = staticmethod(lambda node: node.inputs[0].dtype != BOOL)

    def emit_SearchSorted(self, bounds: Value, x: Value, *, right: bool) -> Expr:
        return torch.searchsorted(self._dense(bounds), self._dense(x), right=unless(False, right))

    supports_Histogram = staticmethod(in_full_precision)

    def emit_Histogram(self, x: Value, *, bins: int, low: float, high: float) -> Expr:
        bounds = {} if low == high == 0 else {"min": low, "max": high}
        return torch.histc(self.tensor(x), bins=bins, **bounds)

    @staticmethod
    def supports_BinCount(node: Node) -> bool:
        return node.inputs[1] is None or node.output.dtype in (FLOAT32, FLOAT64)

    def emit_BinCount(self, x: Value, weights: Value | None, *, minlength: int) -> Expr:
        counts = torch.bincount(
            *map(self.tensor, self.node.operands), minlength=unless(0, minlength)
        )
        # Without items, torch counts in integers whatever the weights.
        return counts if weights is None else counts.method("to", self.dtype(weights.dtype))

    @staticmethod
    def supports_Unique(node: Node) -> bool:
        """torch does not say where each item is first, and refuses some empty axes."""
        is_plain = node.attrs["axis"] is None and node.attrs.get("sorted", True)
        return is_plain and not node.outputs[1].uses

    supports_UniqueBySorting = supports_Unique

    def emit_Unique(self, x: Value, **_: object) -> None:
        values, _first, inverse, counts = self.node.outputs
        wanted = [values, *(y for y in (inverse, counts) if y.uses)]
        items = self.tensor(x) if x.rank == 1 else self.tensor(x).method("flatten")
        flags = {"return_inverse": inverse.uses, "return_counts": counts.uses}
        found = items.method("unique", **{name: True for name, used in flags.items() if used})
        self.add(Unpack if wanted[1:] else Assign, found, *map(self.variable, wanted))

    emit_UniqueBySorting = emit_Unique
