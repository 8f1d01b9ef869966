"""Random draws. They all use torch's own generator, so ``torch.manual_seed`` is their seed."""

from __future__ import annotations

from graphwright.emitters.program.literals import number
from graphwright.emitters.program.tree import Expr
from graphwright.emitters.pytorch.context import F, TorchContext, torch, torch_dtype
from graphwright.ir import Value
from graphwright.ir.types import INT64, DType


class Randomness(TorchContext):
    def _draw(self, factory: Expr, shape: Value, scale: float, offset: float) -> Expr:
        dtype = self.node.output.dtype
        y = self.make(factory, *self.spread(shape), dtype=dtype)
        y = y if scale == 1 else y * number(scale, dtype)
        return y if offset == 0 else y + number(offset, dtype)

    def emit_RandomUniform(self, shape: Value, *, low: float, high: float, **_: object) -> Expr:
        return self._draw(torch.rand, shape, high - low, low)

    def emit_RandomNormal(self, shape: Value, *, mean: float, scale: float, **_: object) -> Expr:
        return self._draw(torch.randn, shape, scale, mean)

    def emit_Bernoulli(self, chance: Value, **_: object) -> Expr:
        return torch.bernoulli(self.tensor(chance))

    def emit_Multinomial(self, x: Value, *, dtype: DType, sample_size: int, **_: object) -> Expr:
        y = torch.multinomial(self.tensor(x).method("softmax", -1), sample_size, replacement=True)
        return y if dtype == INT64 else y.method("to", torch_dtype(dtype))

    def emit_TrainingDropout(self, x: Value, ratio: Value, **_: object) -> Expr:
        return F.dropout(self.tensor(x), self.item(ratio), training=True)
