"""What graphwright records in a file that it writes, where the format itself has no place."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from graphwright.errors import ModelError
from graphwright.frontends.common.shapes import ShapeSpec
from graphwright.frontends.tflite.model import Model, Tensor
from graphwright.ir import dims, state
from graphwright.ir.metadata import METADATA_KEY, Metadata
from graphwright.ir.ports import SIZES_KEY
from graphwright.ir.state import State


def recorded_state(model: Model) -> list[State]:
    content = model.metadata.get(state.METADATA_KEY)
    label = f"the state of {model.title}"
    return [] if content is None else state.from_json(content.tobytes(), label)


def recorded_metadata(model: Model) -> Metadata:
    try:
        return Metadata(**_entry(model, METADATA_KEY))
    except TypeError as error:
        raise ModelError(f"{METADATA_KEY} has other fields than it should: {error}") from None


def recorded_sizes(model: Model, inputs: Mapping[str, Tensor]) -> dict[str, ShapeSpec]:
    """The names of free sizes. A record that no longer fits its input is passed over."""

    def fits(label: Any, size: int) -> bool:
        if size < 0:
            return isinstance(label, str) and bool(label) and not dims.is_fresh(label)
        return type(label) is int and label == size

    return {
        name: ShapeSpec(tuple(labels))
        for name, labels in _entry(model, SIZES_KEY).items()
        if name in inputs
        and isinstance(labels, list)
        and len(labels) == len(inputs[name].signature)
        and all(map(fits, labels, inputs[name].signature))
    }


def _entry(model: Model, key: str) -> dict[str, Any]:
    content = model.metadata.get(key)
    try:
        return {} if content is None else dict(json.loads(content.tobytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise ModelError(f"the entry {key} of {model.title} is damaged: {error}") from None
