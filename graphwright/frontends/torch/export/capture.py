"""Exporting a live module with ``torch.export``."""

from __future__ import annotations

import io
import logging
import re
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from graphwright import errors
from graphwright.errors import GraphwrightError, InputError, UnsupportedError
from graphwright.frontends.torch.aten.registry import EXPORT_CONTEXTS
from graphwright.frontends.torch.export.conditions import watching_branches, watching_slices
from graphwright.frontends.torch.export.program import Labels, convert, user_inputs
from graphwright.frontends.torch.export.signature import argument_names, input_names
from graphwright.frontends.torch.versions import require_export
from graphwright.ir import Graph
from graphwright.ir.types import Array
from graphwright.runtime.frameworks.torch import to_numpy

Symbols = dict[tuple[str, int], str]
_LIBRARIES = (Path(torch.__file__).parent, Path(errors.__file__).parent)


def trace(
    module: Any,
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    dynamic: Mapping[str, Mapping[int, str]] | None = None,
    *,
    gaps: bool = False,
) -> Graph:
    """The simplified graph of a torch module in eval mode, which shares the module's weights.

    ``dynamic`` names the symbolic axes of inputs, as in ``{"x": {0: "batch"}}``. The items of a
    container ``x`` are the inputs ``x_0``, ``x_1`` or ``x_key``. With ``gaps`` the graph is about
    to be cut, and an op that cannot be converted leaves a gap in it.
    """
    require_export()
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"a torch.nn.Module is needed, not {type(module).__name__}")
    args, kwargs = tuple(args) if isinstance(args, tuple | list) else (args,), dict(kwargs or {})
    names = input_names(argument_names(module.forward, len(args)), args, kwargs)
    leaves, spec = pytree.tree_flatten((args, kwargs))
    examples = {
        name: torch.from_numpy(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf
        for name, leaf in zip(names, leaves)
    }
    symbols = _symbols(dynamic or {}, examples)
    shapes = torch.export.ShapesCollection()
    for name, example in examples.items():
        if isinstance(example, torch.Tensor):
            axes = [axis for owner, axis in symbols if owner == name]
            examples[name] = _stand_in(example, axes)
            shapes[examples[name]] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    args, kwargs = pytree.tree_unflatten(examples.values(), spec)
    with _exporting(module), watching_branches() as conditions, watching_slices(conditions):
        program = torch.export.export(module, args, kwargs, dynamic_shapes=shapes, strict=False)
    _check_symbolic(dict(zip(names, user_inputs(program))), symbols)
    classes = {path: type(m).__name__ for path, m in module.named_modules(remove_duplicate=False)}
    with _quiet():
        graph = convert(program, Labels(names, symbols, classes), conditions, gaps)
    graph.name = type(module).__name__
    return graph


def named_examples(
    module: Any, args: Any, kwargs: Mapping[str, Any], dynamic: Mapping[str, Mapping[int, str]]
) -> list[tuple[Array, dict[int, str]]]:
    """Each input of the example, and the names of its symbolic axes."""
    names = input_names(argument_names(module.forward, len(args)), args, kwargs)
    leaves = pytree.tree_leaves((args, kwargs))
    arrays = {
        name: x if isinstance(x, np.ndarray) else to_numpy(x, copy=False)
        for name, x in zip(names, leaves)
        if _is_input(x)
    }
    shapes = {name: torch.empty(x.shape, device="meta") for name, x in arrays.items()}
    symbols = _symbols(dynamic, shapes).items()
    return [
        (x, {axis: size for (owner, axis), size in symbols if owner == name})
        for name, x in arrays.items()
    ]


def call_with(module: Any, args: Any, kwargs: Mapping[str, Any], *tensors: Any) -> Any:
    """Call the module with ``tensors`` in place of those in the example."""
    given = iter(tensors)
    args, kwargs = pytree.tree_map(lambda x: next(given) if _is_input(x) else x, (args, kwargs))
    return module(*args, **kwargs)


def _is_input(leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor | np.ndarray)


def _symbols(dynamic: Mapping[str, Mapping[int, str]], examples: dict[str, Any]) -> Symbols:
    tensors = {name: x for name, x in examples.items() if isinstance(x, torch.Tensor)}
    symbols: Symbols = {}
    sizes: dict[str, int] = {}
    for name, axes in dynamic.items():
        if name not in tensors:
            raise InputError(f"dynamic names {name!r}, but the inputs are {', '.join(tensors)}")
        if not isinstance(axes, Mapping) or not all(isinstance(x, str) for x in axes.values()):
            raise InputError(f"dynamic must name the axes of {name}, as in {{0: 'batch'}}")
        shape = tensors[name].shape
        for axis, symbol in axes.items():
            if axis not in range(-len(shape), len(shape)):
                raise InputError(f"dynamic names axis {axis!r} of {name}, which has {len(shape)}")
            if sizes.setdefault(symbol, shape[axis]) != shape[axis]:
                raise InputError(
                    f"{symbol} is both {sizes[symbol]} and {shape[axis]} in the example inputs"
                )
            symbols[name, axis % len(shape)] = symbol
    return symbols


def _stand_in(example: Any, axes: Sequence[int]) -> Any:
    """A contiguous tensor that is no other input, and has no symbolic size that torch would fix."""
    shape = [max(size, 2) if axis in axes else size for axis, size in enumerate(example.shape)]
    result = example.new_zeros(shape)
    return result.copy_(example.detach()) if example.numel() else result


def _check_symbolic(placeholders: dict[str, Any], symbols: Symbols) -> None:
    for (name, axis), symbol in symbols.items():
        size = placeholders[name].meta["val"].shape[axis]
        if isinstance(size, int) or size.node.expr.is_number:
            raise UnsupportedError(
                f"{symbol} (axis {axis} of {name}) cannot be symbolic: the model fixes it at {size}"
            )


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep torch's warnings, logs and partial graphs off the terminal."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


@contextmanager
def _exporting(module: Any) -> Iterator[None]:
    """Put the module in eval mode for the block, and turn any failure into one message."""
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        with ExitStack() as stack:
            for context in (_quiet(), torch.no_grad(), *(c(module) for c in EXPORT_CONTEXTS)):
                stack.enter_context(context)
            yield
    except GraphwrightError:
        raise
    except Exception as error:
        message = f"torch.export cannot trace {type(module).__name__}: {_cause(error)}"
        raise UnsupportedError(message) from error
    finally:
        for part, training in modes.items():
            part.training = training


def _cause(error: Exception) -> str:
    if isinstance(error, GuardOnDataDependentSymNode):
        cause = (
            "Python needs a value from the data; use torch.where, torch.cond or torch.while_loop"
        )
    elif found := re.match(r"Found <class '(.*)'> in output", str(error)):
        cause = f"it returns a {found[1]}, but only tensors, tuples, lists and dicts can be outputs"
        cause += "; pass use_cache=False" * found[1].endswith("Cache")
    elif re.search("'indices' to have .* but got torch.(float|FloatTensor)", str(error)):
        cause = "it indexes with floats; give such an input its dtype, as in --shape ids=2,8:int64"
    else:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        is_library = any(map(Path(frame.filename).is_relative_to, _LIBRARIES))
        if frame.line and not is_library:
            return f"{cause}\n  {frame.filename}:{frame.lineno}: {frame.line}"
    return cause
