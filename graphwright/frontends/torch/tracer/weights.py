"""The stand-in for the safetensors package."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace

from graphwright.frontends.common.safetensors import read_safetensors
from graphwright.runtime.torch import Tensor


def load_file(
    filename: Path | str, device: object = "cpu", *, backend: str = "mmap"
) -> dict[str, Tensor]:
    """The tensors of a file, mapped into memory."""
    arrays = read_safetensors(Path(filename), large_read_only=True)
    return {key: Tensor.from_array(x) for key, x in arrays.items()}


SAFETENSORS = SimpleNamespace(
    __name__="graphwright.runtime.safetensors",
    torch=SimpleNamespace(__name__="graphwright.runtime.safetensors.torch", load_file=load_file),
)
