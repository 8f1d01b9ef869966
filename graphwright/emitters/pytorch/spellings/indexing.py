"""Gathering, scattering and sorting."""

from __future__ import annotations

from typing import Any

from graphwright.emitters.program.context import on_floats
from graphwright.emitters.program.literals import from_end, indexed, unless
from graphwright.emitters.program.tree import Expr, Unpack, Variable, helpers
from graphwright.emitters.pytorch.context import F, TorchContext, nn, torch
from graphwright.ir import Role, Value, dims
from graphwright.ir.types import INT64

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}


def _is_never_negative(indices: Value) -> bool:
    while (node := indices.producer) is not None and node.op.selects:
        indices = node.inputs[0]
    if indices.known is not None:
        return bool((indices.known >= 0).all())
    if node is not None and node.kind == "Range":
        start, _, step = node.inputs
        return bool(start.dims) and dims.at_least(start.dims[0], 0) and (step.scalar or 0) > 0
    if node is not None and node.kind == "ConstantOfShape":
        return bool(node.attrs["value"] >= 0)
    return node is not None and node.kind in ("ArgMax", "ArgMin", "NonZero")


class Indexing(TorchContext):
    def _index(self, indices: Value) -> Expr:
        index = self.tensor(indices)
        return index if indices.dtype == INT64 else self.let(index.method("long"), "index")

    def _from_start(self, indices: Value, x: Value, axis: int) -> Expr:
        """Indices for the functions that, unlike subscripts, refuse negative ones."""
        index = self._index(indices)
        if _is_never_negative(indices):
            return index
        return self.let(helpers.from_start(index, self.size(x, axis)), "index")

    def emit_Gather(self, x: Value, indices: Value, *, axis: int) -> Expr:
        index = self.number(indices) if indices.has_rank and indices.rank == 0 else None
        is_lookup = index is None and x.role is Role.PARAMETER and x.rank == 2 and axis == 0
        if is_lookup and (layer := self.layer(nn.Embedding(*x.shape), {"weight": x})):
            return layer(self._from_start(indices, x, 0))
        picks = {axis: index or self._index(indices)}
        return indexed(self.tensor(x), picks, x.rank if x.has_rank else None)

    supports_EmbeddingBag = staticmethod(on_floats)

    def emit_EmbeddingBag(
        self, weight: Value, indices: Value, offsets: Value, scales: Value | None, **attrs: Any
    ) -> Expr:
        options = {
            "mode": unless("mean", attrs["mode"]),
            "include_last_offset": unless(False, attrs["include_last_offset"]),
            "padding_idx": attrs["padding_idx"],
        }
        index, starts, each = self._index(indices), self._index(offsets), self.optional(scales)
        if weight.data is not None and (
            layer := self.layer(nn.EmbeddingBag(*weight.shape, **options), {"weight": weight})
        ):
            return layer(index, starts, per_sample_weights=each)
        table = self.tensor(weight)
        return F.embedding_bag(index, table, starts, per_sample_weights=each, **options)

    def emit_GatherElements(self, x: Value, indices: Value, *, axis: int) -> Expr:
        return self.tensor(x).method(
            "gather", from_end(axis, x), self._from_start(indices, x, axis)
        )

    def emit_GatherND(self, x: Value, indices: Value, *, batch_dims: int) -> Expr:
        columns = self._index(indices).method("unbind", -1)
        if not batch_dims:
            return self.tensor(x)[columns]
        rows = []
        for axis in range(batch_dims):
            counter = self.make(torch.arange, self.size(x, axis), dtype=INT64)
            ones = [1] * (indices.rank - 2 - axis)
            rows.append(self.let(counter.method("reshape", -1, *ones) if ones else counter, "rows"))
        return self.tensor(x)[self.let(tuple(rows) + columns, "index")]

    def emit_ScatterElements(
        self, x: Value, indices: Value, updates: Value, *, axis: int, reduction: str
    ) -> Expr:
        arguments = from_end(axis, x), self._from_start(indices, x, axis), self.tensor(updates)
        if reduction in ("none", "add"):
            return self.tensor(x).method("scatter" + "_add" * (reduction == "add"), *arguments)
        return self.tensor(x).method("scatter_reduce", *arguments, _REDUCTIONS[reduction])

    def emit_ScatterND(self, x: Value, indices: Value, updates: Value, *, reduction: str) -> Expr:
        y, index, new = self.tensor(x), self._index(indices), self.tensor(updates)
        if reduction in ("none", "add"):
            accumulate = unless(False, reduction == "add")
            return y.method("index_put", index.method("unbind", -1), new, accumulate=accumulate)
        return helpers.scatter_slices(y, index, new, _REDUCTIONS[reduction])

    def emit_NonZero(self, x: Value) -> Expr:
        y = self.tensor(x) if x.has_rank and x.rank else torch.atleast_1d(self.tensor(x))
        return y.method("nonzero").method("t")

    def emit_TopK(self, x: Value, k: Value, *, axis: int, largest: bool) -> list[Expr]:
        """A stable sort, since ``topk`` leaves the order of equal items open."""
        dim, both = from_end(axis, x), (Variable("values"), Variable("indices"))
        descending = unless(False, bool(largest))
        self.add(
            Unpack,
            self.tensor(x).method("sort", dim=dim, descending=descending, stable=True),
            *both,
        )
        (count,) = self.integers(k, "k")
        return [part.method("narrow", dim, 0, count) for part in both]
