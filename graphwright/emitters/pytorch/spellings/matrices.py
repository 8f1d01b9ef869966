"""Dense linear algebra."""

from __future__ import annotations

from graphwright.emitters.program.literals import unless
from graphwright.emitters.program.tree import Expr, Unpack, Variable
from graphwright.emitters.pytorch.context import TorchContext, in_full_precision, torch
from graphwright.ir import Node, Value, op
from graphwright.ir.ops.rules import with_rank

_PLAIN = {
    "HouseholderProduct": "householder_product",
    "MatrixExp": "matrix_exp",
    "SingularValues": "svdvals",
    "SymmetricEigenvalues": "eigvalsh",
}
_CHECKED = {"Cholesky": "cholesky", "Inverse": "inv", "Solve": "solve"}


class Matrices(TorchContext):
    def _linalg(self, name: str, **keywords: object) -> Expr:
        return torch.linalg.attribute(name)(*map(self.tensor, self.node.operands), **keywords)

    def _unpacked(self, call: Expr, *names: str) -> list[Expr]:
        results = list(map(Variable, names))
        self.add(Unpack, call, *results)
        return [*results[: len(self.node.outputs)]]

    def _plain(self, *_: Value) -> Expr:
        return self._linalg(_PLAIN[self.node.kind])

    def _checked(self, *_: Value, check: bool) -> Expr:
        name = _CHECKED[self.node.kind]
        return self._linalg(name) if check else self._linalg(f"{name}_ex")[0]

    @staticmethod
    def supports_Solve(node: Node) -> bool:
        """Torch may take a right-hand side with one axis fewer for a batch of vectors."""
        a, b = node.inputs
        return in_full_precision(node) and b.rank != a.rank - 1

    @staticmethod
    def lower_Solve(node: Node) -> Value | None:
        a, b = node.inputs
        return op.Solve(a, with_rank(b, a.rank), **node.attrs) if b.rank < a.rank else None

    def emit_SolveTriangular(self, *_: Value, upper: bool, unitriangular: bool) -> Expr:
        unit = unless(False, bool(unitriangular))
        return self._linalg("solve_triangular", upper=bool(upper), unitriangular=unit)

    def emit_LU(self, x: Value) -> list[Expr]:
        return self._unpacked(self._linalg("lu_factor_ex"), "factors", "pivots", "info")

    def emit_SignedLogDet(self, x: Value) -> list[Expr]:
        return self._unpacked(self._linalg("slogdet"), "sign", "log_det")

    def emit_QR(self, x: Value, *, complete: bool) -> list[Expr]:
        return self._unpacked(self._linalg("qr", mode="complete" if complete else None), "q", "r")

    def emit_Householder(self, x: Value) -> list[Expr]:
        return self._unpacked(torch.geqrf(self.tensor(x)), "reflectors", "tau")

    def emit_PseudoInverse(self, x: Value, atol: Value, rtol: Value) -> Expr:
        numbers = self.number(atol), self.number(rtol)
        given = map(self.tensor, (atol, rtol)) if any(n is None for n in numbers) else numbers
        return torch.linalg.attribute("pinv")(self.tensor(x), **dict(zip(("atol", "rtol"), given)))


for _kind in (*_PLAIN, *_CHECKED):
    setattr(Matrices, f"emit_{_kind}", Matrices._plain if _kind in _PLAIN else Matrices._checked)
for _kind in [name[5:] for name in vars(Matrices) if name.startswith("emit_")]:
    if _kind != "Solve":
        setattr(Matrices, f"supports_{_kind}", staticmethod(in_full_precision))
