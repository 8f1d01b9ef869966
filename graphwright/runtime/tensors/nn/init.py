"""``torch.nn.init``: torch's distributions, though not its random stream."""

from __future__ import annotations

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from graphwright.runtime.tensors.basics.devices import get_default_device
from graphwright.runtime.tensors.core.errors import TorchError
from graphwright.runtime.tensors.core.tensor import Tensor
from graphwright.runtime.tensors.creation.randomness import default_generator

__all__ = [
    "_calculate_fan_in_and_fan_out", "calculate_gain", "constant_", "eye_", "kaiming_normal_",
    "kaiming_uniform_", "normal_", "ones_", "orthogonal_", "trunc_normal_", "uniform_",
    "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip

_GAINS = {"linear": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def _fill(tensor: Tensor, items: Callable[[Any], Any]) -> Tensor:
    """Under ``torch.device("meta")`` the weights are about to be replaced, so nothing is drawn."""
    if get_default_device().type != "meta":
        tensor.array[...] = items(tensor.dims)
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    return _fill(tensor, lambda _: val)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    return _fill(tensor, lambda shape: np.eye(*shape))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    return _fill(
        tensor, lambda shape: default_generator.stream.random(shape, np.float32) * (b - a) + a
    )


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    return _fill(
        tensor,
        lambda shape: default_generator.stream.standard_normal(shape, np.float32) * std + mean,
    )


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Tensor:
    def draw(shape: Any) -> Any:
        items = default_generator.stream.normal(mean, std, shape)
        outside = (items < a) | (items > b)
        shares = default_generator.stream.uniform(normal.cdf(a), normal.cdf(b), outside.sum())
        items[outside] = [normal.inv_cdf(share) for share in shares]
        return items

    normal = NormalDist(mean, std)
    return _fill(tensor, draw)


def orthogonal_(tensor: Tensor, gain: float = 1) -> Tensor:
    def draw(shape: Any) -> Any:
        rows, columns = shape[0], math.prod(shape[1:])
        q, r = np.linalg.qr(
            default_generator.stream.standard_normal((max(rows, columns), min(rows, columns)))
        )
        q = q * np.sign(r.diagonal()) * gain
        return (q.T if rows < columns else q).reshape(shape)

    return _fill(tensor, draw)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS and not nonlinearity.startswith("conv"):
        raise TorchError(f"there is no gain for the nonlinearity {nonlinearity}")
    return _GAINS.get(nonlinearity, 1.0)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """torch's name, which hand-written layers call although it is private."""
    if tensor.ndim < 2:
        raise TorchError("the fans of a tensor with fewer than two axes are not defined")
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def _xavier_deviation(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _kaiming_deviation(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan = _calculate_fan_in_and_fan_out(tensor)[mode == "fan_out"]
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))


def _centred_uniform(tensor: Tensor, deviation: float) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * deviation, math.sqrt(3) * deviation)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return _centred_uniform(tensor, _xavier_deviation(tensor, gain))


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    return normal_(tensor, 0, _xavier_deviation(tensor, gain))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    return _centred_uniform(tensor, _kaiming_deviation(tensor, a, mode, nonlinearity))


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    return normal_(tensor, 0, _kaiming_deviation(tensor, a, mode, nonlinearity))
