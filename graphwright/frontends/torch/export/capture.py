"""Tracing a live module of real torch, with ``torch.export`` or in torch's dispatcher."""

from __future__ import annotations

import io
import logging
import re
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from graphwright import errors
from graphwright.errors import GraphwrightError, InputError, UnsupportedError
from graphwright.frontends.torch.aten.registry import EXPORT_CONTEXTS
from graphwright.frontends.torch.export.conditions import (
    Condition,
    watching_branches,
    watching_slices,
)
from graphwright.frontends.torch.export.program import Labels, convert, user_inputs
from graphwright.frontends.torch.export.signature import (
    argument_names,
    axes_by_leaf,
    input_names,
    without_dataclasses,
)
from graphwright.frontends.torch.limits import FixedSizeError
from graphwright.frontends.torch.versions import require_export
from graphwright.ir import Graph
from graphwright.ir.types import Array
from graphwright.runtime.frameworks.torch import to_numpy
from graphwright.runtime.tensors.core.tracing import KEEPS_NO_STATE

EXPORT, DISPATCHER = "torch.export", "PyTorch's dispatcher"
_NEEDS_DATA = "Python needs a value from the data"
Symbols = dict[tuple[str, int], str]
_LIBRARIES = (Path(torch.__file__).parent, Path(errors.__file__).parent)


def trace(
    module: Any,
    args: Any,
    kwargs: Mapping[str, Any] | None = None,
    dynamic: Mapping[str, Any] | None = None,
    *,
    gaps: bool = False,
    report: Callable[[str], object] = lambda tracer: None,
) -> Graph:
    """The simplified graph of a torch module in eval mode, which shares the module's weights.

    ``dynamic`` names the symbolic axes of inputs, as in ``{"x": {0: "batch"}}``. For a container
    it is nested alike, or names the items, which are the inputs ``x_0``, ``x_1`` or ``x_key``. With
    ``gaps`` the graph is about to be cut, and an op that cannot be converted leaves a gap in it.
    ``report`` is told which tracer served.
    """
    require_export()
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"a torch.nn.Module is needed, not {type(module).__name__}")
    args, kwargs = tuple(args) if isinstance(args, tuple | list) else (args,), dict(kwargs or {})
    examples, spec, symbols = _examples(module, args, kwargs, dynamic or {})
    for name, example in examples.items():
        if _is_input(example):
            axes = [axis for owner, axis in symbols if owner == name]
            tensor = (
                torch.from_numpy(example.copy()) if isinstance(example, np.ndarray) else example
            )
            examples[name] = _stand_in(tensor, axes)
    tracers: list[tuple[str, Callable[..., Graph]]]
    tracers = [(EXPORT, partial(_exported, gaps=gaps)), (DISPATCHER, _dispatched)]
    failures: dict[str, UnsupportedError] = {}
    # Export knows more ops, but on symbolic sizes it is slow, and keeps one side of each branch.
    for name, tracer in tracers[::-1] if symbols else tracers:
        try:
            graph = tracer(module, examples, spec, symbols)
        except UnsupportedError as error:
            if KEEPS_NO_STATE in str(error):
                raise
            failures[name] = error
        else:
            graph.name = type(module).__name__
            report(name)
            return graph
    is_about_data = _NEEDS_DATA in str(failures[EXPORT]) and DISPATCHER in failures
    is_clearer = is_about_data or isinstance(failures.get(DISPATCHER), FixedSizeError)
    raise failures[DISPATCHER if is_clearer else EXPORT]


def _dispatched(module: Any, examples: dict[str, Any], spec: Any, symbols: Symbols) -> Graph:
    from graphwright.frontends.torch import dispatch

    with _exporting(module, "graphwright"):
        return dispatch.trace(module, examples, spec, symbols)


