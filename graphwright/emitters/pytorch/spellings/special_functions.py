"""Gamma, error and Bessel functions, and orthogonal polynomials."""

from __future__ import annotations

from graphwright.emitters.program.tree import Expr
from graphwright.emitters.pytorch.context import TorchContext, in_full_precision, torch
from graphwright.ir import Value
from graphwright.ir.ops.rules import widen_halves

_IN_TORCH = {"LogGamma": "lgamma", "Erfc": "erfc", "ErfInv": "erfinv"}
_IN_SPECIAL = {
    "AiryAi": "airy_ai",
    "Erfcx": "erfcx",
    "LogNdtr": "log_ndtr",
    "Ndtri": "ndtri",
    "Zeta": "zeta",
}
_BESSEL = {
    ("I", False): "i{}",
    ("I", True): "i{}e",
    ("J", False): "bessel_j{}",
    ("K", False): "modified_bessel_k{}",
    ("K", True): "scaled_modified_bessel_k{}",
    ("Y", False): "bessel_y{}",
}


class SpecialFunctions(TorchContext):
    def _special(self, name: str) -> Expr:
        return torch.special.attribute(name)(*map(self.tensor, self.node.operands))

    def _by_name(self, x: Value, *_: Value) -> Expr:
        kind = self.node.kind
        if kind in _IN_TORCH:
            return getattr(torch, _IN_TORCH[kind])(self.tensor(x))
        return self._special(_IN_SPECIAL[kind])

    def emit_Polygamma(self, x: Value, *, n: int) -> Expr:
        return torch.polygamma(n, self.tensor(x)) if n else torch.digamma(self.tensor(x))

    def emit_IncompleteGamma(self, a: Value, x: Value, *, upper: bool) -> Expr:
        return self._special("gammaincc" if upper else "gammainc")

    def emit_Bessel(self, x: Value, *, kind: str, order: int, scaled: bool) -> Expr:
        return self._special(_BESSEL[kind, bool(scaled)].format(order))

    def emit_OrthogonalPolynomial(self, x: Value, n: Value, *, family: str) -> Expr:
        return self._special(family.replace("_", "_polynomial_"))


for _kind in (*_IN_TORCH, *_IN_SPECIAL):
    setattr(SpecialFunctions, f"emit_{_kind}", SpecialFunctions._by_name)
for _kind in [name[5:] for name in vars(SpecialFunctions) if name.startswith("emit_")]:
    setattr(SpecialFunctions, f"supports_{_kind}", staticmethod(in_full_precision))
    setattr(SpecialFunctions, f"lower_{_kind}", staticmethod(widen_halves))
