"""What the kernel tests share: comparison, and epilogues beside their meaning in torch."""

from importlib.resources import files
from pathlib import Path

import torch
import torch.nn.functional as F

KERNELS = Path(str(files("graphwright") / "templates" / "c" / "kernels"))
ALPHA, BETA = 0.25, 0.75

# In the order of gw_activation.
ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": F.relu,
    "clip": lambda x: x.clamp(ALPHA, BETA),
    "leaky_relu": lambda x: F.leaky_relu(x, ALPHA),
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "hard_sigmoid": lambda x: (ALPHA * x + BETA).clamp(0, 1),
    "hard_swish": F.hardswish,
}


def unwritten(*shape):
    """An output buffer whose contents fail any comparison."""
    return torch.full(shape, 1e30)


def assert_close(actual, expected, tolerance=1e-5):
    """Within a share of the largest finite value, with NaN and infinity in the same places."""
    finite = expected[expected.isfinite()].abs()
    scale = max(finite.max().item() if finite.numel() else 0, 1e-30)
    torch.testing.assert_close(
        actual.double(), expected.double(), rtol=0, atol=tolerance * scale, equal_nan=True
    )


def with_epilogue(product, activation="relu", in_place=False, affine=False):
    """The driver's arguments for an epilogue with every part, and the result that it must give."""
    bias, residual = torch.randn(product.shape[-1]), torch.randn(product.shape)
    arguments = {
        "y": residual if in_place else unwritten(*product.shape),
        "in_place": in_place,
        "bias": bias,
        "residual": residual,
        "activation": list(ACTIVATIONS).index(activation),
        "alpha": ALPHA,
        "beta": BETA,
    }
    result = ACTIVATIONS[activation](product + bias + residual)
    if affine:
        return arguments | {"affine": True, "gain": -1.5, "shift": 0.5}, result * -1.5 + 0.5
    return arguments, result
