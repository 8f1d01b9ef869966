"""Random tensors. The distributions are torch's; the streams of numbers are not."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from graphwright.ir import Value, op
from graphwright.ir.types import FLOAT32, FLOAT64, INT64, DType, is_float
from graphwright.runtime.tensors.core import tracing
from graphwright.runtime.tensors.core.dtypes import DTYPES
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.lowering import lowered
from graphwright.runtime.tensors.core.numbers import integers
from graphwright.runtime.tensors.core.tensor import Tensor, method
from graphwright.runtime.tensors.creation.filled import zeros
from graphwright.runtime.tensors.creation.support import (
    chosen_dtype,
    dense,
    is_meta,
    like,
    sizes_of,
)
from graphwright.runtime.tensors.pointwise.support import is_number

__all__ = [
    "Generator", "bernoulli", "manual_seed", "multinomial", "normal", "rand", "rand_like",
    "randint", "randint_like", "randn", "randn_like", "randperm",
]  # fmt: skip


class Generator:
    """A stream for eager draws. A traced draw is a node, which draws anew in each run."""

    seedings = 0
    """How often any stream was seeded. The numbers that follow are not those of torch."""
    seed_offset = 0
    """Added to each seed, to find out which tensors depend on those numbers."""

    def __init__(self, device: Any = None) -> None:
        self.stream = np.random.default_rng()

    def manual_seed(self, seed: int) -> Self:
        Generator.seedings += 1
        self.stream = np.random.default_rng((int(seed) + self.seed_offset) % 2**64)
        return self


default_generator = Generator()
manual_seed = default_generator.manual_seed


@lowered
def _traced_draw(sizes: list[Any], is_normal: bool, dtype: DType) -> Value:
    return (op.RandomNormal if is_normal else op.RandomUniform)(integers(sizes), dtype=dtype)


def _draw(is_normal: bool, *size: Any, generator: Generator | None = None, **options: Any) -> Any:
    sizes, dtype = sizes_of(size, options), chosen_dtype(options, FLOAT32)
    if not is_float(dtype):
        raise TorchError(f"these random numbers are floats, and cannot be of {dtype}")
    wide = FLOAT64 if dtype == FLOAT64 else FLOAT32
    if tracing.active() is not None:
        drawn = _traced_draw(sizes, is_normal, wide)
    elif is_meta(options):
        return zeros(sizes, **options)
    else:
        stream = (generator or default_generator).stream
        drawn = dense((stream.standard_normal if is_normal else stream.random)(sizes, wide))
    if dtype != wide and not is_normal:
        # Rounding to half precision must not reach 1.
        drawn = drawn.clamp(max=float(np.nextafter(dtype.type(1), dtype.type(0))))
    return drawn.to(DTYPES[dtype])


rand, randn = partial(_draw, False), partial(_draw, True)
rand_like, randn_like = partial(like, rand), partial(like, randn)


def _moved(x: Any, scale: Any, shift: Any) -> Any:
    x = x if is_number(scale, 1) else x * scale
    return x if is_number(shift, 0) else x + shift


def randint(low: Any = 0, high: Any = None, size: Any = None, **options: Any) -> Any:
    if size is None:
        high, size = None, high
    if high is None:
        low, high = 0, low
    if isinstance(high - low, int) and high <= low:
        raise TorchError(f"randint needs low < high, not {low} and {high}")
    dtype = options.pop("dtype", None) or DTYPES[INT64]
    steps = rand(size, dtype=DTYPES[FLOAT64], **options) * (high - low)
    return _moved(steps.to(DTYPES[INT64]), 1, low).to(dtype)


def randint_like(input: Tensor, low: Any = 0, high: Any = None, **options: Any) -> Tensor:
    return like(partial(randint, low, high), input, **options)


def randperm(n: Any, *, dtype: Any = None, **options: Any) -> Any:
    return rand(n, dtype=DTYPES[FLOAT64], **options).argsort().to(dtype or DTYPES[INT64])


def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, **options: Any) -> Any:
    noise = randn_like(mean + std, **options) if size is None else randn(size, **options)
    return _moved(noise, std, mean)


@method()
def bernoulli(input: Tensor, p: Any = None, *, generator: Generator | None = None) -> Any:
    dtype = DTYPES[FLOAT64 if input.numpy_dtype == FLOAT64 else FLOAT32]
    draws = rand(input.shape, dtype=dtype, generator=generator)
    return (draws < (input if p is None else p)).to(input.dtype)


@method()
def multinomial(
    input: Any, num_samples: Any, replacement: bool = False, *, generator: Generator | None = None
) -> Any:
    if input.ndim not in (1, 2):
        raise TorchError("multinomial needs a vector or a matrix of weights")
    weights = input.to(DTYPES[FLOAT64])
    if not weights.is_traced:
        totals = weights.array.sum(-1)
        if (weights.array < 0).any() or not (np.isfinite(totals) & (totals > 0)).all():
            raise TorchError("multinomial needs finite weights of at least 0, with a positive sum")
    uniform = partial(rand, dtype=weights.dtype, generator=generator)
    if not replacement:
        # Efraimidis and Spirakis: the largest weights over exponential draws are a sample.
        return (weights / -uniform(input.shape).log()).topk(num_samples).indices
    totals = weights.cumsum(-1).unsqueeze(-2)
    draws = uniform(*input.shape[:-1], num_samples, 1) * totals.amax(-1, keepdim=True)
    return (totals <= draws).sum(-1)


def _refill(x: Tensor, draw: Callable[..., Any], scale: Any, shift: Any, generator: Any) -> Tensor:
    if is_meta({}):
        return x
    noise = draw(x.shape, dtype=x.dtype, generator=generator)
    return x.write(_moved(noise, scale, shift).to(x.dtype))


@method()
def normal_(input: Tensor, mean: Any = 0.0, std: Any = 1.0, *, generator: Any = None) -> Tensor:
    return _refill(input, randn, std, mean, generator)


@method()
def uniform_(input: Tensor, low: Any = 0.0, to: Any = 1.0, *, generator: Any = None) -> Tensor:
    return _refill(input, rand, to - low, low, generator)


@method()
def bernoulli_(input: Tensor, p: Any = 0.5, *, generator: Any = None) -> Tensor:
    return input.write(bernoulli(input, p, generator=generator))