def _exported(
    module: Any, examples: dict[str, Any], spec: Any, symbols: Symbols, gaps: bool
) -> Graph:
    shapes = torch.export.ShapesCollection()
    for name, example in examples.items():
        if isinstance(example, torch.Tensor):
            axes = [axis for owner, axis in symbols if owner == name]
            shapes[example] = dict.fromkeys(axes, torch.export.Dim.AUTO)
    args, kwargs = pytree.tree_unflatten(examples.values(), spec)
    with (
        _exporting(module, EXPORT),
        module.register_forward_hook(lambda *call: without_dataclasses(call[-1])),
        watching_branches() as conditions,
        watching_slices(conditions),
    ):
        program = torch.export.export(module, args, kwargs, dynamic_shapes=shapes, strict=False)
    _check_symbolic(dict(zip(examples, user_inputs(program))), symbols, conditions)
    classes = {path: type(m).__name__ for path, m in module.named_modules(remove_duplicate=False)}
    with _quiet():
        return convert(program, Labels(list(examples), symbols, classes), conditions, gaps)


def _examples(
    module: Any, args: Any, kwargs: Mapping[str, Any], dynamic: Mapping[str, Any]
) -> tuple[dict[str, Any], Any, Symbols]:
    """The leaves of the arguments by name, how they are nested, and their symbolic axes."""
    positional = argument_names(module.forward, len(args))
    leaves, spec = pytree.tree_flatten((args, kwargs))
    examples = dict(zip(input_names(positional, args, kwargs), leaves))
    axes = axes_by_leaf(dynamic, {**dict(zip(positional, args)), **kwargs})
    return examples, spec, _symbols(axes, examples)


def named_examples(
    module: Any, args: Any, kwargs: Mapping[str, Any], dynamic: Mapping[str, Any]
) -> list[tuple[Array, dict[int, str]]]:
    """Each input of the example, and the names of its symbolic axes."""
    examples, _, symbols = _examples(module, args, kwargs, dynamic)
    return [
        (
            x if isinstance(x, np.ndarray) else to_numpy(x, copy=False),
            {axis: size for (owner, axis), size in symbols.items() if owner == name},
        )
        for name, x in examples.items()
        if _is_input(x)
    ]


def call_with(module: Any, args: Any, kwargs: Mapping[str, Any], *tensors: Any) -> Any:
    """Call the module with ``tensors`` in place of those in the example."""
    given = iter(tensors)
    args, kwargs = pytree.tree_map(lambda x: next(given) if _is_input(x) else x, (args, kwargs))
    return module(*args, **kwargs)


def _is_input(leaf: Any) -> bool:
    return isinstance(leaf, torch.Tensor | np.ndarray)


def _symbols(dynamic: Mapping[str, Mapping[int, str]], examples: dict[str, Any]) -> Symbols:
    tensors = {name: x for name, x in examples.items() if _is_input(x)}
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


def _check_symbolic(
    placeholders: dict[str, Any], symbols: Symbols, conditions: Sequence[Condition]
) -> None:
    for (name, axis), symbol in symbols.items():
        size = placeholders[name].meta["val"].shape[axis]
        if isinstance(size, int) or size.node.expr.is_number:
            own = set() if isinstance(size, int) else size.node._expr.free_symbols
            places = (
                x.line for x in conditions if x.truth.free_symbols & own and x.truth.is_Equality
            )
            raise FixedSizeError(
                f"{symbol} (axis {axis} of {name}) cannot be symbolic: the model fixes it at {size}"
                + next(filter(None, places), "")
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
def _exporting(module: Any, tracer: str) -> Iterator[None]:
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
        message = f"{tracer} cannot trace {type(module).__name__}: {_cause(error)}"
        raise UnsupportedError(message) from error
    finally:
        for part, training in modes.items():
            part.training = training


def _cause(error: Exception) -> str:
    if isinstance(error, GuardOnDataDependentSymNode):
        cause = f"{_NEEDS_DATA}; use torch.where, torch.cond or torch.while_loop"
    elif found := re.match(r"Found <class '(.*)'> in output", str(error)):
        cause = f"it returns a {found[1]}, but only tensors, tuples, lists, dicts and dataclasses "
        cause += "can be outputs"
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
