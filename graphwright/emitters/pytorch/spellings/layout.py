"""Reshaping, reordering, repeating, joining and splitting."""

from __future__ import annotations

from graphwright.emitters.program.literals import from_end, unless
from graphwright.emitters.program.tree import Expr, helpers
from graphwright.emitters.pytorch.context import TorchContext, torch
from graphwright.ir import Node, Value
from graphwright.ir.types import Ints


class Layout(TorchContext):
    def emit_Reshape(self, x: Value, shape: Value, *, allowzero: bool) -> Expr:
        if not allowzero:
            return helpers.reshape_keeping(self.tensor(x), self.integer_list(shape))
        return self.tensor(x).method("reshape", *self.new_sizes(shape))

    @staticmethod
    def supports_Flatten(node: Node) -> bool:
        return node.attrs["axis"] == 1 and node.inputs[0].rank > 1

    def emit_Flatten(self, x: Value, *, axis: int) -> Expr:
        return self.tensor(x).method("flatten", axis)

    def emit_Transpose(self, x: Value, *, perm: Ints | None) -> Expr:
        order = perm or range(x.rank)[::-1]
        moved = [axis for axis, source in enumerate(order) if axis != source]
        if len(moved) == 2:
            return self.tensor(x).method("transpose", *moved)
        return self.tensor(x).method("permute", *order) if moved else self.tensor(x)

    def emit_Squeeze(self, x: Value, axes: Value | None) -> Expr:
        return self.tensor(x).method("squeeze", *([] if axes is None else self.spread(axes)))

    def emit_Unsqueeze(self, x: Value, axes: Value) -> Expr:
        y, named = self.tensor(x), axes.ints
        if named is None or (len(named) > 1 and not x.has_rank):
            return helpers.unsqueeze_axes(y, self.integer_list(axes))
        if len(named) == 1:
            return y.method("unsqueeze", named[0])
        added = {axis % self.node.output.rank for axis in named}
        index = tuple(None if i in added else slice(None) for i in range(max(added, default=0) + 1))
        return y[index] if added else y

    def emit_Expand(self, x: Value, shape: Value) -> Expr:
        y, wanted, sizes = self.tensor(x), shape.dims, self.spread(shape)
        if x.has_rank and wanted and len(wanted) == len(sizes) >= x.rank:
            have = [None] * (len(wanted) - x.rank) + list(x.shape)
            if all(old in (None, 1, new) or new == 1 for old, new in zip(have, wanted)):
                kept = (old not in (None, 1) and new == 1 for old, new in zip(have, wanted))
                return y.method("expand", *(-1 if k else size for k, size in zip(kept, sizes)))
        both = torch.broadcast_shapes(y.attribute("shape"), self.integer_list(shape))
        return y.method("expand", self.let(both, "shape"))

    def emit_Tile(self, x: Value, repeats: Value) -> Expr:
        return self.tensor(x).method("repeat", *self.spread(repeats))

    def emit_Concat(self, *parts: Value, axis: int) -> Expr:
        tensors = [self.tensor(part) for part in parts]
        return torch.cat(tensors, dim=unless(0, from_end(axis, parts[0])))

    def emit_Split(self, x: Value, sizes: Value, *, axis: int) -> Expr:
        lengths, dim = self.integer_list(sizes), unless(0, from_end(axis, x))
        return self.tensor(x).method("split", lengths, dim=dim)
