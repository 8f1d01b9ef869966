"""Dense linear algebra."""

from __future__ import annotations

import operator
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.aten.registry import current_node, lowers
from graphwright.runtime import torch as api
from graphwright.runtime.tensors import linalg
from graphwright.runtime.tensors.matrices import older_names
from graphwright.runtime.tensors.matrices.factors import refuse_any

for _name in set(linalg.__all__) - {"matmul", "vector_norm"}:
    lowers(f"linalg_{_name}")(getattr(linalg, _name))
for _name in set(older_names.__all__) - {"lu"}:
    lowers(_name)(getattr(older_names, _name))

lowers("det")(api.det)
lowers("_lu_with_info")(lambda x, pivot=True, check_errors=True: api.lu(x, pivot, True))
lowers("nuclear_norm.default")(lambda x, keepdim=False: linalg.norm(x, "nuc", None, keepdim))
lowers("nuclear_norm.dim")(lambda x, dim, keepdim=False: linalg.norm(x, "nuc", dim, keepdim))

# Torch's decompositions leave these, which also give the factors for the backward pass.
lowers("_linalg_det")(lambda x: [api.det(x), *api.lu(x)])
lowers("_linalg_slogdet")(lambda x: [*api.slogdet(x), *api.lu(x)])


@lowers("_linalg_solve_ex")
def _solve(a: Any, b: Any, **options: bool) -> list[Any]:
    solution, info = linalg.solve_ex(a, b, **options)
    return [solution, None, None, info]


@lowers("_linalg_check_errors")
def _check(info: Any, name: str, *, is_matrix: bool) -> None:
    refuse_any(info != 0, f"{name} cannot factor this matrix")


def _only_values(place: int, values: Any, count: int) -> list[Any]:
    """The results of an op that gives ``values`` at ``place``, if its vectors are not used."""
    node = current_node.get(None)
    if node is None or any(
        user.target is not operator.getitem or (user.args[1] != place and user.users)
        for user in node.users
    ):
        raise UnsupportedError(
            "singular vectors and eigenvectors have other signs in each library, "
            "so only svdvals, eigvalsh, pinv and lstsq convert"
        )
    return [values if index == place else None for index in range(count)]


@lowers("svd", "linalg_svd", "_linalg_svd")
def _svd(x: Any, *_: Any, **__: Any) -> list[Any]:
    return _only_values(1, linalg.svdvals(x), 3)


@lowers("linalg_eigh", "_linalg_eigh")
def _eigh(x: Any, triangle: str = "L", *_: Any) -> list[Any]:
    return _only_values(0, linalg.eigvalsh(x, triangle), 2)
