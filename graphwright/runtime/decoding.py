"""The inputs of a decoder that follow from the tokens before: its mask and its positions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from graphwright.errors import InputError
from graphwright.ir.decoders import MASK, POSITIONS, Decoder
from graphwright.ir.ports import Ports
from graphwright.ir.types import Array, TensorType
from graphwright.runtime.casting import as_array


class History(NamedTuple):
    """What a decoder with optimum's ports has seen. Its cache may be shorter, if that slides."""

    types: Mapping[str, TensorType]
    tokens: str
    """The input that holds the new tokens."""
    masks_only_new: bool
    """The model's mask is as long as its tokens, as in one that does not attend."""
    shape: tuple[int, int] | None = None
    """The rows, and the tokens so far in each."""
    mask: Array | None = None
    """For each row and each token so far, whether it is not padding. None stands for all ones."""
    positions: Array | None = None
    """For each row, the position of its next token. Without a mask, that is the count so far."""

    @classmethod
    def of(cls, ports: Ports) -> History | None:
        """The history before the first call, or None for a model that is no such decoder."""
        decoder = Decoder.of(ports)
        return None if decoder is None else cls(*decoder)

    def extended(self, inputs: Mapping[str, Any]) -> tuple[Mapping[str, Any], History]:
        """``inputs`` with the mask and the positions filled in, and the history after that call."""
        tokens = self._given(inputs, self.tokens)
        if tokens is None:
            raise InputError(f"missing input {self.tokens!r}")
        rows, length = tokens.shape[:2]
        had, seen = self.shape or (rows, 0)
        if had != rows:
            raise InputError(
                f"the stream has {had} rows so far, and {self.tokens!r} has {rows}. "
                "To start anew, call reset()"
            )
        given, positions = self._given(inputs, MASK), self._given(inputs, POSITIONS)
        if given is None and positions is None and self.mask is None:
            after = History(*self[:3], (rows, seen + length))
            return {**inputs, **self._counted(rows, seen, length)}, after

        before = np.ones((rows, seen), bool) if self.mask is None else self.mask
        mask = self._whole_mask(given, before, length)
        new = mask[:, seen:]
        is_padded = given is not None and not new.all()
        start = np.full((rows, 1), seen, np.int64) if self.positions is None else self.positions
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
        filled = {MASK: new if self.masks_only_new else mask, POSITIONS: positions}
        cast = {k: x.astype(self.types[k].dtype) for k, x in filled.items() if k in self.types}
        return {**inputs, **cast}, History(*self[:3], (rows, seen + length), mask, start)

    def _counted(self, rows: int, seen: int, length: int) -> dict[str, Array]:
        """The mask and the positions of a stream that was never given either.

        This is the usual case, and each call of NumPy is slow once the weights have filled the
        processor's caches.
        """
        filled = {}
        if MASK in self.types:
            width = length if self.masks_only_new else seen + length
            filled[MASK] = np.empty((rows, width), self.types[MASK].dtype)
            filled[MASK].fill(1)
        if POSITIONS in self.types:
            row = np.arange(seen, seen + length, dtype=self.types[POSITIONS].dtype)[None]
            filled[POSITIONS] = row if rows == 1 else row.repeat(rows, 0)
        return filled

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
