"""``torch.linalg`` and its older names against torch's."""

import numpy as np
import pytest

from tests.runtime.tensors.call_tables import check, rows

_random = np.random.default_rng(0)
_square = _random.standard_normal((2, 4, 4))
_square[:, 0, 0] = 0
INPUTS = {
    "a": _square,
    "pd": _square @ _square.mT + np.eye(4),
    "t": _random.standard_normal((2, 4, 3)),
    "v": _random.standard_normal((2, 4)),
    "z": np.float64([[1, 2, 0], [2, 4, 0], [0, 1, 3]]),
}

CALLS = """
L.inv(a); L.inv(z); L.inv(t); L.inv(a.long()); L.inv(a[:, :0, :0]); L.inv_ex(z).info
L.solve(a, t); L.solve(a, v); L.solve(a, v[0]); L.solve(a, t.mT, left=False); L.solve(z, z)
L.solve(a, t.float()); L.slogdet(a); L.slogdet(z); a.logdet(); L.tensorinv(a[0].view(2, 2, 4))
L.tensorsolve(a[0].view(4, 2, 2), v[0]); L.solve_triangular(pd, t, upper=True)
L.solve_triangular(a, t.mT, upper=False, left=False, unitriangular=True)
torch.triangular_solve(t, pd[0], transpose=True); L.cholesky(pd); L.cholesky(pd.triu(), upper=True)
L.cholesky(a); L.cholesky_ex(z).info; t.cholesky_solve(pd); pd.cholesky_inverse(True)
L.lu(a); L.lu(t); L.lu(t.mT); L.lu_factor(a); L.lu_factor(z); L.lu_factor_ex(z)
L.lu_solve(*L.lu_factor(a), t); L.lu_solve(*L.lu_factor(a), t.mT, left=False, adjoint=True)
L.qr(t); L.qr(t, 'complete'); L.qr(t.mT, 'r'); L.qr(a.triu()); t.geqrf(); torch.orgqr(*t.geqrf())
torch.ormqr(*t.geqrf(), a, False, True); L.svdvals(t); L.svdvals(t.mT * 1e-200) * 1e200
L.svdvals(a * float('nan')); L.eigvalsh(a); L.eigvalsh(a, 'U'); L.pinv(t); L.pinv(z)
L.pinv(t.mT, atol=1.0); L.pinv(a, hermitian=True); L.pinv(z * 0); L.matrix_rank(z); L.cond(a)
L.matrix_rank(t @ t.mT, hermitian=True); L.cond(z, 1); L.cond(a, 'fro'); L.lstsq(t, a)
L.lstsq(t, v, driver='gelsd'); L.matrix_norm(t, 'nuc'); L.norm(t, -2, (2, 0), True)
a[0].norm('nuc'); L.matrix_norm(t, 3); a.matrix_power(5); a.matrix_power(-2); a.matrix_power(0)
a.matrix_exp(); L.matrix_exp((a - a.mT) * 100); L.matrix_exp(a * 0); L.vander(v, N=3)
L.lu(a, pivot=False)
"""


@pytest.mark.parametrize("expression", rows(CALLS))
def test_call(expression):
    call = expression.replace("L.", "torch.linalg.")
    results = f"(lambda y: y if isinstance(y, tuple) else [y])({call})"
    check(f"[y.contiguous() for y in {results}]", INPUTS, modes=["eager"])
