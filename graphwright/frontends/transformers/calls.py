"""One way to call a model: flat, named tensors in and out, as a graph has them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from graphwright.ir.state import State

BATCH = "batch_size"
Tensors = dict[str, Any]


@dataclass(frozen=True)
class Input:
    """An example, and for each axis a name if it is free and else its size."""

    example: Any
    axes: tuple[int | str, ...]

    @classmethod
    def of(cls, example: Any, names: Mapping[int, str]) -> Input:
        """The first axis is the batch, and ``names`` are those of the other free ones."""
        named = {0: BATCH, **names}
        return cls(example, tuple(named.get(i, size) for i, size in enumerate(example.shape)))


@dataclass(frozen=True)
class Call:
    """``function`` runs a part of ``root`` or all of it, and the weights are named as in that."""

    root: Any
    inputs: dict[str, Input]
    function: Callable[[Tensors], Tensors]
    state: Sequence[State] = ()
    usual_sizes: Mapping[str, int] = field(default_factory=dict)
    """What the model was trained at, for the free sizes that its code may yet fix."""
    fallback: Callable[[Tensors], Tensors] | None = None
    """A slower way to the same results, in case ``function`` cannot be traced."""

    @property
    def examples(self) -> Tensors:
        return {name: x.example for name, x in self.inputs.items()}

    def giving(self, outputs: Sequence[str]) -> Call:
        def function(inputs: Tensors) -> Tensors:
            return {name: y for name, y in self.function(inputs).items() if name in outputs}

        return replace(self, function=function)

    def module(self) -> Any:
        """A module that has the root's class name, children and weights, and makes this call."""

        kind, names = inspect.Parameter.POSITIONAL_OR_KEYWORD, map(parameter_name, self.inputs)
        signature = inspect.Signature([inspect.Parameter(x, kind) for x in ("self", *names)])

        def forward(*args: Any, **kwargs: Any) -> Tensors:
            _, *tensors = signature.bind(*args, **kwargs).args
            return self.function(dict(zip(self.inputs, tensors)))

        vars(forward)["__signature__"] = signature
        module = type(type(self.root).__name__, (torch.nn.Module,), {"forward": forward})()
        for table in ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set"):
            vars(module)[table] = vars(self.root)[table]
        return module.eval()


def parameter_name(name: str) -> str:
    """What the module of a call takes an input as."""
    return name.replace(".", "_")


def parameters(module: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(module.forward).parameters


def run(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a model to learn something of it."""
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        return function(*args, **kwargs)
