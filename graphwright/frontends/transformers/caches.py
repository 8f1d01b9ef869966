"""transformers' cache objects, to and from flat tensors under optimum's names."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from transformers import cache_utils

from graphwright.errors import UnsupportedError
from graphwright.frontends.transformers.calls import Tensors

PAST, PRESENT = "past_key_values", "present"


class _KeysAndValues(cache_utils.DynamicLayer):
    """A layer that keeps every position, and whose length is a size and never a test for zero.

    A sliding window is then the work of the mask alone, as it is within a prompt.
    """

    def get_seq_length(self) -> Any:
        return self.keys.shape[-2] if self.is_initialized else 0


class _Convolution(cache_utils.LinearAttentionLayer):
    """The last inputs of a causal convolution. Zeros stand for its padding."""

    def get_seq_length(self) -> Any:
        return self.length


_WINDOWS = (cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer)


@dataclass(frozen=True)
class Layout:
    """What the layers of one cache hold. ``side`` is the word in an encoder-decoder's names."""

    kinds: tuple[tuple[str, ...], ...]
    side: str = ""

    @classmethod
    def of(cls, cache: Any, side: str = "") -> Layout:
        """The layout of a cache that a model has filled."""
        if not isinstance(cache, cache_utils.Cache):
            raise UnsupportedError(f"its cache is a {type(cache).__name__}")
        layout = cls(tuple(map(_kinds, cache.layers)), side)
        if not any("key" in kinds for kinds in layout.kinds):
            raise UnsupportedError("its cache holds no keys and values")
        return layout

    def flatten(self, cache: Any, prefix: str) -> Tensors:
        return {
            name: _tensor(cache.layers[index], kind) for name, index, kind in self._places(prefix)
        }

    def build(self, inputs: Tensors) -> Any:
        """A cache that holds the past in ``inputs``."""
        held: list[Tensors] = [{} for _ in self.kinds]
        for name, index, kind in self._places(PAST):
            held[index][kind] = inputs[name]
        cache = cache_utils.DynamicCache()
        cache.layers = [_layer(tensors, self.length(inputs)) for tensors in held]
        return cache

    def length(self, inputs: Tensors) -> Any:
        return next(inputs[name] for name in self.growing()).shape[2]

    def growing(self) -> list[str]:
        """The inputs whose third axis counts positions."""
        return [name for name, _, kind in self._places(PAST) if kind != "conv"]

    def _places(self, prefix: str) -> Iterator[tuple[str, int, str]]:
        for index, kinds in enumerate(self.kinds):
            for kind in kinds:
                yield ".".join(filter(None, (prefix, str(index), self.side, kind))), index, kind


def _kinds(layer: Any) -> tuple[str, ...]:
    if type(layer) in _WINDOWS or isinstance(layer, cache_utils.DummyLayer):
        if layer.keys is not None and layer.keys.ndim != 4:
            raise UnsupportedError(f"its keys have {layer.keys.ndim} axes")
        return () if layer.keys is None else ("key", "value")
    if not isinstance(layer, cache_utils.LinearAttentionLayer):
        raise UnsupportedError(f"its cache has a {type(layer).__name__}")
    if any(layer.is_recurrent_states_initialized.values()):
        raise UnsupportedError("its cache holds the state of a recurrence")
    if type(layer) is not cache_utils.LinearAttentionLayer or layer.number_of_states != 1:
        raise UnsupportedError(f"its cache has a {type(layer).__name__} with several states")
    return () if layer.conv_states[0] is None else ("conv",)


def _tensor(layer: Any, kind: str) -> Any:
    return layer.conv_states[0] if kind == "conv" else getattr(layer, f"{kind}s")


def _layer(tensors: Tensors, length: Any) -> Any:
    if "conv" in tensors:
        layer, past = _Convolution(), tensors["conv"]
        layer.length, layer.dtype, layer.device = length, past.dtype, past.device
        layer.conv_states[0], layer.conv_kernel_size[0] = torch.clone(past), past.shape[-1]
        layer.is_conv_states_initialized[0] = layer.has_previous_state[0] = True
        return layer
    layer = _KeysAndValues()
    if tensors:
        layer.keys, layer.values, layer.is_initialized = tensors["key"], tensors["value"], True
        layer.device = layer.keys.device
    return layer
