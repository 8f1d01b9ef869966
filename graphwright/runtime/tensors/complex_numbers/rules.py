"""How each function takes complex operands, given how it takes real ones.

A rule gets the real function, and then its arguments. The names are those of PyTorch's API and of
ATen's ops, which agree in their leading arguments.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from graphwright.runtime.tensors.complex_numbers import maths
from graphwright.runtime.tensors.complex_numbers.maths import parts
from graphwright.runtime.tensors.complex_numbers.tensor import (
    ComplexDType,
    ComplexTensor,
    from_parts,
    is_complex,
    view_as_complex,
)
from graphwright.runtime.tensors.core import dtypes
from graphwright.runtime.tensors.core.errors import TorchError, unsupported
from graphwright.runtime.tensors.core.lowering import map_nested
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.creation.filled import zeros_like

Rule = Callable[..., Any]

_ITEM_KEYWORDS = {"input", "tensors", "other", "value", "values", "src", "source", "fill_value"}
"""The names that operands have when they are given by keyword."""


def _real_form(x: Any) -> Any:
    """An argument that gives only a shape or a precision."""
    if isinstance(x, ComplexDType):
        return x.part
    if isinstance(x, complex):
        raise unsupported("graphwright has no complex number for this argument")
    return x.real if isinstance(x, ComplexTensor) else x


def _is_real_dtype(x: Any) -> bool:
    """Whether ``x`` is like ``torch.float32``, ``float``, ``torch.FloatTensor`` or its name."""
    return isinstance(x, dtypes.dtype | type) or (isinstance(x, str) and x.startswith("torch."))


def _joined(real: Any, imag: Any) -> Any:
    if isinstance(real, list | tuple):
        return type(real)(map(_joined, real, imag))
    if not isinstance(real, Tensor):
        return real
    if not real.dtype.is_floating_point:
        raise unsupported(f"a complex tensor cannot have parts of {real.dtype}")
    return ComplexTensor(real, imag)


def _linear(*places: int, is_view: bool = False) -> Rule:
    """The rule of a function that only moves or adds the items of its arguments at ``places``."""

    def rule(function: Rule, *arguments: Any, **keywords: Any) -> Any:
        given, first = [*arguments, *keywords.values()], arguments[0] if arguments else None
        if is_view and any(isinstance(x, ComplexDType | dtypes.dtype) for x in given):
            raise unsupported("a view as this dtype needs view_as_real or view_as_complex")
        if is_view and isinstance(first, Tensor):  # The complex argument gives only a shape.
            shapes = {key: _real_form(x) for key, x in keywords.items()}
            return function(*map(_real_form, arguments), **shapes)
        if _is_real_dtype(keywords.get("dtype")):
            raise unsupported("take the real part of a complex tensor before giving a real dtype")
        if any(isinstance(x, str) and x == "multiply" for x in given):
            raise unsupported("graphwright has no scatter that multiplies complex numbers")
        both = [parts(x) if i in places else [_real_form(x)] * 2 for i, x in enumerate(arguments)]
        named = {
            key: parts(x) if key in _ITEM_KEYWORDS and not is_view else [_real_form(x)] * 2
            for key, x in keywords.items()
        }
        real, imag = (
            function(*(x[i] for x in both), **{key: x[i] for key, x in named.items()})
            for i in (0, 1)
        )
        if isinstance(first, ComplexTensor) and real is first.real and imag is first.imag:
            return first
        result = _joined(real, imag)
        return result if is_view or result is None else from_parts(real, imag)

    return rule


def _multilinear(function: Rule, *arguments: Any, **keywords: Any) -> Any:
    """A product, with a term for each choice of a part from each complex operand."""
    operands: list[Any] = []
    map_nested(operands.append, [arguments, list(keywords.values())])
    terms: list[list[Any]] = [[], [], [], []]
    for choice in itertools.product((0, 1), repeat=sum(map(is_complex, operands))):
        pick = functools.partial(_next_part, iter(choice))
        given = map_nested(pick, arguments)
        terms[sum(choice) % 4].append(function(*given, **{k: pick(x) for k, x in keywords.items()}))
    real, imag = (
        functools.reduce(operator.sub, terms[i + 2], functools.reduce(operator.add, terms[i]))
        for i in (0, 1)
    )
    return from_parts(real, imag)


def _next_part(choices: Any, x: Any) -> Any:
    return parts(x)[next(choices)] if is_complex(x) else x


def _layer(
    function: Rule, input: Any, weight: Any, bias: Any = None, *rest: Any, **named: Any
) -> Any:
    """A linear layer or a convolution. Each part of the bias joins one term."""
    (a, b), (c, d), (e, f) = parts(input), parts(weight), parts(bias)

    def term(x: Any, w: Any, offset: Any = None) -> Any:
        return function(x, w, offset, *rest, **named)

    return from_parts(term(a, c, e) - term(b, d), term(a, d, f) + term(b, c))


def _converted(function: Rule, x: Any, *arguments: Any, **keywords: Any) -> Any:
    """A cast. One to real numbers drops the imaginary part."""
    given = [*arguments, *keywords.values()]

    def convert(part: Any) -> Any:
        named = {key: _real_form(y) for key, y in keywords.items()}
        return function(part, *map(_real_form, arguments), **named)

    if not any(isinstance(y, Tensor) or _is_real_dtype(y) for y in given):
        real, imag = map(convert, parts(x))
        is_same = isinstance(x, ComplexTensor) and real is x.real
        return x if is_same else from_parts(real.clone(), imag)
    real = convert(x.real)
    return ~maths.equal(x, 0) if real.numpy_dtype.kind == "b" else real.clone()


def _filled(function: Rule, *arguments: Any, **keywords: Any) -> Any:
    """A factory of real items, such as zeros."""
    named = {key: _real_form(x) for key, x in keywords.items()}
    real = function(*map(_real_form, arguments), **named)
    return real if _is_real_dtype(keywords.get("dtype")) else from_parts(real, zeros_like(real))


def _norm(function: Rule, input: Any, *arguments: Any, **keywords: Any) -> Any:
    if "nuc" in [x for x in (*arguments, *keywords.values()) if isinstance(x, str)]:
        raise unsupported("graphwright has no nuclear norm of a complex matrix")
    named = {key: _real_form(x) for key, x in keywords.items()}
    return function(maths.absolute(input), *arguments, **named)


def _formula(formula: Rule) -> Rule:
    return lambda _, *arguments, **keywords: formula(*arguments, **keywords)


def _contiguous(function: Rule, z: Any, **keywords: Any) -> Any:
    if z.pairs is not None and not z.pairs.is_traced:
        return z if z.pairs.is_contiguous() else view_as_complex(z.pairs.contiguous())
    real, imag = function(z.real, **keywords), function(z.imag, **keywords)
    return z if real is z.real and imag is z.imag else from_parts(real.clone(), imag.clone())


_VIEWS = """
    __getitem__ alias broadcast_to chunk cpu detach diagonal expand expand_as flatten lift_fresh
    linalg_diagonal moveaxis movedim mT narrow numpy_T permute reshape reshape_as resolve_conj
    resolve_neg select slice split split_with_sizes squeeze swapaxes t tensor_split transpose unbind
    unflatten unfold unsqueeze view view_as _unsafe_view
