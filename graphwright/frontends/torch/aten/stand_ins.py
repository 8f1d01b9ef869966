"""Stand-ins for those functions of ``routing`` and ``scans`` whose sizes export gets wrong."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from graphwright.frontends.torch.aten.registry import around_export
from graphwright.frontends.torch.aten.rerouting import STAND_INS


def _bags_from_rows(input: Any, weight: Any, offsets: Any = None, **options: Any) -> Any:
    """torch steps through a matrix of indices by its width, which hides the number of bags."""
    if input.ndim == 2 and offsets is None and not input.is_nested:
        offsets = torch.arange(input.shape[0], dtype=input.dtype) * input.shape[1]
        input, options["include_last_offset"] = input.flatten(), False
        if options.get("per_sample_weights") is not None:
            options["per_sample_weights"] = options["per_sample_weights"].flatten()
    return torch.nn.functional.embedding_bag(input, weight, offsets, **options)


torch.library.define("graphwright::grouped_mm", "(Tensor x, Tensor weight, Tensor ends) -> Tensor")
torch.library.register_fake(
    "graphwright::grouped_mm", lambda x, weight, ends: x.new_empty(x.shape[0], weight.shape[2])
)


def _grouped_in_any_dtype(
    x: Any, weight: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None
) -> Any:
    """Export takes only bfloat16, although the kernel takes other floats too."""
    if (x.ndim, weight.ndim) == (2, 3) and bias is None and out_dtype in (None, x.dtype):
        return torch.ops.graphwright.grouped_mm(x, weight, offs)
    return torch.ops.aten._grouped_mm(x, weight, offs, bias, out_dtype)


def _masked_select(input: Any, mask: Any) -> Any:
    """Export bounds the result by the size of ``input`` before it is broadcast."""
    return torch.masked_select(*torch.broadcast_tensors(input, mask))


def _unique_consecutive(
    input: Any, return_inverse: bool = False, return_counts: bool = False, dim: Any = None
) -> Any:
    """Export gets the shape wrong for an axis that is counted from the end."""
    axis = dim if dim is None or dim >= 0 else dim + max(input.ndim, 1)
    # By position, torch takes the two flags in one order and picks the results in the other.
    flags = {"return_inverse": return_inverse, "return_counts": return_counts}
    return torch.unique_consecutive(input, dim=axis, **flags)


STAND_INS[torch.unique_consecutive] = _unique_consecutive
STAND_INS[torch.Tensor.unique_consecutive] = _unique_consecutive
STAND_INS[torch.nn.functional.embedding_bag] = _bags_from_rows
STAND_INS[torch.masked_select] = STAND_INS[torch.Tensor.masked_select] = _masked_select
if hasattr(torch, "_grouped_mm"):
    STAND_INS[torch._grouped_mm] = _grouped_in_any_dtype


@around_export
@contextmanager
def _generic_scans_as_one_op(_: Any) -> Iterator[None]:
    """In its generic mode, ``associative_scan`` recurses in Python, which fixes every size."""
    scans: Any = importlib.import_module("torch._higher_order_ops.associative_scan")
    recursive = scans.generic_associative_scan

    def scan(combine: Any, stacks: Any, *arguments: Any, **keywords: Any) -> Any:
        if all(isinstance(size, int) for x in stacks for size in x.shape):
            return recursive(combine, stacks, *arguments, **keywords)

        # torch has wrapped the function in vmap, which the op does not need.
        of_items = inspect.getclosurevars(combine.keywords["combine_fn"]).nonlocals["func"]
        return scans.associative_scan_op(partial(combine, combine_fn=of_items), stacks, ())

    with patch.object(scans, "generic_associative_scan", scan):
        yield
