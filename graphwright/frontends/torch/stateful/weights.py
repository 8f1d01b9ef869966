"""Running a module that is known to write to some of its tensors, without harm to its weights."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.stateless import is_real


@contextmanager
def weights_kept(module: Any) -> Iterator[None]:
    """A write to a parameter is stopped or undone. Real torch's are too large to copy for that."""
    real = is_real(module)
    saved = [(x, x.detach() if real else x.detach().clone()) for x in module.parameters()]
    try:
        with _stopping_writes(module) if real else nullcontext():
            yield
    finally:
        for parameter, old in saved:
            if real or not parameter.equal(old):
                parameter.data = old


def _stopping_writes(module: Any) -> AbstractContextManager[Any]:
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    def address(x: Any) -> int:
        is_dense = torch.is_tensor(x) and x.layout == torch.strided
        return int(x.untyped_storage().data_ptr()) if is_dense else 0

    names = {address(x): name for name, x in module.named_parameters() if address(x)}

    class Stopping(TorchDispatchMode):
        def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            formals = op._schema.arguments
            given = dict(zip((formal.name for formal in formals), args)) | (kwargs or {})
            for formal in formals:
                is_written = formal.alias_info is not None and formal.alias_info.is_write
                for x in tree_leaves(given.get(formal.name)) if is_written else ():
                    if address(x) in names:
                        raise UnsupportedError(f"it writes to the parameter {names[address(x)]}")
            return op(*args, **(kwargs or {}))

    return Stopping()
