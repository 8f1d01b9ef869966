"""Refusing a module whose constants come from a seed, which gives other numbers on our runtime."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.frontends.torch.snapshot import is_tensor
from graphwright.runtime.containers import leaves
from graphwright.runtime.tensors.creation.randomness import Generator


def without_seeded_tables(build: Callable[[], Any]) -> Any:
    """What ``build`` gives. If it sets a seed, it runs again with another, to see what changes."""
    before, model = Generator.seedings, build()
    if Generator.seedings == before:
        return model
    Generator.seed_offset = 1
    try:
        others = _tables(build())
    finally:
        Generator.seed_offset = 0
    for name, arrays in _tables(model).items():
        if not all(np.array_equal(*pair, equal_nan=True) for pair in zip(arrays, others[name])):
            raise UnsupportedError(
                f"{name!r} is drawn from a seed, which gives other numbers on our runtime "
                "than in PyTorch. Register it as a persistent buffer, or use --tracer torch"
            )
    return model


def _tables(model: Any) -> dict[str, list[Any]]:
    """The tensors that weights do not replace, by the path of their attribute."""
    stored = {id(x) for x in model.state_dict(keep_vars=True).values()}
    return {
        f"{path}.{name}".lstrip("."): [
            x.numpy() for x in leaves(item) if is_tensor(x) and id(x) not in stored
        ]
        for path, module in model.named_modules()
        for name, item in (vars(module) | dict(module.named_buffers(recurse=False))).items()
        if name != "_buffers"
    }
