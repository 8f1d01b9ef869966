"""The inputs of a decoder that follow from the tokens before: its mask and its positions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.ports import Ports
from graphwright.ir.types import Array, TensorType, is_float
from graphwright.runtime.casting import as_array

MASK, POSITIONS = "attention_mask", "position_ids"
_TOKENS = ("input_ids", "inputs_embeds")
_CACHE = "past_key_values"


@dataclass(frozen=True)
class History:
    """What a decoder with optimum's ports has seen. Its cache may be shorter, if that slides."""

    types: Mapping[str, TensorType]
    tokens: str
    """The input that holds the new tokens."""
    mask: Array | None = None
    """For each row and each token so far, whether it is not padding."""
    positions: Array | None = None
    """For each row, the position of its next token."""

    @classmethod
    def of(cls, ports: Ports) -> History | None:
        """The history before the first call, or None for a model that is no such decoder."""
        types = {
            name: type_
            for name, type_ in ports.without_state().inputs
            if isinstance(type_, TensorType)
            and len(type_.shape or ()) in (2, 2 + (name in _TOKENS))
        }
        if MASK in types and is_float(types[MASK].dtype):  # It may be one that is added.
            del types[MASK]
        tokens = next((name for name in _TOKENS if name in types), None)
        has_cache = any(pair.input.startswith(_CACHE) for pair in ports.state)
        return cls(types, tokens) if tokens and has_cache else None

    def extended(self, inputs: Mapping[str, Any]) -> tuple[Mapping[str, Any], History]:
        """``inputs`` with the mask and the positions filled in, and the history after that call."""
        tokens = self._given(inputs, self.tokens)
        if tokens is None:
            raise InputError(f"missing input {self.tokens!r}")
        rows, length = tokens.shape[:2]
        before = np.ones((rows, 0), bool) if self.mask is None else self.mask
        if len(before) != rows:
            raise InputError(
                f"the stream has {len(before)} rows so far, and {self.tokens!r} has {rows}. "
                "To start anew, call reset()"
            )
        given = self._given(inputs, MASK)
        mask = self._whole_mask(given, before, length)
        new = mask[:, before.shape[1] :]
        is_padded = given is not None and not new.all()
        start = np.zeros((rows, 1), np.int64) if self.positions is None else self.positions
        positions = self._given(inputs, POSITIONS)
        if positions is None:
            counts = np.cumsum(new, axis=1) - 1 if is_padded else np.arange(length)
            positions = np.maximum(start + counts, 0)
        elif positions.shape[1] != length or len(positions) not in (1, rows):
            raise InputError(
                f"input {POSITIONS!r} must have shape {[rows, length]}, not {list(positions.shape)}"
            )
        if is_padded:
            last = length - 1 - np.argmax(new[:, ::-1], axis=1, keepdims=True)
            following = np.take_along_axis(np.broadcast_to(positions, new.shape), last, 1) + 1
            start = np.where(new.any(axis=1, keepdims=True), following, start)
        elif length:
            start = np.empty_like(start)
            start[:] = positions[:, -1:] + 1
        filled = {MASK: new if self._masks_only_new else mask, POSITIONS: positions}
        cast = {k: x.astype(self.types[k].dtype) for k, x in filled.items() if k in self.types}
        return {**inputs, **cast}, History(self.types, self.tokens, mask, start)

    @property
    def _masks_only_new(self) -> bool:
        """Whether the model's mask is as long as its tokens, as in one that does not attend."""
        shapes = [self.types[name].shape for name in (MASK, self.tokens) if name in self.types]
        lengths = [shape[1] for shape in shapes if shape]
        return len(lengths) == 2 and lengths[0] == lengths[1]

    def _given(self, inputs: Mapping[str, Any], name: str) -> Array | None:
        if name not in self.types or inputs.get(name) is None:
            return None
        type_ = self.types[name]
        array = as_array(inputs[name], type_.dtype, f"input {name!r}")
        if array.ndim != len(type_.shape or ()):
            wanted = list(type_.shape or ())
            raise InputError(f"input {name!r} must have shape {wanted}, not {list(array.shape)}")
        return array

    @staticmethod
    def _whole_mask(given: Array | None, before: Array, length: int) -> Array:
        """A mask that is given covers all the tokens so far, or only the new ones."""
        rows, seen = before.shape
        mask = np.ones((rows, length), bool) if given is None else given != 0
        if mask.shape == (rows, seen + length):
            return mask
        if mask.shape != (rows, length):
            shapes = " or ".join(dict.fromkeys(str([rows, n + length]) for n in (seen, 0)))
            raise InputError(f"input {MASK!r} must have shape {shapes}, not {list(mask.shape)}")
        return np.concatenate([before, mask], axis=1)