"""
_LINEAR = {
    (0,): """
        cat clone concat concatenate cumsum diag diag_embed flip gather hstack index index_select
        lift_fresh_copy mean neg negative read_shape repeat repeat_interleave roll stack sum tensor
        tile trace tril triu vstack zero
    """,
    (
        0,
        1,
    ): "add copy diagonal_scatter fill full_like rsub select_scatter slice_scatter sub subtract",
    (0, 2): "__setitem__ constant_pad_nd index_put masked_fill new_full",
    (0, 3): "index_add index_copy pad scatter scatter_add",
    (1,): "full",
    (1, 2): "where",
}
_MULTILINEAR = """
    bmm dot einsum ger inner kron linalg_matmul matmul mm mul multiply mv outer tensordot
"""
_LAYERS = "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d linear"
_FACTORIES = """
    empty empty_like eye new_empty new_ones new_zeros ones ones_like zeros zeros_like
"""
_FORMULAS: dict[str, Rule] = {
    "abs absolute": maths.absolute,
    "div divide true_divide": maths.divide,
    "reciprocal": lambda z: maths.divide(1, z),
    "exp": maths.exp,
    "log": maths.log,
    "sqrt": maths.sqrt,
    "rsqrt": lambda z: maths.divide(1, maths.sqrt(z)),
    "pow": maths.power,
    "square": lambda z: z * z,
    "sgn": maths.sign,
    "sin": maths.sin,
    "cos": maths.cos,
    "tanh": maths.tanh,
    "sigmoid": lambda z: maths.divide(1, 1 + maths.exp(-z)),
    "eq": maths.equal,
    "ne": lambda x, y: ~maths.equal(x, y),
    "isnan": lambda z: z.real.isnan() | z.imag.isnan(),
    "isinf": lambda z: z.real.isinf() | z.imag.isinf(),
    "isfinite": lambda z: z.real.isfinite() & z.imag.isfinite(),
    "isreal": lambda z: z.imag == 0,
    "is_complex": lambda z: True,
    "is_floating_point": lambda z: False,
    "vdot": lambda x, y: maths.conj(x).dot(y),
}

RULES: dict[str, Rule] = {
    name: rule
    for names, rule in (
        (_VIEWS, _linear(0, is_view=True)),
        *((names, _linear(*places)) for places, names in _LINEAR.items()),
        (_MULTILINEAR, _multilinear),
        (_LAYERS, _layer),
        (_FACTORIES, _filled),
        ("to type type_as _to_copy", _converted),
        ("float double half bfloat16", lambda function, z: function(z.real).clone()),
        ("bool", lambda _, z: ~maths.equal(z, 0)),
        ("norm linalg_vector_norm", _norm),
        ("contiguous", _contiguous),
        *((names, _formula(formula)) for names, formula in _FORMULAS.items()),
    )
    for name in names.split()
}

RESHAPE_IN_PLACE = ("squeeze", "t", "transpose", "unsqueeze")
"""The functions whose in-place forms change the shape, and write no item."""


def written(target: Any, result: Any) -> Any:
    """``target``, after an in-place operation whose ``result`` is complex."""
    if not isinstance(target, ComplexTensor):
        raise TorchError(f"a complex result cannot be written into a {target.dtype} tensor")
    target.real, target.imag = result.real, result.imag
    return target
