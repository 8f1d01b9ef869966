"""Recognising a decoder with a cache, by the names that Optimum's exports give its ports."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from graphwright.ir.ports import Ports
from graphwright.ir.types import TensorType, is_float

MASK, POSITIONS = "attention_mask", "position_ids"
_TOKENS = ("input_ids", "inputs_embeds")
_CACHE = "past_key_values"


class Decoder(NamedTuple):
    """A model whose streams can fill in the mask and the positions."""

    types: Mapping[str, TensorType]
    tokens: str
    """The input that holds the new tokens."""
    masks_only_new: bool
    """The model's mask is as long as its tokens, as in one that does not attend."""

    @classmethod
    def of(cls, ports: Ports) -> Decoder | None:
        """None for a model that is no such decoder."""
        types = {
            name: type_
            for name, type_ in ports.without_state().inputs
            if isinstance(type_, TensorType)
            and len(type_.shape or ()) in (2, 2 + (name in _TOKENS))
        }
        if MASK in types and is_float(types[MASK].dtype):  # It may be added to the scores.
            del types[MASK]
        tokens = next((name for name in _TOKENS if name in types), None)
        has_cache = any(pair.input.startswith(_CACHE) for pair in ports.state)
        if not tokens or not has_cache:
            return None
        lengths = [(types[name].shape or ())[1] for name in (MASK, tokens) if name in types]
        return cls(types, tokens, len(lengths) == 2 and lengths[0] == lengths[1])

    @property
    def filled(self) -> list[str]:
        """The inputs that a stream's caller may leave out."""
        return [name for name in (MASK, POSITIONS) if name in self.types]
